//! The FFT of a whole block of real frames at once, with a frame in each vector lane.
//!
//! No value moves between lanes, so the FFT needs no shuffles and suits any vector width. Samples
//! are packed in pairs as in [`super::spectrum`], and decimated in frequency, in place.

use std::array::from_fn;
use std::f64::consts::TAU;

use multiversion::multiversion;
use num_complex::Complex32;
use wide::f32x4;

use super::lanes::{LANES, Lanes, TILE};

/// A longer block does not fit the CPU caches, and is slower than one frame at a time.
const MAX_N_FFT: usize = 1024;

pub(super) struct BlockFft {
    stages: Vec<Stage>,
    /// The index in the block of each bin, after the last stage.
    bin_indices: Vec<usize>,
    /// The twiddle factors that unpack the real transform, for bins up to a quarter of the rate.
    unpack_twiddles: Vec<Complex32>,
}

/// Splits each transform into `radix` shorter ones.
struct Stage {
    radix: usize,
    /// For each input index, the twiddle factors of every shorter transform except the first.
    twiddles: Vec<[Complex32; 4]>,
}

/// One complex number of each frame.
#[derive(Clone, Copy, Default)]
pub(super) struct Pair {
    re: Lanes,
    im: Lanes,
}

impl BlockFft {
    /// `None` unless `n_fft` is a small enough multiple of 4 whose only prime factors are 2 and 5.
    pub(super) fn new(n_fft: usize) -> Option<Self> {
        if n_fft > MAX_N_FFT || !n_fft.is_multiple_of(TILE) {
            return None;
        }
        let twiddle = |part: usize, whole: usize| {
            let (sin, cos) = (-TAU * part as f64 / whole as f64).sin_cos();
            Complex32::new(cos as f32, sin as f32)
        };
        let (mut stages, mut bin_indices) = (Vec::new(), vec![0]);
        while bin_indices.len() < n_fft / 2 {
            let len = bin_indices.len();
            let radix =
                [4, 2, 5].into_iter().find(|&radix| (n_fft / 2 / len).is_multiple_of(radix))?;
            let twiddles = |at| [1, 2, 3, 4].map(|part| twiddle(at * part, len * radix));
            stages.push(Stage { radix, twiddles: (0..len).map(twiddles).collect() });
            bin_indices =
                (0..len * radix).map(|at| at % radix * len + bin_indices[at / radix]).collect();
        }
        stages.reverse();
        let unpack_twiddles = (0..=n_fft / 4).map(|bin| twiddle(bin, n_fft)).collect();
        Some(Self { stages, bin_indices, unpack_twiddles })
    }

    /// The pairs in a frame.
    pub(super) fn len(&self) -> usize {
        self.bin_indices.len()
    }
}

/// Transposes [`TILE`] consecutive frames into the lanes of one tile.
#[inline(always)]
pub(super) fn load(frames: &[f32x4], tile: usize, block: &mut [Pair]) {
    let len = frames.len() / TILE;
    let [a, b, c, d] = [0, 1, 2, 3].map(|frame| frames[frame * len..][..len].iter());
    for ([early, late], (((a, b), c), d)) in
        block.as_chunks_mut().0.iter_mut().zip(a.zip(b).zip(c).zip(d))
    {
        let turned = f32x4::transpose([*a, *b, *c, *d]);
        (*early.re.tile(tile), *early.im.tile(tile)) = (turned[0], turned[1]);
        (*late.re.tile(tile), *late.im.tile(tile)) = (turned[2], turned[3]);
    }
}

/// As [`load`], for frames that are still to be multiplied by their window.
#[inline(always)]
pub(super) fn load_windowed(
    frames: [&[f32]; TILE],
    weights: &[[f32; TILE]],
    tile: usize,
    block: &mut [Pair],
) {
    let len = weights.len();
    let [a, b, c, d] = frames.map(|frame| &frame.as_chunks::<TILE>().0[..len]);
    let block = &mut block.as_chunks_mut::<2>().0[..len];
    for at in 0..len {
        let weigh = |samples: [f32; TILE]| f32x4::from(samples) * f32x4::from(weights[at]);
        let turned = f32x4::transpose([weigh(a[at]), weigh(b[at]), weigh(c[at]), weigh(d[at])]);
        let [early, late] = &mut block[at];
        (*early.re.tile(tile), *early.im.tile(tile)) = (turned[0], turned[1]);
        (*late.re.tile(tile), *late.im.tile(tile)) = (turned[2], turned[3]);
    }
}

/// Transforms `block`, and writes `|2 × bin|²` for the bins from 0 to half the rate.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub(super) fn powers(plan: &BlockFft, block: &mut [Pair], into: &mut [Lanes]) {
    for Stage { radix, twiddles } in &plan.stages {
        match radix {
            2 => split(twiddles, block, dft_2),
            4 => split(twiddles, block, dft_4),
            _ => split(twiddles, block, dft_5),
        }
    }
    let len = block.len();
    for (bin, &twiddle) in plan.unpack_twiddles.iter().enumerate() {
        let [low, high] =
            [bin, len - bin].map(|bin| &block[*plan.bin_indices.get(bin).unwrap_or(&0)]);
        let mut powers = [Lanes::default(); 2];
        for lane in 0..LANES {
            let (low, high) = (low.at(lane), high.at(lane).conj());
            let (even, odd) = (low + high, times_minus_i(low - high) * twiddle);
            powers[0].0[lane] = (even + odd).norm_sqr();
            powers[1].0[lane] = (even - odd).norm_sqr();
        }
        [into[bin], into[len - bin]] = powers;
    }
}

#[inline(always)]
fn split<const RADIX: usize>(
    twiddles: &[[Complex32; 4]],
    block: &mut [Pair],
    dft: impl Fn([Complex32; RADIX]) -> [Complex32; RADIX],
) {
    let len = twiddles.len();
    if len == 1 {
        for whole in block.chunks_exact_mut(RADIX) {
            butterfly(whole, 0, 1, &dft);
        }
        return;
    }
    for whole in block.chunks_exact_mut(RADIX * len) {
        for (first, twiddles) in twiddles.iter().enumerate() {
            butterfly(
                whole,
                first,
                len,
                #[inline(always)]
                |values| {
                    let mut values = dft(values);
                    for part in 1..RADIX {
                        values[part] *= twiddles[part - 1];
                    }
                    values
                },
            );
        }
    }
}

/// Applies `step` to each lane of `RADIX` evenly spaced pairs.
#[inline(always)]
fn butterfly<const RADIX: usize>(
    block: &mut [Pair],
    first: usize,
    stride: usize,
    step: impl Fn([Complex32; RADIX]) -> [Complex32; RADIX],
) {
    let inputs: [&Pair; RADIX] = from_fn(|part| &block[first + part * stride]);
    // A separate buffer lets the compiler prove that the lanes are independent.
    let mut outputs = [Pair::default(); RADIX];
    for lane in 0..LANES {
        let values = step(from_fn(|part| inputs[part].at(lane)));
        for part in 0..RADIX {
            (outputs[part].re.0[lane], outputs[part].im.0[lane]) =
                (values[part].re, values[part].im);
        }
    }
    for part in 0..RADIX {
        block[first + part * stride] = outputs[part];
    }
}

#[inline(always)]
fn dft_2([a, b]: [Complex32; 2]) -> [Complex32; 2] {
    [a + b, a - b]
}

#[inline(always)]
fn dft_4([a, b, c, d]: [Complex32; 4]) -> [Complex32; 4] {
    let turned = times_minus_i(b - d);
    [(a + c) + (b + d), (a - c) + turned, (a + c) - (b + d), (a - c) - turned]
}

#[inline(always)]
fn dft_5([a, b, c, d, e]: [Complex32; 5]) -> [Complex32; 5] {
    // The cosines and sines of 2π/5 and 4π/5.
    const COS: [f32; 2] = [0.309_017, -0.809_017];
    const SIN: [f32; 2] = [0.951_056_54, 0.587_785_24];
    let (outer, inner) = (b + e, c + d);
    let even = [a + outer * COS[0] + inner * COS[1], a + outer * COS[1] + inner * COS[0]];
    let odd = [
        times_minus_i((b - e) * SIN[0] + (c - d) * SIN[1]),
        times_minus_i((b - e) * SIN[1] - (c - d) * SIN[0]),
    ];
    [a + outer + inner, even[0] + odd[0], even[1] + odd[1], even[1] - odd[1], even[0] - odd[0]]
}

#[inline(always)]
fn times_minus_i(value: Complex32) -> Complex32 {
    Complex32::new(value.im, -value.re)
}

impl Pair {
    #[inline(always)]
    fn at(&self, lane: usize) -> Complex32 {
        Complex32::new(self.re.0[lane], self.im.0[lane])
    }
}
