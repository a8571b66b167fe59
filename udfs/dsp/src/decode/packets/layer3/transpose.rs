//! Each transform wants another axis in its vector lanes.

use std::array::from_fn;

use wide::f32x4;

pub(super) const TILE: usize = 4;
/// Tiles that cover a subband's 18 slots. The last two overlap.
pub(super) const SLOT_TILES: [usize; 5] = [0, 4, 8, 12, 14];

/// Transposes the square at the start of `from` into that at the start of `into`. Their rows are
/// `FROM` and `INTO` values apart.
#[inline(always)]
pub(super) fn tile<const FROM: usize, const INTO: usize>(from: &[f32], into: &mut [f32]) {
    let (from, into) = (&from[..3 * FROM + TILE], &mut into[..3 * INTO + TILE]);
    let row = |row: usize| f32x4::new(from_fn(|column| from[row * FROM + column]));
    let columns = f32x4::transpose([row(0), row(1), row(2), row(3)]);
    for (index, column) in columns.into_iter().enumerate() {
        into[index * INTO..][..TILE].copy_from_slice(&column.to_array());
    }
}
