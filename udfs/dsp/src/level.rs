//! Measuring and setting the level of audio, and trimming its quiet ends.

use std::f64::consts::PI;
use std::ops::Range;

use ebur128::{Channel, EbuR128, Mode};

use crate::error::within;
use crate::stats::mean_square;
use crate::{KernelError, Signal, Waveform, output, seconds_to_samples};

/// The absolute gate of ITU-R BS.1770, in LUFS: nothing quieter counts.
const GATE: f64 = -70.0;
/// The seconds in a gating block.
const BLOCK: f64 = 0.4;

/// A target level for [`normalize`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Level {
    /// The largest magnitude of a sample.
    Peak(f64),
    /// The root mean square, in dB of full scale.
    RmsDb(f64),
    /// The integrated [`loudness`].
    Lufs(f64),
}

/// Scales a signal to a level, without clipping. Silence is unchanged.
pub fn normalize(signal: Signal<'_>, level: Level) -> Result<Waveform, KernelError> {
    let scaled = |gain: f64| {
        let gain = if gain.is_finite() { gain } else { 1.0 };
        let samples = signal.samples.iter().map(|&sample| (f64::from(sample) * gain) as f32);
        signal.with_samples(output::collect(samples))
    };
    let peak = || f64::from(signal.samples.iter().fold(0.0, |peak, sample| sample.abs().max(peak)));
    Ok(scaled(match level {
        Level::Peak(target) => within("peak", target, 0.0..=32_768.0)? / peak(),
        Level::RmsDb(target) => {
            amplitude(within("rms_db", target, -120.0..=20.0)?) / mean_square(signal.samples).sqrt()
        }
        Level::Lufs(target) => {
            within("lufs", target, GATE..=0.0)?;
            // The absolute gate would discard most of a faint recording. So scale roughly to the
            // target first, where the gate discards the same blocks as in the result.
            let rough = amplitude(target.max(-50.0)) / mean_square(signal.samples).sqrt();
            rough * amplitude(target - loudness(scaled(rough).signal())?)
        }
    }))
}

/// Scales `changed` to the RMS of `original`, unless `changed` is silent.
pub(crate) fn match_level(changed: &mut [f32], original: &[f32]) {
    let factor = (mean_square(original) / mean_square(changed)).sqrt() as f32;
    if factor.is_finite() {
        changed.iter_mut().for_each(|sample| *sample *= factor);
    }
}

/// The amplitude factor for a gain of `db`.
pub(crate) fn amplitude(db: f64) -> f64 {
    10f64.powf(db / 20.0)
}

/// The integrated loudness of ITU-R BS.1770 in LUFS, and at least -70.
///
/// A clip shorter than a gating block is measured as one block.
pub fn loudness(signal: Signal<'_>) -> Result<f64, KernelError> {
    within("the number of channels", signal.channels, 1..=64)?;
    // K-weighting has a shelf at 1.7 kHz, which must lie below the Nyquist frequency.
    let measured = (signal.rate >= 4000).then(|| measure(signal).ok()).flatten();
    let wrong_rate =
        || KernelError::WrongRate { what: "loudness".into(), rate: signal.rate, wanted: 48_000 };
    let excess = high_pass_gain(signal.rate) - high_pass_gain(48_000);
    Ok((measured.ok_or_else(wrong_rate)? - excess).max(GATE))
}

/// The pass-band gain of the meter's 38 Hz high-pass, in dB. The standard requires the 48 kHz
/// response at every rate, but `ebur128` keeps the numerator, and so reads 0.2 dB high at 8 kHz.
fn high_pass_gain(rate: u32) -> f64 {
    40.0 * (1.0 + (PI * 38.135 / f64::from(rate)).tan()).log10()
}

fn measure(signal: Signal<'_>) -> Result<f64, ebur128::Error> {
    let mut meter = EbuR128::new(signal.channels as u32, signal.rate, Mode::I)?;
    if signal.channels > 6 {
        // The channel layout is unknown, and the meter would ignore channels after the sixth.
        meter.set_channel_map(&vec![Channel::Center; signal.channels])?;
    }
    meter.add_frames_f32(signal.samples)?;
    let seconds = signal.frames() as f64 / f64::from(signal.rate);
    if seconds < BLOCK {
        return Ok(meter.loudness_momentary()? + 10.0 * (BLOCK / seconds).log10());
    }
    // Blocks start every 100 ms. As in pyloudnorm, a last block counts if it lacks under 50 ms.
    let missing = seconds_to_samples(0.05, signal.rate.into()) as usize - 1;
    meter.add_frames_f32(&vec![0.0; missing * signal.channels])?;
    meter.loudness_global()
}

/// The range from the first to the last 10 ms window that is within `top_db` of the loudest one.
pub fn sounding_range(signal: Signal<'_>, top_db: f64) -> Result<Range<usize>, KernelError> {
    within("top_db", top_db, 0.0..=200.0)?;
    let window = (seconds_to_samples(0.01, signal.rate.into()) as usize).max(1);
    let powers: Vec<f64> =
        signal.samples.chunks(window * signal.channels).map(mean_square).collect();
    let threshold = powers.iter().copied().fold(0.0, f64::max) * 10f64.powf(-top_db / 10.0);
    let first = powers.iter().position(|&power| power >= threshold).unwrap_or(0);
    let end = powers.iter().rposition(|&power| power >= threshold).map_or(0, |last| last + 1);
    Ok(first * window..signal.frames().min(end * window))
}

/// The range from the first loud sample up to, but not including, the last loud sample. A sample is
/// loud if its magnitude is above `percentile`. With fewer than two loud samples, the whole signal.
pub fn range_above(signal: Signal<'_>, percentile: f64) -> Result<Range<usize>, KernelError> {
    let fraction = within("percentile", percentile, 0.0..=100.0)? / 100.0;
    let mut magnitudes: Vec<f32> = signal.samples.iter().map(|sample| sample.abs()).collect();
    let Some(top) = magnitudes.len().checked_sub(1) else { return Ok(0..0) };
    let threshold =
        *magnitudes.select_nth_unstable_by((fraction * top as f64) as usize, f32::total_cmp).1;
    let is_loud = |frame: &[f32]| frame.iter().any(|sample| sample.abs() > threshold);
    let frames = || signal.samples.chunks(signal.channels);
    Ok(match (frames().position(is_loud), frames().rposition(is_loud)) {
        (Some(first), Some(last)) if first < last => first..last,
        _ => 0..signal.frames(),
    })
}

/// `y[i] = x[i] - coefficient * x[i - 1]` in each channel, with the first sample kept.
pub fn preemphasis(signal: Signal<'_>, coefficient: f64) -> Result<Waveform, KernelError> {
    let coefficient = within("coefficient", coefficient, 0.0..=1.0)? as f32;
    let (first, rest) = signal.samples.split_at(signal.channels.min(signal.samples.len()));
    let mut samples = output::with_capacity(signal.samples.len());
    samples.extend(first);
    samples.extend(rest.iter().zip(signal.samples).map(|(now, before)| now - coefficient * before));
    Ok(signal.with_samples(samples))
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use super::*;

    /// BS.1770 calibrates on this tone: at full scale in one channel it is -3.01 LUFS.
    fn tone(amplitude: f64, len: usize) -> Vec<f32> {
        (0..len).map(|i| (amplitude * (TAU * 997.0 * i as f64 / 48e3).sin()) as f32).collect()
    }

    fn signal(samples: &[f32]) -> Signal<'_> {
        Signal { samples, channels: 1, rate: 48_000 }
    }

    #[test]
    fn the_reference_tone_has_its_loudness_however_short() {
        for len in [96_000, 19_200, 19_199, 4_800] {
            let lufs = loudness(signal(&tone(0.1, len))).unwrap();
            assert!((lufs + 23.01).abs() < 0.02, "{len} samples: {lufs}");
        }
    }

    /// The tone is below K-weighting's shelf, whose slope is distorted at low rates.
    #[test]
    fn the_loudness_of_a_low_tone_does_not_depend_on_the_rate() {
        let lufs = |rate: u32| {
            let at = |i: u32| (TAU * 200.0 * f64::from(i) / f64::from(rate)).sin() as f32;
            loudness(Signal { samples: &Vec::from_iter((0..rate).map(at)), channels: 1, rate })
                .unwrap()
        };
        for rate in [8_000, 16_000, 22_050, 96_000] {
            assert!((lufs(rate) - lufs(48_000)).abs() < 0.01, "{rate} Hz: {}", lufs(rate));
        }
    }

    #[test]
    fn every_channel_of_an_array_counts() {
        let eighth = |&sample: &f32| [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, sample];
        let samples: Vec<f32> = tone(0.1, 48_000).iter().flat_map(eighth).collect();
        let lufs = loudness(Signal { channels: 8, ..signal(&samples) }).unwrap();
        assert!((lufs + 23.01).abs() < 0.02, "{lufs}");
    }

    #[test]
    fn normalize_reaches_each_kind_of_level_from_below_the_gate() {
        let faint = tone(1e-6, 48_000);
        for level in [Level::Peak(0.1), Level::RmsDb(-23.01), Level::Lufs(-23.01)] {
            let got = normalize(signal(&faint), level).unwrap().samples;
            assert!(
                got.iter().zip(tone(0.1, 48_000)).all(|(a, b)| (a - b).abs() < 2e-4),
                "{level:?}"
            );
        }
    }

    #[test]
    fn silence_dc_and_tiny_clips_stay_finite() {
        for clip in [vec![], vec![0.5], vec![1e-40], vec![0.0; 30_000], vec![1.0; 30_000]] {
            assert!(loudness(signal(&clip)).unwrap().is_finite());
            for level in [Level::Peak(1.0), Level::RmsDb(-20.0), Level::Lufs(-23.0)] {
                let got = normalize(signal(&clip), level).unwrap().samples;
                assert!(got.len() == clip.len() && got.iter().all(|sample| sample.is_finite()));
            }
            assert_eq!(sounding_range(signal(&clip), 40.0).unwrap(), 0..clip.len());
            assert_eq!(range_above(signal(&clip), 95.0).unwrap(), 0..clip.len());
        }
        assert_eq!(loudness(signal(&[0.0; 30_000])).unwrap(), -70.0);
    }

    #[test]
    fn a_percentile_trims_to_the_samples_above_it() {
        let samples = [0.1, -0.2, 0.7, 0.0, -0.9, 0.3, 0.8, 0.4, 0.05];
        assert_eq!(range_above(signal(&samples), 50.0).unwrap(), 2..7);
        assert_eq!(range_above(signal(&samples), 80.0).unwrap(), 4..6);
    }

    #[test]
    fn only_the_quiet_ends_are_trimmed() {
        let parts = [(0.001, 4800), (0.5, 960), (0.0, 9600), (0.05, 960), (0.0, 1000)];
        let samples = parts.map(|(amplitude, len)| tone(amplitude, len)).concat();
        assert_eq!(sounding_range(signal(&samples), 60.0).unwrap(), 0..16_320);
        assert_eq!(sounding_range(signal(&samples), 40.0).unwrap(), 4800..16_320);
        assert_eq!(sounding_range(signal(&samples), 10.0).unwrap(), 4800..5760);
    }

    #[test]
    fn preemphasis_keeps_the_first_sample_of_each_channel() {
        let stereo = Signal { channels: 2, ..signal(&[2.0, 4.0, 6.0, 8.0, 1.0, 1.0]) };
        assert_eq!(preemphasis(stereo, 0.5).unwrap().samples, [2.0, 4.0, 5.0, 6.0, -2.0, -3.0]);
    }
}
