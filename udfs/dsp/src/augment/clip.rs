//! Hard clipping.

use crate::{Signal, Waveform, output};

/// Cuts every sample off at plus or minus `threshold`.
pub fn clip(signal: Signal<'_>, threshold: f32) -> Waveform {
    let clipped = signal.samples.iter().map(|sample| sample.max(-threshold).min(threshold));
    signal.with_samples(output::collect(clipped))
}

/// The magnitude that this fraction of the samples exceeds, or 0 if there are no samples.
pub fn threshold_exceeded_by(samples: &[f32], fraction: f64) -> f32 {
    let mut magnitudes: Vec<_> = samples.iter().map(|sample| sample.abs()).collect();
    let above = (fraction * samples.len() as f64).round() as usize;
    match samples.len().checked_sub(above + 1) {
        Some(rank) => *magnitudes.select_nth_unstable_by(rank, f32::total_cmp).1,
        None => 0.0,
    }
}
