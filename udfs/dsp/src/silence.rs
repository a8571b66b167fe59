//! Tells sound from silence in a recording that is read in chunks.

use std::ops::Range;

use crate::stats::mean_square;
use crate::{Signal, seconds_to_samples};

const WINDOW_SECONDS: f64 = 0.01;

/// A shorter dip, such as the closure of a stop consonant, is not a pause.
const MIN_PAUSE_WINDOWS: usize = 5;

/// The loud level ignores the loudest 1% of the windows, and at most this many, so that a click
/// does not set it.
const MAX_IGNORED_WINDOWS: usize = 300;

/// The noise floor is the level that this fraction of the windows are below.
const FLOOR_FRACTION: f64 = 0.05;

/// The default threshold is this many dB above the noise floor.
const FLOOR_MARGIN_DB: f64 = 6.0;

/// The default threshold stays within this range of dB below the loud level.
const DEFAULT_TOP_DB: Range<f64> = 20.0..40.0;

/// The power of each 10 ms window of a recording.
#[derive(Debug)]
pub struct Powers {
    window: usize,
    frames: usize,
    powers: Vec<f32>,
}

impl Powers {
    /// No windows yet, of audio at this rate.
    pub fn new(rate: u32) -> Self {
        let window = (seconds_to_samples(WINDOW_SECONDS, rate.into()) as usize).max(1);
        Self { window, frames: 0, powers: Vec::new() }
    }

    /// The frames in a window. Every chunk but the last must be a whole number of windows.
    pub fn window(&self) -> usize {
        self.window
    }

    /// Measures the next chunk.
    pub fn add(&mut self, chunk: Signal<'_>) {
        let windows = chunk.samples.chunks(self.window * chunk.channels);
        self.powers.extend(windows.map(|window| mean_square(window) as f32));
        self.frames += chunk.frames();
    }

    /// The ranges of frames that are less than `top_db` below the loud level. Without `top_db`,
    /// the threshold follows the noise floor.
    pub fn sounding(&self, top_db: Option<f64>) -> Vec<Range<usize>> {
        let threshold = self.threshold(top_db);
        let mut runs: Vec<Range<usize>> = Vec::new();
        // A window that is not a number counts as sound, so that damage is not hidden.
        let is_sound = |power: f32| power.is_nan() || f64::from(power) > threshold;
        for index in (0..self.powers.len()).filter(|&index| is_sound(self.powers[index])) {
            match runs.last_mut() {
                Some(run) if index - run.end < MIN_PAUSE_WINDOWS => run.end = index + 1,
                _ => runs.push(index..index + 1),
            }
        }
        let frame = |index: usize| self.frames.min(index * self.window);
        runs.into_iter().map(|run| frame(run.start)..frame(run.end)).collect()
    }

    fn threshold(&self, top_db: Option<f64>) -> f64 {
        let mut powers = self.powers.clone();
        powers.retain(|power| power.is_finite());
        let count = powers.len();
        if count == 0 {
            return 0.0;
        }
        let mut ranked = |rank| f64::from(*powers.select_nth_unstable_by(rank, f32::total_cmp).1);
        let loud = ranked(count - 1 - (count / 100).min(MAX_IGNORED_WINDOWS));
        let floor = ranked((count as f64 * FLOOR_FRACTION) as usize);
        let factor = |db: f64| 10f64.powf(db / 10.0);
        match top_db {
            Some(top_db) => loud / factor(top_db),
            None => (floor * factor(FLOOR_MARGIN_DB))
                .clamp(loud / factor(DEFAULT_TOP_DB.end), loud / factor(DEFAULT_TOP_DB.start)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Parts of constant magnitude, each with its length in milliseconds, at 1 kHz.
    fn sounding(parts: &[(f32, usize)], top_db: Option<f64>) -> Vec<(usize, usize)> {
        let samples = Vec::from_iter(parts.iter().flat_map(|&(level, count)| vec![level; count]));
        let mut powers = Powers::new(1000);
        for samples in samples.chunks(7 * powers.window()) {
            powers.add(Signal { samples, channels: 1, rate: 1000 });
        }
        powers.sounding(top_db).into_iter().map(|run| (run.start, run.end)).collect()
    }

    #[test]
    fn a_pause_is_at_least_50_ms() {
        let parts = [(0.0, 100), (0.5, 200), (0.0, 40), (0.5, 60), (0.0, 50), (0.5, 13)];
        assert_eq!(sounding(&parts, None), [(100, 400), (450, 463)]);
        assert_eq!(sounding(&[(0.0, 500)], None), []);
        assert_eq!(sounding(&[(0.5, 500)], None), [(0, 500)]);
    }

    #[test]
    fn the_default_threshold_rises_above_noise() {
        let parts = [(0.01, 300), (0.3, 500), (0.01, 300)];
        assert_eq!(sounding(&parts, None), [(300, 800)]);
        assert_eq!(sounding(&parts, Some(40.0)), [(0, 1100)]);
    }

    #[test]
    fn a_click_does_not_silence_quiet_speech() {
        let parts = [(1.0, 10), (0.0, 990), (0.005, 2000)];
        assert_eq!(sounding(&parts, None), [(0, 10), (1000, 3000)]);
    }
}
