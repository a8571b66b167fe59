//! Pitch marks: one pulse for each period of a voice.

use std::ops::Range;

use super::tracker::{PitchRange, track};
use crate::grains::best_match;
use crate::stats::loudest;
use crate::{FrameGrid, seconds_to_samples};

/// The time between pitch estimates, which only guide the search for the next pulse.
const HOP_SECONDS: f64 = 0.016;

/// One period of a voice.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pulse {
    /// In samples.
    pub(super) time: f64,
    /// The tracker's pitch at this time, which is smoother than the spacing of the pulses.
    pub(super) pitch: f64,
}

/// The voiced parts of a clip.
pub(super) struct Voicing {
    /// Unbroken runs of at least two pulses, in order.
    pub(super) runs: Vec<Vec<Pulse>>,
    /// In hertz, and 0 when nothing is voiced.
    pub(super) median_pitch: f64,
}

impl Voicing {
    pub(super) fn of(samples: &[f32], rate: u32) -> Self {
        let hop = (seconds_to_samples(HOP_SECONDS, f64::from(rate)) as usize).max(1);
        let grid =
            FrameGrid { frames: samples.len().div_ceil(hop), hop, window_length: hop, first: 0 };
        let mut pitches = track(samples, rate, grid, PitchRange::SPEECH);

        let (mut runs, mut start) = (Vec::new(), 0);
        for pitches in pitches.chunk_by(|a, b| (*a > 0.0) == (*b > 0.0)) {
            let span = start..(start + pitches.len() * hop).min(samples.len());
            start = span.end;
            if pitches[0] > 0.0 {
                runs.push(Run { samples, rate, span, pitches, hop }.pulses());
            }
        }
        runs.retain(|pulses| pulses.len() >= 2);

        pitches.retain(|&pitch| pitch > 0.0);
        pitches.sort_by(f32::total_cmp);
        let median_pitch = pitches.get(pitches.len() / 2).map_or(0.0, |&pitch| f64::from(pitch));
        Self { runs, median_pitch }
    }
}

/// A voiced `span` of `samples`, with one pitch for every `hop` samples.
struct Run<'a> {
    samples: &'a [f32],
    rate: u32,
    span: Range<usize>,
    pitches: &'a [f32],
    hop: usize,
}

impl Run<'_> {
    /// Searches in both directions from the loudest sample, where the pulse is clearest.
    fn pulses(&self) -> Vec<Pulse> {
        let loudest = self.span.start + loudest(&self.samples[self.span.clone()]);
        let first = self.pulse_at(loudest as f64);
        let walk = |direction| {
            std::iter::successors(Some(first), move |&pulse| self.next(pulse, direction))
        };
        let mut pulses: Vec<Pulse> = walk(-1.0).collect();
        pulses.reverse();
        pulses.extend(walk(1.0).skip(1));
        pulses
    }

    fn pulse_at(&self, time: f64) -> Pulse {
        let last = self.pitches.len() - 1;
        let position = ((time - self.span.start as f64) / self.hop as f64 - 0.5).max(0.0);
        let [before, after] = [0, 1].map(|step| self.pitches[(position as usize + step).min(last)]);
        Pulse { time, pitch: f64::from(before) + f64::from(after - before) * position.fract() }
    }

    /// The position, about a period later or earlier, that best matches the waveform at `pulse`.
    fn next(&self, pulse: Pulse, direction: f64) -> Option<Pulse> {
        let period = f64::from(self.rate) / pulse.pitch;
        let (len, slack) = ((period as usize).next_multiple_of(16), (period / 5.0) as usize);
        let start = pulse.time as isize - (len / 2) as isize;
        let earliest = (direction * period).round() as isize - slack as isize;
        let slice =
            |start: isize, len| self.samples.get(usize::try_from(start).ok()?..)?.get(..len);
        let step = match (slice(start, len), slice(start + earliest, len + 2 * slack)) {
            (Some(pattern), Some(region)) => {
                earliest as f64 + best_match(pattern, region, self.rate)
            }
            _ => direction * period,
        };
        let time = pulse.time + step;
        (self.span.start as f64..self.span.end as f64).contains(&time).then(|| self.pulse_at(time))
    }
}
