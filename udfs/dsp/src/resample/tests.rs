use std::f64::consts::TAU;

use super::*;

/// Simple ratios both ways, then ratios that need the interpolator.
const RATES: [(u32, u32); 12] = [
    (48_000, 16_000),
    (44_100, 16_000),
    (22_050, 16_000),
    (192_000, 8_000),
    (8_000, 16_000),
    (16_000, 22_050),
    (8_000, 44_100),
    (16_000, 17_391),
    (17_391, 16_000),
    (44_101, 16_000),
    (11_025, 32_000),
    (16_000, 15_999),
];

fn tone(hz: f64, rate: f64, len: usize) -> Vec<f32> {
    (0..len).map(|i| (TAU * hz * i as f64 / rate + 0.3).sin() as f32).collect()
}

fn signal(samples: &[f32], rate: u32) -> Signal<'_> {
    Signal { samples, channels: 1, rate }
}

/// The largest difference, away from the ends where the tone starts and stops.
fn worst(got: &[f32], expected: &[f32]) -> f32 {
    let inner = got.len() / 10..got.len() * 9 / 10;
    inner.map(|i| (got[i] - expected[i]).abs()).fold(0.0, f32::max)
}

#[test]
fn a_tone_keeps_its_level_and_phase() {
    for (from, to) in RATES {
        for fraction in [0.0, 0.05, 0.5, 0.92] {
            let hz = fraction * f64::from(from.min(to)) / 2.0;
            let got = resample(signal(&tone(hz, from.into(), from as usize), from), to).unwrap();
            let error = worst(&got.samples, &tone(hz, to.into(), to as usize));
            assert!(error < 2e-5, "{from} to {to} at {hz} Hz: {error}");
        }
    }
}

#[test]
fn a_tone_above_the_new_nyquist_frequency_is_gone() {
    for (from, to) in RATES.into_iter().filter(|(from, to)| from * 100 > to * 108) {
        for fraction in [1.001, 1.01, 1.075] {
            let hz = fraction * f64::from(to) / 2.0;
            let got = resample(signal(&tone(hz, from.into(), from as usize), from), to).unwrap();
            let db = 20.0 * worst(&got.samples, &vec![0.0; to as usize]).log10();
            assert!(db < -110.0, "{from} to {to} at {hz} Hz: {db} dB");
        }
    }
}

#[test]
fn lengths_round_up() {
    for (from, to) in RATES.into_iter().chain([(48_000, 47), (100, 102_400)]) {
        for len in [0, 1, 2, 441, 1_655, 10_007] {
            let got = resample(signal(&vec![0.5; len], from), to).unwrap();
            let expected = (len as u64 * u64::from(to)).div_ceil(from.into());
            assert_eq!(got.samples.len() as u64, expected, "{len} from {from} to {to}");
            assert!(got.samples.iter().all(|sample| sample.abs() < 0.7));
        }
    }
}

#[test]
fn channels_stay_apart() {
    for (from, to) in RATES {
        let (left, right) = (tone(300.0, from.into(), 9_000), tone(1_900.0, from.into(), 9_000));
        let samples: Vec<f32> = left.iter().zip(&right).flat_map(|(&l, &r)| [l, r]).collect();
        let both = resample(Signal { samples: &samples, channels: 2, rate: from }, to).unwrap();
        for (index, alone) in [left, right].iter().enumerate() {
            let alone = resample(signal(alone, from), to).unwrap();
            assert_eq!(crate::channel(both.signal(), index).unwrap(), alone);
        }
    }
}

#[test]
fn a_step_scales_frequency_and_length() {
    let input = tone(1_000.0, 16_000.0, 9_000);
    let simple = [(0.9, 10_000), (1.0, 9_000), (1.1, 8_182), (0.25, 36_000)];
    for (step, len) in simple.into_iter().chain([(0.873, 10_310), (1.137, 7_916), (3.7, 2_433)]) {
        let got = resample_by(signal(&input, 16_000), step).unwrap();
        assert_eq!((got.samples.len(), got.rate), (len, 16_000));
        assert!(worst(&got.samples, &tone(1_000.0 * step, 16_000.0, len)) < 2e-5, "step {step}");
    }
}

#[test]
fn an_unchanged_rate_changes_nothing() {
    let input = tone(7_900.0, 16_000.0, 100);
    assert_eq!(resample(signal(&input, 16_000), 16_000).unwrap().samples, input);
}

#[test]
fn absurd_requests_are_refused() {
    let error = resample(signal(&[0.0], 48_000), 16).unwrap_err();
    assert_eq!(error.to_string(), "rate must be from 47 to 768000, not 16");
    assert!(resample_by(signal(&[0.0], 48_000), f64::NAN).is_err());
    let error = resample(signal(&vec![0.0; 2_000_000], 750), 768_000).unwrap_err();
    assert_eq!(error, KernelError::TooLarge { bytes: 8_192_000_000 });
}
