//! NANSY's Yingram: YIN's normalised difference function, read at the period of each MIDI note.

use multiversion::multiversion;

use super::autocorrelation::Autocorrelation;
use crate::channels::read_channel;
use crate::error::within;
use crate::stats::mean;
use crate::{FeatureScale, Features, KernelError, Signal, output};

/// The frames and notes of a Yingram. NANSY uses 2048, 256, 5 and 84, at 22,050 Hz.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct YingramOptions {
    /// The samples in a frame: more than the period of the lowest note.
    pub window_length: usize,
    /// Samples from one frame to the next.
    pub hop: usize,
    /// The MIDI note of the first bin.
    pub lowest_note: usize,
    /// The MIDI note of the last bin.
    pub highest_note: usize,
}

/// Each frame's aperiodicity at each note: near 0 if the frame has that period, about 1 if not.
///
/// As in NANSY, frames start every `hop` samples and end before the last sample. A clip too short
/// for one frame is padded with zeros.
pub fn yingram(signal: Signal<'_>, options: YingramOptions) -> Result<Features, KernelError> {
    let YingramOptions { window_length, hop, lowest_note, highest_note } = options;
    within("hop", hop, 1..=1 << 20)?;
    within("highest_note", highest_note, lowest_note..=127)?;
    let period =
        |note: usize| f64::from(signal.rate) / 440.0 / ((note as f64 - 69.0) / 12.0).exp2();
    let periods: Vec<f64> = (lowest_note..=highest_note).map(period).collect();
    let lags = periods[0] as usize + 2;
    within("window_length, at this sample rate and lowest_note,", window_length, lags..=1 << 17)?;

    let frames = signal.frames().saturating_sub(window_length).div_ceil(hop).max(1);
    let (bins, channels) = (periods.len(), signal.channels);
    let mut values = output::for_shape(&[frames, bins, channels])?;
    values.resize(frames * bins * channels, 0.0);
    let mut difference = Difference::new(window_length, lags);
    for (frame, values) in values.chunks_mut(bins * channels).enumerate() {
        for channel in 0..channels {
            read_channel(signal, channel, (frame * hop) as i64, &mut difference.frame);
            difference.compute();
            for (value, &period) in values[channel..].iter_mut().step_by(channels).zip(&periods) {
                let [below, above] =
                    [0, 1].map(|step| difference.normalised(period as usize + step));
                *value = below + (above - below) * period.fract() as f32;
            }
        }
    }
    Ok(Features { values, bins, channels, hop, scale: FeatureScale::Other, silence: 1.0 })
}

/// The squared difference between a frame and itself at each lag, over the part that overlaps.
struct Difference {
    autocorrelation: Autocorrelation,
    frame: Vec<f32>,
    /// The difference at each lag, and the cumulative sum up to that lag.
    by_lag: Vec<[f32; 2]>,
}

impl Difference {
    fn new(len: usize, lags: usize) -> Self {
        let autocorrelation = Autocorrelation::new(len, lags);
        Self { autocorrelation, frame: vec![0.0; len], by_lag: vec![[0.0; 2]; lags] }
    }

    fn compute(&mut self) {
        // A DC offset cancels in the differences, but its rounding error would hide small ones.
        let offset = mean(&self.frame);
        self.frame.iter_mut().for_each(|sample| *sample -= offset);
        accumulate(&self.frame, self.autocorrelation.of(&self.frame), &mut self.by_lag);
    }

    /// The difference divided by its mean over the lags up to `lag`; 1 where that is undefined.
    fn normalised(&self, lag: usize) -> f32 {
        let [difference, sum] = self.by_lag[lag];
        if sum.is_normal() { difference / sum * lag as f32 } else { 1.0 }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn accumulate(frame: &[f32], correlations: &[f32], by_lag: &mut [[f32; 2]]) {
    let (mut energy, mut sum) = (2.0 * f64::from(correlations[0]), 0.0);
    let ends = frame.iter().zip(frame.iter().rev());
    for ((to, correlation), (first, last)) in
        by_lag[1..].iter_mut().zip(&correlations[1..]).zip(ends)
    {
        energy -= f64::from(first * first + last * last);
        let difference = (energy as f32 - 2.0 * correlation).max(0.0);
        sum += difference;
        *to = [difference, sum];
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, voice, vowel};

    const NANSY: YingramOptions =
        YingramOptions { window_length: 2048, hop: 256, lowest_note: 5, highest_note: 84 };

    fn of(samples: &[f32]) -> Features {
        yingram(Signal { samples, channels: 1, rate: 22_050 }, NANSY).unwrap()
    }

    #[test]
    fn equals_its_definition() {
        let samples = voice(22_050, |time| 150.0 + 90.0 * time, vowel);
        let frame = &samples[3 * 256..][..2048];
        let difference = |lag: usize| -> f64 {
            frame.iter().zip(&frame[lag..]).map(|(a, b)| f64::from(a - b).powi(2)).sum()
        };
        let differences: Vec<f64> = (0..2048).map(difference).collect();
        let normalised = |lag: f64| {
            differences[lag as usize] * lag / differences[..=lag as usize].iter().sum::<f64>()
        };
        let expected = (5..=84).map(|note| {
            let lag = 22_050.0 / (440.0 * 2f64.powf(f64::from(note - 69) / 12.0));
            let (below, above) = (normalised(lag.floor()), normalised(lag.ceil()));
            (below + (above - below) * lag.fract()) as f32
        });
        assert_close(&of(&samples).values[3 * 80..][..80], &expected.collect::<Vec<_>>(), 1e-4);
    }

    #[test]
    fn dips_at_the_note_that_is_sung() {
        let values = of(&voice(22_050, |_| 220.0, vowel)).values;
        let [below, note, above] = [56, 57, 58].map(|note| values[note - 5]);
        assert!(note < 0.02 && below > 0.5 && above > 0.5, "{below} {note} {above}");
    }

    #[test]
    fn has_nansys_frames_and_is_one_where_nothing_varies() {
        for (samples, frames) in [(vec![0.0; 34_816], 128), (vec![0.3; 2305], 2), (vec![0.0], 1)] {
            assert_eq!(of(&samples).values, vec![1.0; frames * 80]);
        }
    }

    #[test]
    fn a_window_shorter_than_the_lowest_note_is_refused_with_the_length_needed() {
        let error = yingram(Signal { samples: &[0.0], channels: 1, rate: 44_100 }, NANSY);
        assert!(error.unwrap_err().to_string().contains("from 4042 to"));
    }
}
