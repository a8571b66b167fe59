//! A change of tempo that keeps the pitch, by waveform-similarity overlap-add.

use crate::channels::mono_samples;
use crate::error::within;
use crate::grains::{Grain, best_match, overlap_add};
use crate::{KernelError, Signal, Waveform, seconds_to_samples};

/// The time between grains, and the search range for each grain: one period at 50 Hz.
const HOP_SECONDS: f64 = 0.02;

/// Plays `signal` `rate` times as fast at the same pitch.
///
/// The result has `frames / rate` frames, rounded to nearest and at least one.
pub fn time_stretch(signal: Signal<'_>, rate: f64) -> Result<Waveform, KernelError> {
    within("rate", rate, 0.1..=10.0)?;
    let frames = signal.frames();
    let stretched_frames = ((frames as f64 / rate).round() as usize).max(frames.min(1));
    let guide = mono_samples(signal);
    let hop = seconds_to_samples(HOP_SECONDS, f64::from(signal.rate)) as usize;
    let hop = hop.min(frames / 4).max(1);

    let mut grains = vec![Grain::wide(0, 0.0)];
    let (mut at, mut from) = (0, 0);
    while at < stretched_frames {
        let fade = hop.min(stretched_frames - at);
        at += fade;
        // This grain's fade-in should resemble the audio after the previous grain's centre.
        let due = (at as f64 * rate) as usize;
        from = if stretched_frames == frames {
            at
        } else if frames < 4 {
            due.min(frames - 1)
        } else {
            let earliest = due.saturating_sub(fade + hop / 2).min(frames - 2 * hop - fade);
            let region = &guide[earliest..earliest + fade + hop];
            let offset = best_match(&guide[from..from + fade], region, signal.rate);
            earliest + offset.round() as usize + fade
        };
        grains.push(Grain::wide(at, from as f64));
    }
    Ok(signal.with_samples(overlap_add(signal, &grains)?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{RATE, frequency_of, level_db, mono, tone};

    #[test]
    fn changes_the_length_and_keeps_pitch_and_level() {
        for frequency in [65.0, 220.0, 441.3, 3100.0] {
            let source = tone(frequency, 16_001);
            for rate in [0.25, 0.8, 1.1, 2.0] {
                let stretched = time_stretch(mono(&source), rate).unwrap().samples;
                assert_eq!(stretched.len(), (16_001.0 / rate).round() as usize);
                let found = frequency_of(&stretched);
                assert!((found / frequency - 1.0).abs() < 0.003, "{frequency} × {rate}: {found}");
                assert!((level_db(&stretched) - level_db(&source)).abs() < 0.2);
            }
        }
    }

    #[test]
    fn an_event_moves_with_the_tempo_in_every_channel() {
        let late = [vec![0.0; 8000], tone(300.0, 8000)].concat();
        let stereo: Vec<f32> = late.iter().flat_map(|&x| [x, x / 2.0]).collect();
        let slow = time_stretch(Signal { samples: &stereo, channels: 2, rate: RATE }, 0.5)
            .unwrap()
            .samples;
        let onset = slow.iter().position(|x| x.abs() > 0.25).unwrap() / 2;
        assert!(onset.abs_diff(16_000) < 480, "{onset}");
        assert!(slow.chunks(2).all(|frame| frame[1] == frame[0] / 2.0));
    }

    #[test]
    fn a_rate_of_one_changes_nothing() {
        let source = tone(220.0, 5000);
        let same = time_stretch(mono(&source), 1.0).unwrap().samples;
        assert!(same.iter().zip(&source).all(|(a, b)| (a - b).abs() < 1e-6));
    }
}
