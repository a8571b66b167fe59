//! A vector that holds one value from each frame of a block.
//!
//! No multiplication is fused with an addition, so vectors of any width give the same bits.

use bytemuck::{Pod, Zeroable};
use wide::f32x4;

/// The frames in a block.
pub(super) const LANES: usize = 16;
/// Blocks are transposed in square tiles of this size.
pub(super) const TILE: usize = 4;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct Lanes(pub(super) [f32; LANES]);

impl Lanes {
    /// The lanes of `TILE` neighbouring frames.
    #[inline(always)]
    pub(super) fn tile(&mut self, index: usize) -> &mut f32x4 {
        &mut bytemuck::cast_mut::<_, [f32x4; LANES / TILE]>(self)[index]
    }
}
