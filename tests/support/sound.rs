//! Tones, noise and WAV files that the tests compute themselves.

use std::f64::consts::TAU;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

/// A sine at half of full scale.
pub(crate) fn tone(hertz: f64, rate: u32, samples: usize) -> Vec<f32> {
    (0..samples).map(|n| (0.5 * (TAU * hertz * n as f64 / f64::from(rate)).sin()) as f32).collect()
}

/// White noise that 16 bits hold exactly, different for each seed.
pub(crate) fn noise(seed: u64, samples: usize) -> Vec<f32> {
    let mut rng = StdRng::seed_from_u64(seed);
    (0..samples).map(|_| f32::from(rng.random_range(-8000i16..8000)) / 32768.0).collect()
}

/// A 16-bit WAV file of interleaved samples.
pub(crate) fn wav(rate: u32, channels: u16, samples: &[f32]) -> Vec<u8> {
    let data: Vec<u8> = samples
        .iter()
        .flat_map(|sample| ((sample * 32768.0).round() as i16).to_le_bytes())
        .collect();
    let size = data.len() as u32;
    let header: [&[u8]; 12] = [
        b"RIFF",
        &(36 + size).to_le_bytes(),
        b"WAVEfmt ",
        &16u32.to_le_bytes(),
        &1u16.to_le_bytes(),
        &channels.to_le_bytes(),
        &rate.to_le_bytes(),
        &(rate * 2 * u32::from(channels)).to_le_bytes(),
        &(2 * channels).to_le_bytes(),
        &16u16.to_le_bytes(),
        b"data",
        &size.to_le_bytes(),
    ];
    [header.concat(), data].concat()
}
