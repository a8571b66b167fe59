//! Pitch as a feature.

use super::tracker::{PitchRange, track};
use crate::channels::write_channel;
use crate::error::within;
use crate::{FeatureScale, Features, FrameGrid, KernelError, Signal, channel, output};

/// The pitch of each channel in hertz at the centre of each frame, and 0 where it is unvoiced.
pub fn pitch(
    signal: Signal<'_>,
    grid: FrameGrid,
    range: PitchRange,
) -> Result<Features, KernelError> {
    within("fmin", range.fmin, 20.0..=10_000.0)?;
    if range.fmax <= range.fmin {
        let range_in_words = format!("above fmin, which is {}", range.fmin);
        return Err(KernelError::out_of_range("fmax", range_in_words, range.fmax));
    }
    let channels = signal.channels;
    let mut values = output::for_shape(&[grid.frames, channels])?;
    values.resize(grid.frames * channels, 0.0);
    for index in 0..channels {
        let pitches = track(&channel(signal, index)?.samples, signal.rate, grid, range);
        write_channel(&pitches, index, channels, &mut values);
    }
    let scale = FeatureScale::Other;
    Ok(Features { values, bins: 1, channels, hop: grid.hop, scale, silence: 0.0 })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{RATE, hiss, mono, tone, voice, vowel};

    /// Every 10 ms from time 0.
    fn pitches(signal: Signal<'_>, range: PitchRange) -> Vec<f32> {
        let hop = signal.rate as usize / 100;
        let grid = FrameGrid { frames: signal.frames() / hop + 1, hop, window_length: 0, first: 0 };
        pitch(signal, grid, range).unwrap().values
    }

    #[test]
    fn finds_a_steady_pitch_of_any_timbre_at_any_rate() {
        for rate in [8000, RATE, 44_100] {
            for envelope in [vowel, |_| 1.0, |frequency: f64| (200.0 / frequency).powi(2)] {
                for expected in [78.0, 131.3, 297.7, 587.0] {
                    let samples = voice(rate, |_| expected, envelope);
                    let signal = Signal { samples: &samples, channels: 1, rate };
                    for found in pitches(signal, PitchRange::SPEECH) {
                        let error = f64::from(found) / expected - 1.0;
                        assert!(error.abs() < 0.004, "{found} for {expected} at {rate} Hz");
                    }
                }
            }
        }
    }

    #[test]
    fn follows_a_glide_on_time() {
        let glide = |time: f64| 120.0 * 2f64.powf(time);
        let found = pitches(mono(&voice(RATE, glide, vowel)), PitchRange::SPEECH);
        for (frame, &found) in found.iter().enumerate().take(98).skip(2) {
            let error = f64::from(found) / glide(frame as f64 / 100.0) - 1.0;
            assert!(error.abs() < 0.003, "{found} in frame {frame}");
        }
    }

    #[test]
    fn silence_noise_and_an_offset_are_unvoiced() {
        let parts = [vec![0.0; 4000], tone(200.0, 4000), hiss(4000), vec![0.3; 4000]];
        let found = pitches(mono(&parts.concat()), PitchRange::SPEECH);
        assert!(found[27..48].iter().all(|pitch| (pitch - 200.0).abs() < 0.5), "{found:?}");
        assert!(found[..24].iter().chain(&found[52..]).all(|&pitch| pitch == 0.0), "{found:?}");
        for flat in [&[0.0; 4000][..], &[0.3; 4000], &[0.3], &[]] {
            assert!(pitches(mono(flat), PitchRange::SPEECH).iter().all(|&pitch| pitch == 0.0));
        }
    }

    #[test]
    fn each_channel_has_its_own_pitch_in_the_range_given() {
        let (low, high) = (tone(50.0, 4000), tone(900.0, 4000));
        let samples: Vec<f32> = low.iter().zip(&high).flat_map(|(&a, &b)| [a, b]).collect();
        let stereo = Signal { samples: &samples, channels: 2, rate: RATE };
        for frame in pitches(stereo, PitchRange { fmin: 40.0, fmax: 1000.0 }).chunks(2) {
            assert!((frame[0] - 50.0).abs() < 0.5 && (frame[1] - 900.0).abs() < 2.0, "{frame:?}");
        }
    }
}
