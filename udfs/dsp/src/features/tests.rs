use std::f64::consts::{PI, TAU};

use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::FeatureKind::{LogMel, Mfcc, Spectrogram};
use super::*;

const KINDS: [FeatureKind; 3] = [Spectrogram, LogMel, Mfcc];

fn noise(len: usize) -> Vec<f32> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(len as u64);
    (0..len).map(|_| random.random_range(-0.5..0.5)).collect()
}

/// Each preset, and none, with a rate that it takes.
fn presets() -> impl Iterator<Item = (FeatureOptions, u32)> {
    Preset::ALL.map(Some).into_iter().chain([None]).map(|preset| {
        let rate = if preset == Some(Preset::Hifigan) { 22_050 } else { 16_000 };
        (FeatureOptions { preset, ..Default::default() }, rate)
    })
}

fn of(samples: &[f32], rate: u32, kind: FeatureKind, options: FeatureOptions) -> Features {
    features(Signal { samples, channels: 1, rate }, kind, &options).unwrap()
}

fn assert_close(got: &[f32], expected: impl IntoIterator<Item = f64>, tolerance: f64) {
    let expected: Vec<f64> = expected.into_iter().collect();
    assert_eq!(got.len(), expected.len());
    for (i, (&got, expected)) in got.iter().zip(expected).enumerate() {
        let error = (f64::from(got) - expected).abs();
        assert!(error <= tolerance * expected.abs().max(1.0), "value {i}: {got}, not {expected}");
    }
}

#[test]
fn a_spectrogram_is_the_dft_of_reflected_windowed_frames() {
    let samples = noise(700);
    for (n_fft, window, power) in [(64, 64, 2.0), (50, 33, 1.0), (45, 40, 1.5), (2, 2, 2.0)] {
        let options = FeatureOptions {
            n_fft: Some(n_fft),
            window_length: Some(window),
            hop: Some(20),
            power: Some(power),
            ..Default::default()
        };
        let bin = |frame: usize, k: usize| {
            let (mut re, mut im) = (0.0, 0.0);
            for i in 0..window {
                let at = (frame * 20 + (n_fft - window) / 2 + i).abs_diff(n_fft / 2);
                let hann = (PI * i as f64 / window as f64).sin().powi(2);
                let value = hann * f64::from(samples[at.min(2 * 699 - at)]);
                let (sin, cos) = (TAU * (k * i) as f64 / n_fft as f64).sin_cos();
                (re, im) = (re + value * cos, im - value * sin);
            }
            f64::hypot(re, im).powf(power)
        };
        let frames = 1 + (700 - n_fft % 2) / 20;
        let expected = (0..frames).flat_map(|frame| (0..=n_fft / 2).map(move |k| bin(frame, k)));
        assert_close(&of(&samples, 8000, Spectrogram, options).values, expected, 1e-5);
    }
}

#[test]
fn bins_keeps_the_lowest() {
    let samples = noise(3000);
    for n_mels in [None, Some(40)] {
        let options = FeatureOptions { n_mels, ..Default::default() };
        let all = of(&samples, 16_000, Spectrogram, options);
        let some = of(&samples, 16_000, Spectrogram, FeatureOptions { bins: Some(30), ..options });
        let lowest: Vec<f32> =
            all.values.chunks(all.bins).flat_map(|f| &f[..30]).copied().collect();
        assert_eq!(some.values, lowest);
    }
}

#[test]
fn log_mel_weighs_the_spectrogram_by_htk_triangles() {
    let samples = noise(5000);
    let options = FeatureOptions { n_mels: Some(23), fmin: Some(100.0), ..Default::default() };
    let spectrogram = of(&samples, 16_000, Spectrogram, FeatureOptions::default());
    let corner = |i: usize| 800.0 * (8700.0f64 / 800.0).powf(i as f64 / 24.0) - 700.0;
    let band = |frame: &[f32], mel: usize| {
        let [left, peak, right] = [mel, mel + 1, mel + 2].map(corner);
        let weight = |hz: f64| ((hz - left) / (peak - left)).min((right - hz) / (right - peak));
        let terms = frame.iter().enumerate();
        let sum: f64 = terms.map(|(k, &x)| weight(40.0 * k as f64).max(0.0) * f64::from(x)).sum();
        (sum + 1e-6).ln()
    };
    let frames = spectrogram.values.chunks(201);
    let expected = frames.flat_map(|frame| (0..23).map(move |mel| band(frame, mel)));
    assert_close(&of(&samples, 16_000, LogMel, options).values, expected, 1e-5);
}

#[test]
fn blocks_and_single_frames_give_the_same_bands_at_every_length() {
    let samples = noise(4000);
    for n_fft in (8..=1030).step_by(2) {
        let options = FeatureOptions {
            n_fft: Some(n_fft),
            window_length: Some(n_fft - n_fft / 5),
            power: Some(1.0),
            ..Default::default()
        };
        let banded = FeatureOptions { n_mels: Some(n_fft / 8), ..options };
        let filters = banded.resolve(Spectrogram, 8000).unwrap().mel.unwrap().filters();
        let bins = of(&samples, 8000, Spectrogram, options);
        let expected = bins.values.chunks(bins.bins).flat_map(|frame| {
            filters.iter().map(|row| {
                row.weights.iter().zip(&frame[row.first..]).map(|(w, &x)| w * f64::from(x)).sum()
            })
        });
        assert_close(&of(&samples, 8000, Spectrogram, banded).values, expected, 1e-5);
    }
}

#[test]
fn a_clip_leaves_no_trace_in_the_next() {
    for ((options, rate), kind) in presets().flat_map(|preset| KINDS.map(|kind| (preset, kind))) {
        let first = of(&noise(1500), rate, kind, options);
        of(&[f32::NAN; 20_000], rate, kind, options);
        assert_eq!(of(&noise(1500), rate, kind, options), first);
    }
}

#[test]
fn mfcc_is_the_orthonormal_dct_of_log_mel() {
    let samples = noise(5000);
    let log_mel = of(&samples, 16_000, LogMel, FeatureOptions::default());
    let coefficient = |frame: &[f32], k: usize| {
        let cos = |i: usize| (PI * k as f64 * (2 * i + 1) as f64 / 160.0).cos();
        let sum: f64 = frame.iter().enumerate().map(|(i, &x)| f64::from(x) * cos(i)).sum();
        sum / if k == 0 { 80f64 } else { 40.0 }.sqrt()
    };
    let frames = log_mel.values.chunks(80);
    let expected = frames.flat_map(|frame| (0..13).map(move |k| coefficient(frame, k)));
    let options = FeatureOptions { n_mfcc: Some(13), ..Default::default() };
    assert_close(&of(&samples, 16_000, Mfcc, options).values, expected, 1e-5);
}

#[test]
fn each_preset_counts_frames_by_its_own_rule() {
    let samples = vec![0.0; 224_900];
    let counts = presets().map(|(options, rate)| {
        let frames = of(&samples, rate, LogMel, options).frames();
        assert_eq!(options.grid(LogMel, rate, samples.len()).unwrap().frames, frames);
        frames
    });
    assert_eq!(counts.collect::<Vec<_>>(), [1404, 1406, 1405, 1405, 440, 878, 1405, 1406]);
}

#[test]
fn a_click_is_loudest_in_the_frame_centred_on_it() {
    for (options, rate) in presets() {
        let options = FeatureOptions { window: Some(Window::Hann), ..options };
        let mut samples = vec![0.0; 20_000];
        samples[options.grid(LogMel, rate, 20_000).unwrap().center(17) as usize] = 1.0;
        let got = of(&samples, rate, Spectrogram, options);
        let energy = |frame: usize| got.values[frame * got.bins..][..got.bins].iter().sum::<f32>();
        assert!(energy(17) > energy(16), "{options:?}");
        // The two neighbours are equal, apart from pre-emphasis's delay of a sample or two.
        assert!((energy(16) / energy(18)).ln().abs() < 0.4, "{options:?}");
    }
}

#[test]
fn channels_come_last_and_stay_apart() {
    for channels in [2, 3] {
        let samples = noise(6000 * channels);
        for ((options, rate), kind) in presets().flat_map(|preset| KINDS.map(|kind| (preset, kind)))
        {
            let signal = Signal { samples: &samples, channels, rate };
            let all = features(signal, kind, &options).unwrap();
            for index in 0..channels {
                let alone =
                    of(&crate::channel(signal, index).unwrap().samples, rate, kind, options);
                let among = all.values.iter().skip(index).step_by(channels);
                assert!(among.eq(&alone.values), "{kind:?} {options:?}");
            }
        }
    }
}

#[test]
fn silence_dc_and_tiny_clips_give_finite_frames() {
    let clips = [vec![], vec![0.3], noise(2), noise(199), vec![0.0; 4000], vec![1.0; 4000]];
    for ((options, rate), kind) in presets().flat_map(|preset| KINDS.map(|kind| (preset, kind))) {
        for (clip, center) in clips.iter().flat_map(|clip| [(clip, true), (clip, false)]) {
            let got = of(clip, rate, kind, FeatureOptions { center: Some(center), ..options });
            assert!(got.frames() >= 1 && got.values.iter().all(|value| value.is_finite()));
        }
    }
}

#[test]
fn the_value_of_silence_is_what_silence_gives() {
    let samples = [noise(4000), vec![0.0; 8000]].concat();
    for (options, rate) in presets().filter(|(options, _)| options.preset != Some(Preset::Nemo)) {
        let got = of(&samples, rate, LogMel, options);
        assert_eq!(got.values.last(), Some(&got.silence), "{options:?}");
    }
}

#[test]
fn writing_defaults_out_changes_nothing() {
    for ((options, rate), kind) in presets().flat_map(|preset| KINDS.map(|kind| (preset, kind))) {
        let written = options.with_defaults(kind);
        assert_eq!(written.with_defaults(kind), written);
        assert_eq!(written.resolve(kind, rate), options.resolve(kind, rate));
    }
}

#[test]
fn refusals_say_what_would_work() {
    let refusal = |rate, kind, options: FeatureOptions| {
        let signal = Signal { samples: &[0.0; 40_000], channels: 1, rate };
        features(signal, kind, &options).unwrap_err().to_string()
    };
    let none = FeatureOptions::default();
    let preset = |preset| FeatureOptions { preset: Some(preset), ..none };
    assert_eq!(
        refusal(8000, LogMel, preset(Preset::Whisper)),
        "preset 'whisper' does not take audio at 8000 Hz; add resample(x, 16000)"
    );
    assert_eq!(
        refusal(44_100, LogMel, preset(Preset::PythonSpeechFeatures)),
        "preset 'python_speech_features' with n_fft 512 does not take audio at 44100 Hz; \
         add resample(x, 16000)"
    );
    assert_eq!(
        refusal(8000, LogMel, FeatureOptions { window_length: Some(512), ..none }),
        "window_length must be from 1 to n_fft, which is 400, not 512"
    );
    assert_eq!(
        refusal(8000, LogMel, FeatureOptions { fmax: Some(8000.0), ..none }),
        "fmax must be from 1 to half the sample rate, which is 4000, not 8000"
    );
    assert_eq!(
        refusal(8000, Mfcc, FeatureOptions { n_mfcc: Some(81), ..none }),
        "n_mfcc must be from 1 to 80, not 81"
    );
    let huge = FeatureOptions { n_fft: Some(65_536), hop: Some(1), ..none };
    assert!(refusal(8000, Spectrogram, huge).starts_with("the result would take 4.9 GiB"));
}

#[test]
fn cmvn_standardises_along_one_axis() {
    let values = [1.0, 5.0, 3.0, 5.0];
    assert_eq!(cmvn(&values, 2, 1, Axis::Time), [-1.0, 0.0, 1.0, 0.0]);
    assert_eq!(cmvn(&values, 2, 1, Axis::Bins), [-1.0, 1.0, -1.0, 1.0]);
    // One frame of two bins, in two channels.
    assert_eq!(cmvn(&values, 2, 2, Axis::Bins), [-1.0, 0.0, 1.0, 0.0]);
    assert_eq!(cmvn(&values, 2, 2, Axis::Time), [0.0; 4]);
}
