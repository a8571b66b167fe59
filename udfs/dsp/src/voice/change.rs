//! Moving a voice's pitch and formants independently, by pitch-synchronous overlap-add.
//!
//! Resampling moves the formants. A grain is then cut around each pitch period, and the spacing of
//! the grains in the output sets the new pitch.

use super::pulses::{Pulse, Voicing};
use crate::channels::mono_samples;
use crate::error::within;
use crate::grains::{Grain, overlap_add};
use crate::level::match_level;
use crate::{KernelError, Signal, Waveform, resample_by};

/// The mean time between grains where nothing is voiced.
const UNVOICED_HOP_SECONDS: f64 = 0.01;
/// The largest pitch ratio, up or down. The limit bounds the work per pitch period.
const LARGEST_RATIO: f64 = 8.0;

/// How to change a voice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct VoiceChange {
    /// How far the median pitch rises.
    pub semitones: f64,
    /// Multiplies the distance of the pitch from its median: 0 is a monotone.
    ///
    /// The distance is in semitones, because scaling in hertz could give a pitch of 0 or less.
    pub pitch_range: f64,
    /// Multiplies the frequency of every formant.
    pub formant_ratio: f64,
}

impl VoiceChange {
    /// Leaves the voice as it is.
    pub const NONE: Self = Self { semitones: 0.0, pitch_range: 1.0, formant_ratio: 1.0 };

    fn pitch_ratio(&self, pitch: f64, median: f64) -> f64 {
        let octaves = self.semitones / 12.0 + (self.pitch_range - 1.0) * (pitch / median).log2();
        octaves.exp2().clamp(1.0 / LARGEST_RATIO, LARGEST_RATIO)
    }
}

/// Changes a single voice between 75 and 600 Hz, and keeps its length, timing and level.
pub fn change_voice(signal: Signal<'_>, change: VoiceChange) -> Result<Waveform, KernelError> {
    within("semitones", change.semitones, -24.0..=24.0)?;
    within("pitch_range", change.pitch_range, 0.0..=4.0)?;
    let formant_ratio = within("formant_ratio", change.formant_ratio, 0.5..=2.0)?;
    let voicing = Voicing::of(&mono_samples(signal), signal.rate);
    let mut layout = Layout {
        grains: vec![Grain::wide(0, 0.0)],
        unvoiced_hop: UNVOICED_HOP_SECONDS * f64::from(signal.rate),
        frames: signal.frames(),
        formant_ratio,
    };
    for pulses in &voicing.runs {
        layout.unvoiced_until(pulses[0].time);
        layout.voiced(pulses, |pitch| change.pitch_ratio(pitch, voicing.median_pitch));
    }
    let grains = layout.finish();

    let resampled =
        (formant_ratio != 1.0).then(|| resample_by(signal, formant_ratio)).transpose()?;
    let mut samples = overlap_add(resampled.as_ref().map_or(signal, Waveform::signal), &grains)?;
    match_level(&mut samples, signal.samples);
    Ok(signal.with_samples(samples))
}

/// The grains of the output so far. Times are in frames of the original.
struct Layout {
    grains: Vec<Grain>,
    unvoiced_hop: f64,
    frames: usize,
    formant_ratio: f64,
}

impl Layout {
    /// Adds a grain at `time` that holds the audio around `source_time`.
    fn push(&mut self, time: f64, source_time: f64, [before, after]: [f64; 2]) {
        let at = (time as usize).min(self.frames);
        // Rounding the source position to a whole sample would make the voice rough.
        let from = source_time / self.formant_ratio - (time - at as f64);
        let reach = |length: f64| (length / self.formant_ratio).ceil() as usize;
        self.grains.push(Grain { at, from, before: reach(before), after: reach(after) });
    }

    fn unvoiced_until(&mut self, end: f64) {
        const GOLDEN_RATIO: f64 = 1.618_033_988_749_895;
        let mut time = self.grains.last().map_or(0.0, |last| last.at as f64);
        loop {
            // Evenly spaced grains would give noise a pitch.
            let unevenness = (self.grains.len() as f64 * GOLDEN_RATIO).fract() - 0.5;
            time += (self.unvoiced_hop * (1.0 + 0.8 * unevenness)).max(1.0);
            if time + self.unvoiced_hop / 2.0 >= end {
                return;
            }
            self.push(time, time, [f64::INFINITY; 2]);
        }
    }

    /// Steps through `pulses` by 1 / pitch ratio, and cuts each grain from the nearest pulse.
    fn voiced(&mut self, pulses: &[Pulse], pitch_ratio: impl Fn(f64) -> f64) {
        let last = pulses.len() - 1;
        let mut position = 0.0f64;
        while position <= last as f64 {
            let [left, right] =
                [position.floor(), position.ceil()].map(|at| pulses[at as usize].time);
            let nearest = position.round() as usize;
            let pulse = pulses[nearest];
            let reach = [nearest.wrapping_sub(1), nearest + 1].map(|neighbour| {
                pulses.get(neighbour).map_or(f64::INFINITY, |other| (other.time - pulse.time).abs())
            });
            self.push(left + (right - left) * position.fract(), pulse.time, reach);
            position += pitch_ratio(pulse.pitch).recip();
        }
    }

    fn finish(mut self) -> Vec<Grain> {
        let end = self.frames as f64;
        self.unvoiced_until(end);
        self.push(end, end, [f64::INFINITY; 2]);
        self.grains
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::FrameGrid;
    use crate::testing::{RATE, assert_close, centroid, hiss, level_db, mono, voice, vowel};
    use crate::voice::tracker::{PitchRange, track};

    const NONE: VoiceChange = VoiceChange::NONE;

    fn changed(samples: &[f32], change: VoiceChange) -> Vec<f32> {
        let result = change_voice(mono(samples), change).unwrap().samples;
        assert_eq!(result.len(), samples.len());
        result
    }

    /// The pitch every 0.1 s, except at the two ends.
    fn pitches(samples: &[f32]) -> Vec<f64> {
        let grid = FrameGrid { frames: 100, hop: 160, window_length: 0, first: 0 };
        let all = track(samples, RATE, grid, PitchRange { fmin: 50.0, fmax: 700.0 });
        all.into_iter().step_by(10).skip(1).map(f64::from).collect()
    }

    #[track_caller]
    fn assert_pitch(samples: &[f32], expected: impl Fn(f64) -> f64) {
        for (tenth, found) in (1..).zip(pitches(samples)) {
            let expected = expected(f64::from(tenth) / 10.0);
            assert!((found / expected - 1.0).abs() < 0.015, "{found} for {expected} at {tenth}");
        }
    }

    #[track_caller]
    fn assert_formants(samples: &[f32], ratio: f64) {
        for formant in [700.0 * ratio, 2200.0 * ratio] {
            let found = centroid(samples, formant - 600.0 * ratio, formant + 600.0 * ratio);
            assert!((found / formant - 1.0).abs() < 0.04, "{found} for {formant}");
        }
    }

    #[test]
    fn the_pitch_moves_and_the_formants_and_level_stay() {
        let source = voice(RATE, |_| 131.0, vowel);
        for semitones in [-12.0, -3.0, 0.5, 7.0, 12.0] {
            let result = changed(&source, VoiceChange { semitones, ..NONE });
            assert_pitch(&result, |_| 131.0 * (semitones / 12.0).exp2());
            assert_formants(&result, 1.0);
            assert!((level_db(&result) - level_db(&source)).abs() < 0.01);
        }
    }

    #[test]
    fn the_formants_move_and_the_pitch_stays() {
        let glide = |time: f64| 110.0 + 60.0 * time;
        for formant_ratio in [1.0 / 1.4, 0.9, 1.15, 1.4] {
            let result = changed(&voice(RATE, glide, vowel), VoiceChange { formant_ratio, ..NONE });
            assert_pitch(&result, glide);
            assert_formants(&result, formant_ratio);
        }
    }

    #[test]
    fn the_range_is_scaled_about_the_median_along_with_the_other_changes() {
        let source = voice(RATE, |time| 160.0 * (time - 0.5).exp2(), vowel);
        for pitch_range in [0.0, 0.67, 1.5] {
            let change = VoiceChange { semitones: 12.0, pitch_range, formant_ratio: 1.2 };
            let result = changed(&source, change);
            assert_pitch(&result, |time| 320.0 * (pitch_range * (time - 0.5)).exp2());
        }
    }

    /// If the range were scaled in hertz, this voice would end at -30 Hz.
    #[test]
    fn a_voice_that_falls_far_below_its_median_keeps_a_pitch() {
        let falling =
            |time: f64| 300.0 * (80.0 / 300.0f64).powf((time / 0.25 - 2.4).clamp(0.0, 1.0));
        let change = VoiceChange { semitones: 12.0, pitch_range: 1.5, ..NONE };
        let found = pitches(&changed(&voice(RATE, falling, vowel), change));
        assert!((found[2] - 600.0).abs() < 6.0 && (found[8] - 82.6).abs() < 2.0, "{found:?}");
    }

    #[test]
    fn no_change_gives_the_audio_back() {
        let source =
            [hiss(3000), voice(RATE, |time| 140.0 + 50.0 * time, vowel), hiss(999)].concat();
        assert_close(&changed(&source, NONE), &source, 1e-3);
    }

    #[test]
    fn noise_gains_no_pitch_and_keeps_its_time() {
        let source = [vec![0.0; 4000], hiss(12_000)].concat();
        assert_close(&changed(&source, VoiceChange { semitones: 5.0, ..NONE }), &source, 1e-5);
        for formant_ratio in [0.7, 1.4] {
            let result = changed(&source, VoiceChange { formant_ratio, ..NONE });
            assert_eq!(pitches(&result), [0.0; 9]);
            let onset = result.iter().position(|sample| sample.abs() > 0.1).unwrap();
            assert!(onset.abs_diff(4000) < 160, "{onset}");
        }
    }

    #[test]
    fn channels_are_changed_alike() {
        let left = voice(RATE, |_| 180.0, vowel);
        let samples: Vec<f32> = left.iter().flat_map(|&x| [x, x / 2.0]).collect();
        let change = VoiceChange { semitones: 3.0, formant_ratio: 0.9, ..NONE };
        let stereo = change_voice(Signal { samples: &samples, channels: 2, rate: RATE }, change);
        let (left, right): (Vec<f32>, Vec<f32>) =
            stereo.unwrap().samples.chunks(2).map(|frame| (frame[0], 2.0 * frame[1])).unzip();
        assert_close(&left, &right, 1e-5);
        assert_pitch(&left, |_| 214.1);
    }
}
