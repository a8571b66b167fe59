//! Mixing in recorded noise at a signal-to-noise ratio.

use std::borrow::Cow;
use std::f32::consts::LN_10;
use std::iter::repeat_n;
use std::ops::Range;

use multiversion::multiversion;
use rand::{Rng, RngCore};

use crate::level::amplitude;
use crate::ln::ln;
use crate::stats::mean_square;
use crate::{FeatureScale, KernelError, Signal, Waveform, mono, output, resample};

/// Noise below -140 dB is a codec's rounding error on silence, and not worth amplifying.
const SILENT_POWER: f64 = 1e-14;

/// Picks a random range of `needed` noise frames, or all `available` frames if there are too few.
pub fn noise_excerpt(needed: usize, available: usize, rng: &mut dyn RngCore) -> Range<usize> {
    let start = rng.random_range(0..=available.saturating_sub(needed));
    start..available.min(start + needed)
}

/// Adds `noise` at a signal-to-noise ratio of `snr_db`. Returns `None` if the noise is silent.
///
/// The noise is first [converted](convert_noise), unless the caller has done that. Short noise
/// loops from a random position, and long noise is truncated.
pub fn add_noise(
    signal: Signal<'_>,
    noise: Signal<'_>,
    snr_db: f64,
    rng: &mut dyn RngCore,
) -> Result<Option<Waveform>, KernelError> {
    let converted = convert_noise(noise, signal)?;
    let noise = converted.as_ref().map_or(noise, Waveform::signal);
    let mut fitted = repeated(noise.samples, noise.channels, signal.frames(), rng);
    if noise.channels != signal.channels {
        fitted = fitted.iter().flat_map(|&sample| repeat_n(sample, signal.channels)).collect();
    }
    let Some(ratio) = power_ratio(mean_square(signal.samples), mean_square(&fitted), snr_db) else {
        return Ok(None);
    };
    let factor = ratio.sqrt() as f32;
    let mix = match fitted {
        Cow::Borrowed(noise) => {
            let pairs = signal.samples.iter().zip(noise);
            output::collect(pairs.map(|(sample, noise)| sample + factor * noise))
        }
        Cow::Owned(mut noise) => {
            scale_and_add(&mut noise, factor, signal.samples);
            noise
        }
    };
    Ok(Some(signal.with_samples(mix)))
}

/// `noise` at the rate of `signal`, and mixed down if it has other channels than `signal`. `None`
/// if it suits `signal` as it is.
pub fn convert_noise(
    noise: Signal<'_>,
    signal: Signal<'_>,
) -> Result<Option<Waveform>, KernelError> {
    let mixed_down = (![1, signal.channels].contains(&noise.channels)).then(|| mono(noise));
    let noise = mixed_down.as_ref().map_or(noise, Waveform::signal);
    if noise.rate == signal.rate { Ok(mixed_down) } else { resample(noise, signal.rate).map(Some) }
}

#[multiversion(targets("x86_64+avx2"))]
fn scale_and_add(noise: &mut [f32], factor: f32, signal: &[f32]) {
    for (noise, sample) in noise.iter_mut().zip(signal) {
        *noise = sample + factor * *noise;
    }
}

/// Frames of a spectrogram or of mel bands.
#[derive(Clone, Copy, Debug)]
pub struct Spectra<'a> {
    /// Frame after frame.
    pub values: &'a [f32],
    /// The values in a frame.
    pub frame_len: usize,
    /// The value that stands for silence, such as the floor of a logarithm.
    pub silence: f32,
}

/// Like [`add_noise`], for two spectra of the same kind: the powers of uncorrelated signals add.
///
/// [`FeatureScale::Other`] is treated as power, which is wrong for cepstra.
pub fn add_noise_powers(
    signal: Spectra<'_>,
    noise: Spectra<'_>,
    scale: FeatureScale,
    snr_db: f64,
    rng: &mut dyn RngCore,
) -> Option<Vec<f32>> {
    let to_power = |value: f32| match scale {
        FeatureScale::Magnitude => value * value,
        FeatureScale::LogMagnitude => (2.0 * value).exp(),
        FeatureScale::LogPower => value.exp(),
        FeatureScale::Decibels => (value * (LN_10 / 10.0)).exp(),
        FeatureScale::Power | FeatureScale::Other => value,
    };
    let from_power = |power: f32| match scale {
        FeatureScale::Magnitude => power.sqrt(),
        FeatureScale::LogMagnitude => ln(power) / 2.0,
        FeatureScale::LogPower => ln(power),
        FeatureScale::Decibels => ln(power) * (10.0 / LN_10),
        FeatureScale::Power | FeatureScale::Other => power,
    };
    // 16-bit storage can raise the floor by about a percent, which must still count as silence.
    let above = |power: f32, floor: f32| if power > 1.05 * floor { power - floor } else { 0.0 };
    let (signal_floor, noise_floor) = (to_power(signal.silence), to_power(noise.silence));

    let frames = signal.values.len() / signal.frame_len;
    let noise = repeated(noise.values, signal.frame_len, frames, rng);
    let mut mix = output::collect(noise.iter().map(|&value| above(to_power(value), noise_floor)));
    let powers: Vec<f32> = signal.values.iter().map(|&value| to_power(value)).collect();
    let signal_sum = powers.iter().map(|&power| f64::from(above(power, signal_floor))).sum();
    let noise_sum = mix.iter().map(|&power| f64::from(power)).sum();
    power_ratio(signal_sum, noise_sum, snr_db).map(|ratio| {
        for (mix, power) in mix.iter_mut().zip(powers) {
            *mix = from_power(power + (ratio * f64::from(*mix)) as f32);
        }
        mix
    })
}

/// The factor on the noise's power that gives `snr_db`, or `None` if the noise is silent.
fn power_ratio(signal_power: f64, noise_power: f64, snr_db: f64) -> Option<f64> {
    (noise_power > SILENT_POWER).then(|| signal_power / noise_power / amplitude(snr_db).powi(2))
}

/// The first `frames` of `noise`. Noise that is shorter loops, starting from a random frame.
fn repeated<'a>(
    noise: &'a [f32],
    frame_len: usize,
    frames: usize,
    rng: &mut dyn RngCore,
) -> Cow<'a, [f32]> {
    let (available, len) = (noise.len() / frame_len, frames * frame_len);
    if !(1..frames).contains(&available) {
        return Cow::Borrowed(&noise[..len.min(noise.len())]);
    }
    let mut looped = output::with_capacity(len);
    let mut part = &noise[rng.random_range(0..available) * frame_len..];
    while looped.len() < len {
        looped.extend_from_slice(&part[..part.len().min(len - looped.len())]);
        part = noise;
    }
    Cow::Owned(looped)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::testing::{RATE, frequency_of, hiss, level_db, mono, rng, tone};
    use crate::{FeatureKind, FeatureOptions, Features, features};

    fn added(signal: Signal<'_>, noise: Signal<'_>, snr_db: f64, seed: u64) -> Vec<f32> {
        let mix = add_noise(signal, noise, snr_db, &mut rng(seed)).unwrap().unwrap();
        assert_eq!(mix.samples.len(), signal.samples.len());
        mix.samples.iter().zip(signal.samples).map(|(mix, sample)| mix - sample).collect()
    }

    #[test]
    fn reaches_the_ratio_with_noise_of_any_length_rate_and_channels() {
        let samples = tone(440.0, 12_000);
        for (len, channels, rate) in [(18, 1, RATE), (600, 2, 8000), (90_000, 3, 44_100)] {
            let noise = Signal { samples: &hiss(len), channels, rate };
            for (snr_db, channels) in [(-5.0, 1), (20.0, 2)] {
                let signal = Signal { samples: &samples, channels, rate: RATE };
                let found = level_db(&samples) - level_db(&added(signal, noise, snr_db, 1));
                assert!((found - snr_db).abs() < 0.01, "{found} for {snr_db}");
            }
        }
    }

    #[test]
    fn noise_of_another_rate_keeps_its_pitch() {
        let noise = Signal { samples: &tone(500.0, 48_000), channels: 1, rate: 3 * RATE };
        let found = frequency_of(&added(mono(&tone(200.0, 16_000)), noise, 0.0, 1));
        assert!((found - 1500.0).abs() < 1.0, "{found}");
    }

    #[test]
    fn short_noise_loops_from_any_position() {
        let loops: BTreeSet<Vec<i32>> = (0..30)
            .map(|seed| added(mono(&[1.0; 6]), mono(&[1.0, 0.0, 0.0]), 0.0, seed))
            .map(|noise| noise.iter().map(|&sample| sample as i32).collect())
            .collect();
        let expected = [[1, 0, 0, 1, 0, 0], [0, 1, 0, 0, 1, 0], [0, 0, 1, 0, 0, 1]];
        assert_eq!(loops, expected.map(Vec::from).into());
    }

    #[test]
    fn an_excerpt_may_lie_anywhere_inside_the_noise() {
        let excerpts = (0..60).map(|seed| noise_excerpt(7, 10, &mut rng(seed)));
        let ends: BTreeSet<_> = excerpts.map(|excerpt| (excerpt.start, excerpt.end)).collect();
        assert_eq!(ends, [(0, 7), (1, 8), (2, 9), (3, 10)].into());
        assert_eq!(noise_excerpt(7, 5, &mut rng(0)), 0..5);
    }

    #[test]
    fn silent_noise_is_reported_and_a_silent_signal_stays_silent() {
        for noise in [&[0.0; 9][..], &[1e-30; 9], &[]] {
            assert_eq!(add_noise(mono(&[0.5; 20]), mono(noise), 10.0, &mut rng(1)), Ok(None));
        }
        assert_eq!(added(mono(&[0.0; 20]), mono(&hiss(9)), 10.0, 1), [0.0; 20]);
    }

    fn mixed_spectra(signal: &Features, noise: &Features) -> Option<Vec<f32>> {
        let [spectra, noise] = [signal, noise].map(|of| Spectra {
            values: &of.values,
            frame_len: of.bins,
            silence: of.silence,
        });
        add_noise_powers(spectra, noise, signal.scale, 10.0, &mut rng(1))
    }

    #[test]
    fn mixing_spectra_is_close_to_the_spectra_of_the_mix() {
        let (signal, noise) = (tone(1000.0, 16_000), hiss(16_000));
        let mix = add_noise(mono(&signal), mono(&noise), 10.0, &mut rng(1)).unwrap().unwrap();
        for (kind, power) in [(FeatureKind::LogMel, 2.0), (FeatureKind::Spectrogram, 1.0)] {
            let options = FeatureOptions { power: Some(power), ..Default::default() };
            let of = |samples: &[f32]| features(mono(samples), kind, &options).unwrap();
            let found = mixed_spectra(&of(&signal), &of(&noise)).unwrap();
            let errors = found.iter().zip(of(&mix.samples).values).map(|(a, b)| (a - b).abs());
            let error = errors.sum::<f32>() / found.len() as f32;
            assert!(error < 0.1, "{kind:?}: {error}");
            assert_eq!(mixed_spectra(&of(&signal), &of(&[0.0; 800])), None);
        }
    }
}
