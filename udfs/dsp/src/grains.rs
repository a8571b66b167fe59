//! Overlap-add of grains (short, faded excerpts), shared by time stretching and voice changes.

use std::array;

use multiversion::multiversion;

use crate::channels::{read_channel, write_channel};
use crate::{KernelError, Signal, output};

/// The interpolator's length, and how many of its taps come before the sample being read.
const TAPS: usize = 8;
const BEHIND: usize = TAPS / 2 - 1;

/// An excerpt of the source that fades in up to its centre and fades out afterwards.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grain {
    /// The output frame on which the grain is centred.
    pub(crate) at: usize,
    /// The grain's centre in the source, in frames. The source is silent beyond its ends.
    pub(crate) from: f64,
    /// The longest that the fade-in may be. No fade passes the centre of a neighbour.
    pub(crate) before: usize,
    /// The longest that the fade-out may be.
    pub(crate) after: usize,
}

impl Grain {
    /// A grain that reaches both its neighbours, so that the fades between them add up to 1.
    pub(crate) fn wide(at: usize, from: f64) -> Self {
        Self { at, from, before: usize::MAX, after: usize::MAX }
    }
}

/// Sums `grains`, which are in time order. The output ends at the centre of the last grain.
pub(crate) fn overlap_add(source: Signal<'_>, grains: &[Grain]) -> Result<Vec<f32>, KernelError> {
    let (frames, channels) = (grains.last().map_or(0, |last| last.at), source.channels);
    let mut output = output::for_shape(&[frames, channels])?;
    let (mut between, mut around) = (Vec::new(), Vec::new());
    for [left, right] in grains.array_windows() {
        let gap = right.at - left.at;
        let (fall, rise) = (gap.min(left.after), gap.min(right.before));
        output.resize(right.at * channels, 0.0);
        for channel in 0..channels {
            between.clear();
            between.resize(gap, 0.0);
            for (part, start, gains) in [
                (0..fall, left.from, [1.0, 0.0]),
                (gap - rise..gap, right.from - rise as f64, [0.0, 1.0]),
            ] {
                around.resize(part.len() + TAPS - 1, 0.0);
                read_channel(source, channel, start.floor() as i64 - BEHIND as i64, &mut around);
                add_fade(&mut between[part], &around, (start - start.floor()) as f32, gains);
            }
            write_channel(&between, channel, channels, &mut output[left.at * channels..]);
        }
    }
    Ok(output)
}

/// Adds `around` to `output`, under a gain that fades from `first` to `last`. Output sample `i` is
/// interpolated at position `BEHIND + i + fraction` of `around`.
#[multiversion(targets("x86_64+avx2"))]
fn add_fade(output: &mut [f32], around: &[f32], fraction: f32, [first, last]: [f32; 2]) {
    let lagrange = lagrange_weights(BEHIND as f32 + fraction);
    let step = (last - first) / output.len() as f32;
    for (at, (sum, around)) in output.iter_mut().zip(around.windows(TAPS)).enumerate() {
        let mut sample = 0.0;
        for tap in 0..TAPS {
            sample += lagrange[tap] * around[tap];
        }
        let x = first + step * at as i32 as f32;
        // Within 0.01 of a raised cosine.
        *sum += x * x * (3.0 - 2.0 * x) * sample;
    }
}

/// The weights that evaluate the polynomial through `TAPS` samples at `position`.
#[inline(always)]
fn lagrange_weights(position: f32) -> [f32; TAPS] {
    let (mut weights, mut divisors) = ([1.0; TAPS], [1.0; TAPS]);
    for other in 0..TAPS {
        for tap in (0..other).chain(other + 1..TAPS) {
            weights[tap] *= position - other as f32;
            divisors[tap] *= tap as f32 - other as f32;
        }
    }
    array::from_fn(|tap| weights[tap] / divisors[tap])
}

/// The offset at which `pattern` best matches `region`, to a fraction of a sample. `region` must be
/// at least as long as `pattern`.
///
/// The middle offset is returned when no other matches better, as in silence.
pub(crate) fn best_match(pattern: &[f32], region: &[f32], rate: u32) -> f64 {
    let last = region.len() - pattern.len();
    // A coarse search at 8 kHz keeps the cost per sample the same at every rate.
    let stride = (rate as usize / 8000).max(1);
    let mut best = (last / 2, similarity(pattern, &region[last / 2..]));
    for offset in (0..last + 1).step_by(stride) {
        let fit = similarity(pattern, &region[offset..]);
        best = if fit > best.1 { (offset, fit) } else { best };
    }
    for offset in (best.0 + 1).saturating_sub(stride)..(best.0 + stride).min(last + 1) {
        let fit = similarity(pattern, &region[offset..]);
        best = if fit > best.1 { (offset, fit) } else { best };
    }
    let (offset, fit) = best;
    if offset == 0 || offset == last {
        return offset as f64;
    }
    let before = fit - similarity(pattern, &region[offset - 1..]);
    let after = fit - similarity(pattern, &region[offset + 1..]);
    let is_peak = before > 0.0 && after > 0.0;
    offset as f64 + if is_peak { f64::from(0.5 * (before - after) / (before + after)) } else { 0.0 }
}

/// The correlation of `pattern` with the start of `other`, normalised by the level of `other`.
fn similarity(pattern: &[f32], other: &[f32]) -> f32 {
    let (pattern_rows, pattern_rest) = pattern.as_chunks();
    let (other_rows, other_rest) = other[..pattern.len()].as_chunks();
    let [products, squares] = &sums_by_lane(pattern_rows, other_rows);
    let (mut product, mut square) = (total(products), total(squares));
    for (a, b) in pattern_rest.iter().zip(other_rest) {
        product += a * b;
        square += b * b;
    }
    product / (square + f32::MIN_POSITIVE).sqrt()
}

/// The sums of `a * b` and of `b * b`.
#[multiversion(targets("x86_64+avx2"))]
fn sums_by_lane(a: &[[f32; 16]], b: &[[f32; 16]]) -> [[f32; 16]; 2] {
    let (mut products, mut squares) = ([0.0; 16], [0.0; 16]);
    for (a, b) in a.iter().zip(b) {
        for lane in 0..16 {
            products[lane] += a[lane] * b[lane];
            squares[lane] += b[lane] * b[lane];
        }
    }
    [products, squares]
}

/// Sums the lanes in an order that vectorises.
#[inline(always)]
fn total(lanes: &[f32; 16]) -> f32 {
    let sums: [f32; 4] =
        array::from_fn(|i| (lanes[i] + lanes[i + 8]) + (lanes[i + 4] + lanes[i + 12]));
    (sums[0] + sums[2]) + (sums[1] + sums[3])
}
