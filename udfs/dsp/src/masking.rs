//! Filters a waveform by a mask on its short-time spectrum.

use std::f32::consts::PI;

use num_complex::Complex32;

use crate::channels::read_channel;
use crate::transform::Transform;
use crate::{Signal, Waveform};

/// A gain for each value of a spectrogram, and the framing of that spectrogram.
#[derive(Clone, Copy, Debug)]
pub struct Mask<'a> {
    /// `[frames, bins, channels]`, with the signal's channels.
    pub gains: &'a [f32],
    /// How many of the lowest bins have a gain. The others are removed.
    pub bins: usize,
    /// The length of a frame.
    pub n_fft: usize,
    /// Samples from one frame to the next; at most half of `n_fft`.
    pub hop: usize,
    /// Whether the first frame is centred on the first sample, and does not start there.
    pub center: bool,
}

/// Scales each bin of the signal's spectrum, keeps its phase, and adds the frames up again.
///
/// The frames go on past both ends of the signal, with the gains of the nearest one, so that the
/// first and last samples are covered as fully as the others.
pub fn apply_mask(signal: Signal<'_>, mask: Mask<'_>) -> Waveform {
    let Mask { gains, bins, n_fft, hop, center } = mask;
    let (length, channels) = (signal.frames() as i64, signal.channels);
    let mut samples = vec![0.0; signal.samples.len()];
    let frames: Vec<_> = gains.chunks_exact((bins * channels).max(1)).collect();
    if frames.is_empty() || hop == 0 {
        return signal.with_samples(samples);
    }
    let window: Vec<_> = (0..n_fft).map(|n| (PI * n as f32 / n_fft as f32).sin().powi(2)).collect();
    let overlap = |n: usize| window.iter().skip(n % hop).step_by(hop).map(|w| w * w).sum::<f32>();
    let synthesis: Vec<_> = (0..n_fft).map(|n| window[n] / (overlap(n) * n_fft as f32)).collect();

    let mut transform = Transform::of_length(n_fft);
    let (mut frame, mut spectrum) = (vec![0.0; n_fft], vec![Complex32::ZERO; n_fft]);
    let start_of = |index: i64| index * hop as i64 - if center { n_fft as i64 / 2 } else { 0 };
    for index in (-((n_fft / hop) as i64)..).take_while(|&index| start_of(index) < length) {
        let (start, gains) =
            (start_of(index), frames[(index.max(0) as usize).min(frames.len() - 1)]);
        for channel in 0..channels {
            let inside = read_channel(signal, channel, start, &mut frame);
            for ((value, sample), weight) in spectrum.iter_mut().zip(&frame).zip(&window) {
                *value = (sample * weight).into();
            }
            transform.forward(&mut spectrum);
            for (bin, value) in spectrum.iter_mut().enumerate() {
                *value *= gains.get(bin.min(n_fft - bin) * channels + channel).unwrap_or(&0.0);
            }
            transform.inverse(&mut spectrum);
            for n in inside {
                let at = (start + n as i64) as usize * channels + channel;
                samples[at] += spectrum[n].re * synthesis[n];
            }
        }
    }
    signal.with_samples(samples)
}
