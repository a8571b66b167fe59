//! Places decoded audio where a container's timestamps say, as a player does.

use std::ops::Range;

use crate::decode::error::{Result, damaged};

/// Timestamps jitter, so the audio moves only once they are off by more than a tenth of a second.
/// ffmpeg's resampler uses the same threshold.
const TOLERANCE_SECONDS: f64 = 0.1;
/// Matroska rounds its timestamps to milliseconds, so a shorter delay at the start is not real.
pub(super) const MIN_LEAD_SECONDS: f64 = 0.002;
/// More silence than this, plus ten times the audio's length, comes from a damaged timestamp.
const MAX_SILENCE_SECONDS: u64 = 3600;

/// Decoded frames that are played without a break.
#[derive(Clone)]
struct Run {
    position: u64,
    decoded: Range<u64>,
}

impl Run {
    fn end(&self) -> u64 {
        self.position + (self.decoded.end - self.decoded.start)
    }
}

/// Follows the timestamps while a track's packets are counted.
pub(super) struct TimelineBuilder {
    rate: f64,
    runs: Vec<Run>,
    /// The last run's first position and first decoded frame.
    open: (u64, u64),
    /// The timestamps of the first packet and of the previous one.
    seen: Option<(f64, f64)>,
}

impl TimelineBuilder {
    pub(super) fn new(rate: u32) -> Self {
        Self { rate: rate.into(), runs: Vec::new(), open: (0, 0), seen: None }
    }

    /// Adds the timestamp of a packet that follows `decoded` frames. With `may_drop`, audio that
    /// overlaps earlier audio is dropped.
    pub(super) fn add(&mut self, decoded: u64, seconds: f64, may_drop: bool) {
        let (first, previous) = *self.seen.get_or_insert((seconds, seconds));
        // The packets of a Matroska block may share the block's timestamp.
        if seconds <= previous {
            return;
        }
        self.seen = Some((first, seconds));
        let stated = ((seconds - first) * self.rate).round().min((1u64 << 52) as f64);
        let error = stated - (self.open.0 as f64 + decoded as f64 - self.open.1 as f64);
        if error.abs() > TOLERANCE_SECONDS * self.rate && (may_drop || error > 0.0) {
            let position = self.close_run(decoded).max(stated as u64);
            self.open = (position, decoded + (position - stated as u64));
        }
    }

    /// Ends the last run after `decoded` frames, and returns the position of its end.
    pub(super) fn close_run(&mut self, decoded: u64) -> u64 {
        let (position, start) = self.open;
        let run = Run { position, decoded: start..decoded.max(start) };
        let end = run.end();
        self.runs.push(run);
        end
    }

    /// The timeline that plays the `valid` positions, after `lead_seconds` of silence.
    pub(super) fn finish(self, valid: Range<u64>, lead_seconds: f64) -> Result<Timeline> {
        let lead = if lead_seconds > MIN_LEAD_SECONDS { lead_seconds * self.rate } else { 0.0 };
        let lead = lead.round().min((1u64 << 52) as f64) as u64;
        let is_moved = lead > 0 || self.runs.len() > 1;
        let clip = |run: Run| {
            let (start, end) = (run.position.max(valid.start), run.end().min(valid.end));
            let first = run.decoded.start + (start - run.position);
            (start < end).then(|| Run {
                position: lead + start - valid.start,
                decoded: first..first + (end - start),
            })
        };
        let runs: Vec<_> = self.runs.into_iter().filter_map(clip).collect();
        let frames = runs.last().map_or(0, Run::end);
        let audio: u64 = runs.iter().map(|run| run.end() - run.position).sum();
        let (silence, rate) = (frames - audio, self.rate as u64);
        if silence > MAX_SILENCE_SECONDS * rate + 10 * audio {
            return Err(damaged(format!("its timestamps skip {} s", silence / rate)));
        }
        Ok(Timeline { runs, frames, is_moved })
    }
}

/// Which decoded frame is played at each position. Silence fills the positions between runs.
pub(super) struct Timeline {
    runs: Vec<Run>,
    pub(super) frames: u64,
    /// Whether the timestamps moved any audio.
    pub(super) is_moved: bool,
}

impl Timeline {
    /// The start of `span`: a number of silent frames, and then the decoded frames of one run.
    pub(super) fn next_in(&self, span: &Range<u64>) -> (u64, Range<u64>) {
        let run = self.runs.get(self.runs.partition_point(|run| run.end() <= span.start));
        let Some(run) = run.filter(|run| run.position < span.end) else {
            return (span.end - span.start, 0..0);
        };
        let (start, end) = (run.position.max(span.start), run.end().min(span.end));
        let decoded = |position: u64| run.decoded.start + (position - run.position);
        (start - span.start, decoded(start)..decoded(end))
    }
}
