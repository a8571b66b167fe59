//! Test signals, and measurements of them.

use std::f64::consts::{PI, TAU};

use num_complex::Complex64;
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::Signal;
use crate::stats::mean_square;

pub(crate) const RATE: u32 = 16_000;

pub(crate) fn rng(seed: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(seed)
}

pub(crate) fn mono(samples: &[f32]) -> Signal<'_> {
    Signal { samples, channels: 1, rate: RATE }
}

pub(crate) fn tone(frequency: f64, len: usize) -> Vec<f32> {
    (0..len).map(|at| 0.5 * (TAU * frequency * at as f64 / f64::from(RATE)).sin() as f32).collect()
}

pub(crate) fn click(len: usize, at: usize) -> Vec<f32> {
    (0..len).map(|index| f32::from(index == at)).collect()
}

pub(crate) fn hiss(len: usize) -> Vec<f32> {
    let mut rng = rng(len as u64);
    (0..len).map(|_| rng.random_range(-0.5..0.5)).collect()
}

/// One second of harmonics. `pitch` maps time to hertz, and `envelope` maps hertz to amplitude.
pub(crate) fn voice(rate: u32, pitch: impl Fn(f64) -> f64, envelope: fn(f64) -> f64) -> Vec<f32> {
    let (mut phase, rate) = (0.0, f64::from(rate));
    let sample = |at: usize| {
        let pitch = pitch(at as f64 / rate);
        phase += TAU * pitch / rate;
        let harmonics = (1..(0.45 * rate.min(RATE.into()) / pitch) as u32).map(f64::from);
        0.02 * harmonics.map(|n| envelope(n * pitch) * (n * phase).cos()).sum::<f64>() as f32
    };
    (0..rate as usize).map(sample).collect()
}

/// The envelope of a vowel with formants at 700 and 2,200 Hz.
pub(crate) fn vowel(frequency: f64) -> f64 {
    let formant = |centre: f64| (-((frequency - centre) / 250.0).powi(2)).exp();
    0.03 + formant(700.0) + 0.6 * formant(2200.0)
}

pub(crate) fn db(amplitude: f64) -> f64 {
    20.0 * amplitude.log10()
}

pub(crate) fn level_db(samples: &[f32]) -> f64 {
    db(mean_square(samples).sqrt())
}

/// The magnitude of the Fourier transform at one frequency.
pub(crate) fn amplitude_at(samples: &[f32], frequency: f64) -> f64 {
    let turn = Complex64::cis(TAU * frequency / f64::from(RATE));
    samples.iter().fold(Complex64::ZERO, |sum, &sample| sum * turn + f64::from(sample)).norm()
}

/// The frequency of a tone, from the time between its first and last crossings of zero.
pub(crate) fn frequency_of(samples: &[f32]) -> f64 {
    let inner = samples.len() / 10..samples.len() * 9 / 10;
    let rises: Vec<_> = inner.filter(|&at| samples[at] < 0.0 && samples[at + 1] >= 0.0).collect();
    (rises.len() - 1) as f64 * f64::from(RATE) / (rises[rises.len() - 1] - rises[0]) as f64
}

/// The mean frequency of the power between `low` and `high`, in the middle eighth of a second.
pub(crate) fn centroid(samples: &[f32], low: f64, high: f64) -> f64 {
    let taper = |(at, x): (usize, &f32)| x * (PI * at as f64 / 2000.0).sin().powi(2) as f32;
    let middle = &samples[samples.len() / 2 - 1000..][..2000];
    let windowed: Vec<f32> = middle.iter().enumerate().map(taper).collect();
    let powers = (low as u32..high as u32).step_by(5).map(f64::from);
    let powers = powers.map(|frequency| (frequency, amplitude_at(&windowed, frequency).powi(2)));
    let (moment, total) = powers.fold((0.0, 0.0), |(m, t), (f, p)| (m + f * p, t + p));
    moment / total
}

#[track_caller]
pub(crate) fn assert_close(found: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(found.len(), expected.len());
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!((found - expected).abs() <= tolerance, "{found} for {expected} at {at}");
    }
}
