//! Properties that every augmentation must have, for any input.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::testing::{hiss, rng, tone};
use crate::voice::{PitchRange, VoiceChange, change_voice, pitch};
use crate::{FrameGrid, Signal, Waveform};

/// Silence, DC, noise and tones, joined.
fn samples() -> impl Strategy<Value = Vec<f32>> {
    let len = || prop_oneof![0..12usize, 0..2500usize];
    let part = prop_oneof![
        (len(), prop_oneof![Just(0.0), -1.0..1.0f32]).prop_map(|(len, value)| vec![value; len]),
        len().prop_map(hiss),
        (len(), 20.0..8000.0).prop_map(|(len, frequency)| tone(frequency, len)),
        (len(), 70.0..620.0).prop_map(|(len, frequency)| tone(frequency, len)),
    ];
    prop::collection::vec(part, 1..4).prop_map(|parts| parts.concat())
}

fn waveforms(rates: &'static [u32]) -> impl Strategy<Value = Waveform> {
    let level = prop::sample::select(&[1e-38, 1e-20, 1.0, 1.0, 32_768.0f32]);
    (samples(), level, 1..=3usize, prop::sample::select(rates)).prop_map(
        |(samples, level, channels, rate)| {
            let copies = |x: f32| (1..=channels).map(move |channel| x * level / channel as f32);
            Waveform { samples: samples.into_iter().flat_map(copies).collect(), channels, rate }
        },
    )
}

#[track_caller]
fn assert_valid(result: &Waveform, like: Signal<'_>, frames: usize) {
    assert_eq!((result.channels, result.rate), (like.channels, like.rate));
    assert_eq!(result.samples.len(), frames * like.channels);
    assert!(result.samples.iter().all(|sample| sample.is_finite()));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn voices_and_tempos_stay_finite_and_have_their_length(
        audio in waveforms(&[1, 200, 1000, 8000, 16_000, 16_000, 44_100, 192_000]),
        (semitones, pitch_range, formant_ratio) in (-24.0..=24.0, 0.0..=4.0, 0.5..=2.0),
        octaves in -3.3..=3.3f64,
    ) {
        let (signal, frames) = (audio.signal(), audio.signal().frames());
        let change = VoiceChange { semitones, pitch_range, formant_ratio };
        assert_valid(&change_voice(signal, change).unwrap(), signal, frames);
        let stretched = ((frames as f64 / octaves.exp2()).round() as usize).max(frames.min(1));
        assert_valid(&time_stretch(signal, octaves.exp2()).unwrap(), signal, stretched);

        let grid = FrameGrid { frames: frames / 100 + 1, hop: 100, window_length: 1, first: -3 };
        let pitches = pitch(signal, grid, PitchRange::SPEECH).unwrap().values;
        prop_assert!(pitches.iter().all(|&hz| hz == 0.0 || (74.9..600.1).contains(&hz)));
    }

    #[test]
    fn noises_rooms_and_filters_stay_finite_and_keep_the_length(
        audio in waveforms(&[8000, 16_000, 44_100]),
        other in waveforms(&[8000, 16_000, 48_000]),
        snr_db in -120.0..=120.0,
        seed: u64,
    ) {
        let (signal, frames) = (audio.signal(), audio.signal().frames());
        assert_valid(&reverb(signal, other.signal()).unwrap(), signal, frames);
        assert_valid(&equalize(signal, &Band::random_ten(60.0, &mut rng(seed))), signal, frames);
        if let Some(mix) = add_noise(signal, other.signal(), snr_db, &mut rng(seed)).unwrap() {
            assert_valid(&mix, signal, frames);
        }
    }
}
