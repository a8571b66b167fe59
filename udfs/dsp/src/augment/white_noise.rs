//! Gaussian noise at an absolute level.
//!
//! This kernel runs on every sample of every batch. Rejection sampling cannot be vectorised, so
//! each pair of samples is instead a Box–Muller transform of two hashes of the pair's index.

use std::f32::consts::PI;

use multiversion::multiversion;
use rand::{Rng, RngCore};

use crate::level::amplitude;
use crate::ln::ln;
use crate::{Signal, Waveform, output};

/// The samples generated from one set of random keys.
const BLOCK: usize = 1024;

/// Adds Gaussian noise whose RMS is `level_db` relative to full scale, independently by channel.
pub fn white_noise(signal: Signal<'_>, level_db: f64, rng: &mut dyn RngCore) -> Waveform {
    let deviation = amplitude(level_db) as f32;
    let mut samples = output::collect(signal.samples.iter().copied());
    for block in samples.chunks_mut(BLOCK) {
        add_gaussian(block, deviation, rng.random());
    }
    signal.with_samples(samples)
}

#[multiversion(targets("x86_64+avx2"))]
fn add_gaussian(block: &mut [f32], deviation: f32, keys: [u32; 4]) {
    let (first, second) = block.split_at_mut(block.len() / 2);
    for (index, (a, b)) in first.iter_mut().zip(second.iter_mut()).enumerate() {
        let (x, y) = gaussian_pair(index as u32, keys);
        *a += deviation * x;
        *b += deviation * y;
    }
    if let Some(odd_one) = second.get_mut(first.len()) {
        *odd_one += deviation * gaussian_pair(first.len() as u32, keys).0;
    }
}

#[inline(always)]
fn gaussian_pair(index: u32, keys: [u32; 4]) -> (f32, f32) {
    const UNIT: f32 = 1.0 / (1u32 << 31) as f32;
    let size = ((hash(index, keys[0], keys[1]) >> 1) as i32 as f32 + 0.5) * UNIT;
    let radius = (-2.0 * ln(size)).abs().sqrt();
    // The Taylor series converge faster for half the angle, which is doubled below.
    let (sin, cos) = sin_cos(hash(index, keys[2], keys[3]) as i32 as f32 * (UNIT * PI / 2.0));
    (radius * (cos * cos - sin * sin), radius * 2.0 * sin * cos)
}

/// Two multiply-xorshift rounds (Wellons' constants), each with its own key.
#[inline(always)]
fn hash(index: u32, first_key: u32, second_key: u32) -> u32 {
    let x = index.wrapping_add(first_key);
    let x = (x ^ (x >> 16)).wrapping_mul(0x7feb_352d) ^ second_key;
    let x = (x ^ (x >> 15)).wrapping_mul(0x846c_a68b);
    x ^ (x >> 16)
}

/// Within 3e-5 for angles up to a quarter turn either way.
#[inline(always)]
fn sin_cos(x: f32) -> (f32, f32) {
    let z = x * x;
    let sin = 1.0 + z * (-1.0 / 6.0 + z * (1.0 / 120.0 + z * (-1.0 / 5040.0 + z * 2.755_732e-6)));
    let cos = 1.0 + z * (-0.5 + z * (1.0 / 24.0 + z * (-1.0 / 720.0 + z * 2.480_159e-5)));
    (x * sin, cos)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{mono, rng};

    const COUNT: usize = 400_001;

    fn unit_noise(seed: u64) -> Vec<f64> {
        let noise = white_noise(mono(&vec![0.0; COUNT]), 0.0, &mut rng(seed));
        noise.samples.into_iter().map(f64::from).collect()
    }

    /// Five standard errors of a mean of `COUNT` values of unit variance.
    fn tolerance() -> f64 {
        5.0 / (COUNT as f64).sqrt()
    }

    #[test]
    fn adds_noise_of_the_given_level() {
        let noisy = white_noise(mono(&vec![0.25; COUNT]), -40.0, &mut rng(1)).samples;
        let power = noisy.iter().map(|&x| f64::from(x - 0.25).powi(2)).sum::<f64>() / COUNT as f64;
        assert!((10.0 * power.log10() + 40.0).abs() < 0.05, "{power}");
    }

    #[test]
    fn follows_the_normal_distribution_into_its_tails() {
        let noise = unit_noise(2);
        for (bound, fraction_above) in
            [(-2.0, 0.977_25), (0.0, 0.5), (0.5, 0.308_54), (1.0, 0.158_66), (3.0, 0.001_35)]
        {
            let found = noise.iter().filter(|&&x| x > bound).count() as f64 / COUNT as f64;
            let deviation = f64::sqrt(fraction_above * (1.0 - fraction_above));
            assert!((found - fraction_above).abs() < deviation * tolerance(), "{bound}: {found}");
        }
    }

    #[test]
    fn is_uncorrelated_in_time_and_between_seeds() {
        let correlation = |a: &[f64], b: &[f64]| {
            a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>().abs() / COUNT as f64
        };
        let noise = unit_noise(3);
        for lag in (1..=16).chain([32, 64, 128, 256, BLOCK / 2, BLOCK]) {
            assert!(correlation(&noise, &noise[lag..]) < tolerance(), "lag {lag}");
        }
        assert!(correlation(&noise, &unit_noise(4)) < tolerance());
        assert_eq!(noise, unit_noise(3));
    }

    #[test]
    fn reaches_every_sample_of_any_length() {
        for len in [1, 2, 3, BLOCK - 1, BLOCK + 1] {
            let noise = white_noise(mono(&vec![0.0; len]), 0.0, &mut rng(5)).samples;
            assert!(noise.len() == len && noise.iter().all(|x| x.is_normal()));
        }
    }
}
