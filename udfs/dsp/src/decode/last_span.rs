//! Keeps the last decoded span, so that overlapping reads decode each packet once.

use std::ops::Range;

use super::error::Result;
use super::track::Track;

/// Decoded frames from `first` on.
#[derive(Default)]
pub(super) struct LastSpan {
    first: u64,
    samples: Vec<f32>,
}

impl LastSpan {
    /// The frames of `span`. Only the frames that are not yet buffered are decoded.
    pub(super) fn read(&mut self, track: &mut dyn Track, span: Range<u64>) -> Result<&[f32]> {
        let channels = track.spec().channels;
        let samples_in = |frames: Range<u64>| (frames.end - frames.start) as usize * channels;
        // Take the buffer, so that a failed read leaves it empty.
        let mut samples = std::mem::take(&mut self.samples);
        let mut buffered_end = self.first + (samples.len() / channels) as u64;

        if !(self.first..buffered_end).contains(&span.start) {
            samples.clear();
            (self.first, buffered_end) = (span.start, span.start);
        } else if samples_in(self.first..span.start) > samples.len() / 2 {
            // Draining only once half the buffer is consumed moves each sample once on average.
            samples.drain(..samples_in(self.first..span.start));
            self.first = span.start;
        }
        if buffered_end < span.end {
            samples.reserve(samples_in(buffered_end..span.end));
            track.append(buffered_end..span.end, &mut samples)?;
        }
        self.samples = samples;
        Ok(&self.samples[samples_in(self.first..span.start)..][..samples_in(span)])
    }
}
