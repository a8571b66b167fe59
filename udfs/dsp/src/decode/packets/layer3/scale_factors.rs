//! The scale factors, which give each band of a granule its gain.

use std::array::from_fn;
use std::sync::LazyLock;

use multiversion::multiversion;

use super::bits::Bits;
use super::side_info::{Block, Granule};
use super::tables::Bands;
use super::{LANES, LINES, Spectrum};
use crate::decode::packets::mpeg_header::Kind;

/// The widths of MPEG-1's lower and upper factors.
const LOWER_WIDTHS: [usize; 16] = [0, 0, 0, 0, 3, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4];
const UPPER_WIDTHS: [usize; 16] = [0, 1, 2, 3, 0, 1, 2, 3, 1, 2, 3, 1, 2, 3, 2, 3];
const PREEMPHASIS: [u8; 22] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 3, 3, 2, 0];

/// A granule's gain is in steps of 2^¼, and this one leaves the values as they are.
const UNIT_GAIN: usize = 210;
/// More steps than the factors can take from a granule's gain.
const HEADROOM: usize = 128;

static GAINS: LazyLock<[f32; 256 + HEADROOM]> = LazyLock::new(|| {
    from_fn(|steps| 2f64.powf((steps as f64 - (UNIT_GAIN + HEADROOM) as f64) / 4.0) as f32)
});

/// A factor for each band, or for each window of each band of a short block. The last band has none.
#[derive(Clone, Copy)]
pub(super) struct ScaleFactors([u8; 39]);

impl Default for ScaleFactors {
    fn default() -> Self {
        Self([0; _])
    }
}

impl ScaleFactors {
    /// Replaces the factors of the previous granule, except for those that `granule` reuses.
    pub(super) fn read(&mut self, bits: &mut Bits<'_>, granule: &Granule, kind: Kind) {
        let is_short = granule.block == Block::Short;
        let reused = if is_short { 0 } else { granule.reused_factors };
        let (widths, [long_counts, short_counts]) = groups(granule.factor_widths, kind);
        let counts = if is_short { short_counts } else { long_counts };
        let mut start = 0;
        for (group, (width, count)) in widths.into_iter().zip(counts).enumerate() {
            if reused >> (3 - group) & 1 == 0 {
                self.0[start..start + count].fill_with(|| bits.take(width) as u8);
            }
            start += count;
        }
        self.0[start..].fill(0);
    }

    /// Scales the first `coded` values, which zeros follow, and orders a short block's by frequency.
    /// Returns the line from which `spectrum` is zero.
    pub(super) fn apply(
        &self,
        granule: &Granule,
        bands: &Bands,
        values: &Spectrum,
        coded: usize,
        spectrum: &mut Spectrum,
    ) -> usize {
        let (gains, step) = (&*GAINS, if granule.has_coarse_factors { 4 } else { 2 });
        let gain = |factor: u8, less: usize| {
            gains[granule.gain + HEADROOM - less - step * usize::from(factor)]
        };
        let lines = if granule.block == Block::Short {
            let gain =
                |band, window| gain(self.0[3 * band + window], 8 * granule.window_gains[window]);
            scale_short(&bands.short, gain, values, coded, spectrum)
        } else {
            let emphasis = u8::from(granule.has_preemphasis);
            let gains = from_fn(|band| gain(self.0[band] + emphasis * PREEMPHASIS[band], 0));
            scale_long(&bands.long, &gains, values, coded, spectrum);
            coded
        };
        spectrum[lines..LINES].fill(0.0);
        lines
    }
}

/// The width of the factors in each of four groups, and their numbers in a long and a short block.
fn groups(code: usize, kind: Kind) -> ([usize; 4], [[usize; 4]; 2]) {
    if kind.is_mpeg1() {
        let (lower, upper) = (LOWER_WIDTHS[code], UPPER_WIDTHS[code]);
        ([lower, lower, upper, upper], [[6, 5, 5, 5], [9; 4]])
    } else if let Some(code) = code.checked_sub(500) {
        ([code / 3, code % 3, 0, 0], [[11, 10, 0, 0], [18, 18, 0, 0]])
    } else if let Some(code) = code.checked_sub(400) {
        ([code / 20, code / 4 % 5, code % 4, 0], [[6, 5, 7, 3], [9, 9, 12, 6]])
    } else {
        ([code / 80, code / 16 % 5, code / 4 % 4, code % 4], [[6, 5, 5, 5], [9; 4]])
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn scale_long(
    starts: &[usize; 23],
    gains: &[f32; 22],
    values: &Spectrum,
    coded: usize,
    spectrum: &mut Spectrum,
) {
    for (band, gain) in starts.windows(2).zip(gains).take_while(|(band, _)| band[0] < coded) {
        // A band's last vector runs into the next band, which overwrites it.
        for line in (band[0]..band[1]).step_by(LANES) {
            let values = &values[line..line + LANES];
            let scaled: [f32; LANES] = from_fn(|lane| values[lane] * gain);
            spectrum[line..line + LANES].copy_from_slice(&scaled);
        }
    }
}

/// A band is coded one window after another, and transformed with its windows interleaved.
fn scale_short(
    starts: &[usize; 14],
    gain: impl Fn(usize, usize) -> f32,
    values: &Spectrum,
    coded: usize,
    spectrum: &mut Spectrum,
) -> usize {
    let mut end = 0;
    for (band, edges) in starts.windows(2).enumerate().take_while(|(_, it)| 3 * it[0] < coded) {
        let start = 3 * edges[0];
        end = 3 * edges[1];
        let lines = spectrum[start..end].as_chunks_mut::<3>().0;
        for (window, values) in values[start..end].chunks_exact(lines.len()).enumerate() {
            let gain = gain(band, window);
            lines.iter_mut().zip(values).for_each(|(line, value)| line[window] = value * gain);
        }
    }
    end
}
