//! The autocorrelation pitch tracker of Boersma (1993), with the constants that Praat uses.
//!
//! Each frame has a few pitch candidates, one of which is "unvoiced". The pitch track is the path
//! through the candidates with the highest total strength minus transition costs.

use std::array;
use std::f32::consts::PI;
use std::sync::LazyLock;

use multiversion::multiversion;

use super::autocorrelation::Autocorrelation;
use crate::FrameGrid;
use crate::stats::{max_deviation, mean};

/// The fraction of the clip's peak below which a frame is silent.
const SILENCE_THRESHOLD: f32 = 0.03;
/// The correlation above which a frame is voiced.
const VOICING_THRESHOLD: f32 = 0.45;
/// Favours the higher of two pitches, since a signal with period T also has period 2T.
const OCTAVE_COST: f32 = 0.01;
/// The transition costs between frames that are 10 ms apart.
const OCTAVE_JUMP_COST: f32 = 0.35;
const VOICING_CHANGE_COST: f32 = 0.14;

/// The most voiced candidates in a frame.
const CANDIDATES: usize = 8;
/// A peak is interpolated from this many lags on each side, at `PHASES` points a lag.
const HALF_WIDTH: usize = 8;
const PHASES: usize = 16;

/// The range of pitches to search, in hertz.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PitchRange {
    /// At least 20. A frame is three periods of this frequency long.
    pub fmin: f64,
    /// Above `fmin`.
    pub fmax: f64,
}

impl PitchRange {
    /// Praat's default, which suits adult speech.
    pub const SPEECH: Self = Self { fmin: 75.0, fmax: 600.0 };
}

/// The pitch of mono `samples` in hertz at the centre of each frame, and 0 where there is none.
pub(super) fn track(samples: &[f32], rate: u32, grid: FrameGrid, range: PitchRange) -> Vec<f32> {
    let mut analyser = Analyser::new(samples, rate, range);
    let mut paths = Paths::new(0.01 * rate as f32 / grid.hop as f32);
    let mut candidates = Vec::new();
    for centre in (0..grid.frames).map(|frame| grid.center(frame).max(0) as usize) {
        candidates.clear();
        analyser.find_candidates(centre, paths.unbeatable(), &mut candidates);
        paths.extend(&candidates);
    }
    paths.strongest()
}

#[derive(Clone, Copy)]
struct Candidate {
    /// The base-2 logarithm of the pitch, if it is voiced.
    octave: Option<f32>,
    strength: f32,
}

struct Analyser<'a> {
    samples: &'a [f32],
    rate: f32,
    range: PitchRange,
    /// The largest distance of a sample from the mean.
    peak: f32,
    longest_period: usize,
    window: Vec<f32>,
    /// Undoes the window's own autocorrelation.
    correction: Vec<f32>,
    autocorrelation: Autocorrelation,
    frame: Vec<f32>,
    /// The frame's normalised autocorrelation, from lag `-REACH`.
    curve: Vec<f32>,
}

impl<'a> Analyser<'a> {
    fn new(samples: &'a [f32], rate: u32, range: PitchRange) -> Self {
        let longest_period = (f64::from(rate) / range.fmin).ceil() as usize;
        let len = (3 * longest_period).max(8 * HALF_WIDTH);
        let window: Vec<f32> =
            (1..=len).map(|at| (PI * at as f32 / (len + 1) as f32).sin().powi(2)).collect();
        let mut autocorrelation = Autocorrelation::new(len, longest_period + HALF_WIDTH + 1);
        let own = autocorrelation.of(&window);
        let correction = own.iter().map(|lag| own[0] / lag).collect();
        Self {
            samples,
            rate: rate as f32,
            range,
            peak: max_deviation(samples, mean(samples)),
            longest_period,
            window,
            correction,
            autocorrelation,
            frame: Vec::new(),
            curve: Vec::new(),
        }
    }

    /// Adds the "unvoiced" candidate, and the best pitches unless "unvoiced" reaches `unbeatable`.
    fn find_candidates(&mut self, centre: usize, unbeatable: f32, found: &mut Vec<Candidate>) {
        let intensity = self.load_frame(centre);
        let quietness = 2.0 - intensity * (1.0 + VOICING_THRESHOLD) / SILENCE_THRESHOLD;
        let strength = VOICING_THRESHOLD + quietness.max(0.0);
        if intensity > 0.0 && strength < unbeatable {
            self.correlate();
            self.find_peaks(found);
            found.sort_by(|a, b| b.strength.total_cmp(&a.strength));
            found.truncate(CANDIDATES);
        }
        found.push(Candidate { octave: None, strength });
    }

    /// Windows the frame, which is shifted inwards at the ends of the clip. Returns the frame's
    /// peak as a fraction of the clip's peak.
    fn load_frame(&mut self, centre: usize) -> f32 {
        if !self.peak.is_normal() {
            return 0.0;
        }
        let len = self.window.len().min(self.samples.len());
        let start = centre.saturating_sub(len / 2).min(self.samples.len() - len);
        let samples = &self.samples[start..start + len];
        let window = &self.window[(self.window.len() - len) / 2..];
        let (offset, scale) = (mean(&samples[len / 6..len - len / 6]), self.peak.recip());
        self.frame.clear();
        self.frame.extend(samples.iter().zip(window).map(|(x, w)| (x - offset) * scale * w));
        max_deviation(&self.frame[len / 3..len - len / 3], 0.0)
    }

    fn correlate(&mut self) {
        let lags = self.autocorrelation.of(&self.frame);
        let scale = lags[0].recip();
        let curve = lags.iter().zip(&self.correction).map(|(lag, by)| lag * scale * by);
        self.curve.clear();
        self.curve.extend(curve.clone().take(HALF_WIDTH + 1).skip(1).rev());
        self.curve.extend(curve);
    }

    fn find_peaks(&self, found: &mut Vec<Candidate>) {
        let (fmin, fmax) = (self.range.fmin as f32, self.range.fmax as f32);
        for lag in ((self.rate / fmax) as usize).max(2)..self.longest_period + 1 {
            let around = &self.curve[lag..lag + 2 * HALF_WIDTH + 1];
            let (before, here, after) =
                (around[HALF_WIDTH - 1], around[HALF_WIDTH], around[HALF_WIDTH + 1]);
            if !((here > VOICING_THRESHOLD / 2.0) & (here > before) & (here >= after)) {
                continue;
            }
            let (offset, height) = interpolate_peak(around);
            let pitch = self.rate / (lag as f32 + offset);
            if (fmin..=fmax).contains(&pitch) {
                // The window correction can push a peak above 1, which does not make it stronger.
                let strength = height.min(height.recip()) - OCTAVE_COST * (fmax / pitch).log2();
                found.push(Candidate { octave: Some(pitch.log2()), strength });
            }
        }
    }
}

/// The offset from the middle of `around` to its highest point within half a lag, and that height.
///
/// A parabola would underrate the sharp peaks of a bright voice, and so cause octave errors.
#[multiversion(targets("x86_64+avx2"))]
fn interpolate_peak(around: &[f32]) -> (f32, f32) {
    let mut heights = [0.0; PHASES];
    for (value, weights) in around.iter().zip(SINC.iter()) {
        heights = array::from_fn(|phase| heights[phase] + value * weights[phase]);
    }
    let best = (1..PHASES).fold(0, |best, at| if heights[at] > heights[best] { at } else { best });
    (phase_offset(best), heights[best])
}

fn phase_offset(phase: usize) -> f32 {
    phase as f32 / PHASES as f32 - 0.5
}

/// A Hann-windowed sinc, by lag and phase. Each phase sums to 1, or a flat peak would be shifted.
static SINC: LazyLock<[[f32; PHASES]; 2 * HALF_WIDTH + 1]> = LazyLock::new(|| {
    let weight = |lag: usize, phase: usize| {
        let x = PI * (lag as f32 - HALF_WIDTH as f32 - phase_offset(phase));
        if x == 0.0 { 1.0 } else { x.sin() / x * (x / (2 * HALF_WIDTH + 1) as f32).cos().powi(2) }
    };
    let sum = |phase| (0..=2 * HALF_WIDTH).map(|lag| weight(lag, phase)).sum::<f32>();
    array::from_fn(|lag| array::from_fn(|phase| weight(lag, phase) / sum(phase)))
});

/// The best path to each candidate so far: the Viterbi algorithm.
struct Paths {
    cost_scale: f32,
    /// Every candidate's octave, and the index of its predecessor on its best path.
    steps: Vec<(Option<f32>, Option<usize>)>,
    /// The strengths of the paths that end in the latest frame, relative to the strongest one.
    strengths: Vec<f32>,
}

impl Paths {
    fn new(cost_scale: f32) -> Self {
        Self { cost_scale, steps: Vec::new(), strengths: Vec::new() }
    }

    /// The strength at which "unvoiced" wins a frame whatever its neighbours are.
    fn unbeatable(&self) -> f32 {
        1.0 + 2.0 * VOICING_CHANGE_COST * self.cost_scale
    }

    fn cost(&self, from: Option<f32>, to: Option<f32>) -> f32 {
        let cost = match (from, to) {
            (None, None) => 0.0,
            (Some(from), Some(to)) => OCTAVE_JUMP_COST * (to - from).abs(),
            _ => VOICING_CHANGE_COST,
        };
        cost * self.cost_scale
    }

    /// The last step and the strength of the path that is strongest after subtracting `cost`.
    fn best_end(&self, cost: impl Fn(Option<f32>) -> f32) -> Option<(usize, f32)> {
        let ends = (self.steps.len() - self.strengths.len()..).zip(&self.strengths);
        ends.map(|(step, strength)| (step, strength - cost(self.steps[step].0)))
            .max_by(|a, b| a.1.total_cmp(&b.1))
    }

    fn extend(&mut self, candidates: &[Candidate]) {
        let ends: [_; CANDIDATES + 1] = array::from_fn(|index| {
            let to = candidates.get(index)?.octave;
            self.best_end(|from| self.cost(from, to))
        });
        self.strengths.clear();
        for (candidate, end) in candidates.iter().zip(ends) {
            self.steps.push((candidate.octave, end.map(|(step, _)| step)));
            self.strengths.push(candidate.strength + end.map_or(0.0, |(_, strength)| strength));
        }
        let best = self.strengths.iter().copied().fold(f32::MIN, f32::max);
        self.strengths.iter_mut().for_each(|strength| *strength -= best);
    }

    fn strongest(&self) -> Vec<f32> {
        let last = self.best_end(|_| 0.0).map(|(step, _)| step);
        let backwards = std::iter::successors(last, |&step| self.steps[step].1);
        let mut pitches: Vec<f32> =
            backwards.map(|step| self.steps[step].0.map_or(0.0, f32::exp2)).collect();
        pitches.reverse();
        pitches
    }
}
