//! A gain in decibels.

use multiversion::multiversion;

use crate::level::amplitude;
use crate::{Signal, Waveform, output};

/// Raises the level by `db`, without clipping.
pub fn gain(signal: Signal<'_>, db: f64) -> Waveform {
    signal.with_samples(scaled(signal.samples, amplitude(db) as f32))
}

#[multiversion(targets("x86_64+avx2"))]
fn scaled(samples: &[f32], factor: f32) -> Vec<f32> {
    output::collect(samples.iter().map(|sample| sample * factor))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::mono;

    #[test]
    fn twenty_decibels_are_a_factor_of_ten() {
        assert_eq!(gain(mono(&[0.5, -0.25]), 20.0).samples, [5.0, -2.5]);
        assert_eq!(gain(mono(&[0.5, -0.25]), -20.0).samples, [0.05, -0.025]);
    }
}
