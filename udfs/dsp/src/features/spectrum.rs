//! From the samples of frames to the magnitudes of their bins.
//!
//! A frame of even length is transformed as half as many complex numbers. This module unpacks the
//! result itself instead of using `realfft`, so that the unpacking is vectorised, stops at the last
//! bin that is wanted, and yields powers without storing the complex bins first.

use std::f64::consts::TAU;
use std::sync::Arc;

use multiversion::multiversion;
use num_complex::Complex32;
use rustfft::{Fft, FftPlanner};
use wide::f32x4;

use super::block_fft::{self, BlockFft, Pair};
use super::lanes::{LANES, Lanes, TILE};
use super::options::Settings;
use super::preset::{Emphasis, Gain, PREEMPHASIS};
use super::projection::Block;

pub(super) struct Spectrum {
    fft: Arc<dyn Fft<f32>>,
    /// The FFT for whole blocks, used if mel filters follow and the length is supported.
    block_fft: Option<BlockFft>,
    /// Whether pairs of samples are packed into complex numbers, which needs an even length.
    packed: bool,
    /// The window, times every constant factor.
    weights: Vec<f32>,
    emphasize: bool,
    /// The cosine and sine of each bin's frequency.
    cos: Vec<f32>,
    sin: Vec<f32>,
    power: f32,
    power_offset: f32,
}

pub(super) struct Workspace {
    frame: Vec<Complex32>,
    /// The transform, followed by a copy of its first bin.
    bins: Vec<Complex32>,
    scratch: Vec<Complex32>,
    /// Windowed frames, before they are transposed into the block.
    tile: Vec<f32x4>,
    block: Vec<Pair>,
}

impl Spectrum {
    pub(super) fn new(settings: &Settings) -> Self {
        let Settings { conventions, frames, window, power, .. } = *settings;
        let n_fft = frames.n_fft;
        let packed = n_fft.is_multiple_of(2);
        let gain = match conventions.gain {
            Gain::One => 1.0,
            Gain::SixteenBits => 32_768.0,
            Gain::Periodogram => (n_fft as f64).sqrt().recip(),
        };
        // Unpacking doubles the bins.
        let gain = if packed { gain / 2.0 } else { gain };
        let weights = window.weights(frames.window_length, conventions.symmetric_window);
        let angles = (0..=n_fft / 2).map(|bin| TAU * bin as f64 / n_fft as f64);
        let (cos, sin) = angles.map(|angle| (angle.cos() as f32, angle.sin() as f32)).unzip();
        Self {
            fft: FftPlanner::new().plan_fft_forward(if packed { n_fft / 2 } else { n_fft }),
            block_fft: settings.mel.and_then(|_| BlockFft::new(n_fft)),
            packed,
            weights: weights.map(|weight| (weight * gain) as f32).collect(),
            emphasize: conventions.emphasis == Emphasis::Frame,
            cos,
            sin,
            power,
            power_offset: conventions.power_offset,
        }
    }

    pub(super) fn workspace(&self) -> Workspace {
        Workspace {
            frame: vec![Complex32::ZERO; self.fft.len()],
            bins: vec![Complex32::ZERO; self.fft.len() + 1],
            scratch: vec![Complex32::ZERO; self.fft.get_outofplace_scratch_len()],
            tile: vec![f32x4::ZERO; self.weights.len().next_multiple_of(TILE)],
            block: vec![Pair::default(); self.block_fft.as_ref().map_or(0, BlockFft::len)],
        }
    }

    /// The bins from 0 to half the rate.
    pub(super) fn bins(&self) -> usize {
        self.cos.len()
    }

    /// Fills the first lanes of `block` with the bins of the frames in `samples`.
    pub(super) fn analyze_block(
        &self,
        samples: &[f32],
        hop: usize,
        work: &mut Workspace,
        block: &mut Block,
    ) {
        let count = 1 + (samples.len() - self.weights.len()) / hop;
        let Some(fft) = &self.block_fft else {
            return block
                .fill(count, |lane, into| analyze(self, &samples[lane * hop..], work, into));
        };
        load_block(self, samples, hop, count, work);
        let bins = &mut block.lanes()[..self.bins()];
        block_fft::powers(fft, &mut work.block, bins);
        apply_exponent(self, bytemuck::cast_slice_mut::<Lanes, _>(bins));
    }

    /// Windows the frame that `samples` begin with.
    #[inline(always)]
    fn apply_window(&self, samples: &[f32], into: &mut [f32]) {
        let samples = &samples[..self.weights.len()];
        if self.emphasize {
            emphasize_and_window(samples, &self.weights, into);
        } else {
            for ((to, sample), weight) in into.iter_mut().zip(samples).zip(&self.weights) {
                *to = sample * weight;
            }
        }
    }
}

/// Fills `into` with the lowest bins of the frame that `samples` begin with.
#[multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
pub(super) fn analyze(plan: &Spectrum, samples: &[f32], work: &mut Workspace, into: &mut [f32]) {
    let Workspace { frame, bins, scratch, .. } = work;
    let len = frame.len();

    let (windowed, zeros) = floats(frame).split_at_mut(plan.weights.len());
    plan.apply_window(samples, windowed);
    zeros.fill(0.0);
    if !plan.packed {
        for i in (0..len).rev() {
            frame[i] = Complex32::from(floats(frame)[i]);
        }
    }

    plan.fft.process_outofplace_with_scratch(frame, &mut bins[..len], scratch);
    if plan.packed {
        bins[len] = bins[0];
        unpack_powers(bins, &plan.cos, &plan.sin, into);
    } else {
        into.iter_mut().zip(&*bins).for_each(|(to, bin)| *to = bin.norm_sqr());
    }
    apply_exponent(plan, into);
}

#[multiversion(targets("x86_64+avx2"))]
fn load_block(plan: &Spectrum, samples: &[f32], hop: usize, count: usize, work: &mut Workspace) {
    let Workspace { tile, block, .. } = work;
    let len = tile.len();
    // Unused lanes repeat the last frame. Stale values would grow with every in-place transform.
    for first in (0..LANES).step_by(TILE) {
        let frames = std::array::from_fn(|index| &samples[(first + index).min(count - 1) * hop..]);
        if let ((weights, []), false) = (plan.weights.as_chunks(), plan.emphasize) {
            block_fft::load_windowed(frames, weights, first / TILE, block);
            continue;
        }
        for (into, frame) in bytemuck::cast_slice_mut(tile).chunks_exact_mut(len).zip(frames) {
            plan.apply_window(frame, into);
        }
        block_fft::load(tile, first / TILE, block);
    }
    block[len / 2..].fill(Pair::default());
}

/// Converts squared magnitudes to the requested exponent.
#[multiversion(targets("x86_64+avx2"))]
fn apply_exponent(plan: &Spectrum, into: &mut [f32]) {
    if plan.power == 1.0 {
        into.iter_mut().for_each(|x| *x = (*x + plan.power_offset).sqrt());
    } else if plan.power != 2.0 || plan.power_offset != 0.0 {
        into.iter_mut().for_each(|x| *x = (*x + plan.power_offset).powf(plan.power / 2.0));
    }
}

#[inline(always)]
fn floats(numbers: &mut [Complex32]) -> &mut [f32] {
    bytemuck::cast_slice_mut(numbers)
}

/// Kaldi's steps: subtract the mean, pre-emphasise with the first sample repeated, then window.
#[inline(always)]
fn emphasize_and_window(samples: &[f32], weights: &[f32], into: &mut [f32]) {
    let (rows, rest) = samples.as_chunks::<16>();
    let mut sums = [0.0; 16];
    for row in rows {
        sums.iter_mut().zip(row).for_each(|(sum, sample)| *sum += sample);
    }
    let mean = sums.iter().chain(rest).sum::<f32>() / samples.len() as f32;

    let emphasized = |sample: f32, previous: f32| (sample - mean) - PREEMPHASIS * (previous - mean);
    into[0] = emphasized(samples[0], samples[0]) * weights[0];
    let pairs = samples[1..].iter().zip(samples);
    for ((to, (&sample, &previous)), weight) in into[1..].iter_mut().zip(pairs).zip(&weights[1..]) {
        *to = emphasized(sample, previous) * weight;
    }
}

/// Bin `k` of the real frame is `even + exp(-i w k) * odd`, where the transforms of its even and
/// odd samples are the symmetric and antisymmetric parts of `packed`.
#[inline(always)]
fn unpack_powers(packed: &[Complex32], cos: &[f32], sin: &[f32], into: &mut [f32]) {
    let len = into.len();
    let (low, high) = (&packed[..len], &packed[packed.len() - len..]);
    let (cos, sin) = (&cos[..len], &sin[..len]);
    for k in 0..len {
        let (a, b) = (low[k], high[len - 1 - k]);
        let (odd_re, odd_im) = (a.im + b.im, b.re - a.re);
        let re = (a.re + b.re) + (cos[k] * odd_re + sin[k] * odd_im);
        let im = (a.im - b.im) + (cos[k] * odd_im - sin[k] * odd_re);
        into[k] = re * re + im * im;
    }
}
