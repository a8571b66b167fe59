//! Converts a waveform to a front end's rate and channels, and cuts it into overlapping pieces.

use wavefeed_dsp::{Resampler, Signal, Waveform};

use super::front_end::{Channels, reject};
use super::{FrontEnd, Outcome, Wave};

/// Part of a waveform, at the front end's rate. Only a waveform's sole piece can be short.
pub(super) struct Piece {
    pub(super) start: usize,
    pub(super) audio: Waveform,
}

impl FrontEnd {
    /// Passes on the pieces that start every `hop` samples, at most `batch` at a time. The last
    /// piece ends where the waveform does. Returns the waveform's frames at its own rate.
    pub(super) fn for_each_batch(
        &self,
        wave: Wave,
        hop: usize,
        batch: usize,
        mut visit: impl FnMut(&[Piece]) -> Outcome<()>,
    ) -> Outcome<usize> {
        let channels = if let Channels::Groups(_) = self.channels { wave.channels } else { 1 };
        let rates = [&[wave.rate], &self.earlier_rates[..], &[self.rate]].concat();
        let changes = rates.windows(2).filter(|pair| pair[0] != pair[1]);
        let resamplers = changes.map(|pair| Resampler::new(pair[0], pair[1], channels));
        let mut resamplers = resamplers.collect::<Result<Vec<_>, _>>().map_err(reject)?;

        // `held` starts at frame `first`, which is where the latest piece starts.
        let (mut held, mut first, mut next, mut pieces) = (Vec::new(), 0, 0, Vec::new());
        let mut push = |mut samples: Vec<f32>, is_last: bool| {
            for resampler in &mut resamplers {
                samples = resampler.push(&samples, is_last).map_err(reject)?;
            }
            held.extend(samples);
            let (offset, end) = (first, first + held.len() / channels);
            let mut starts = Vec::from_iter(
                (next..).step_by(hop.max(1)).take_while(|start| start + self.samples <= end),
            );
            let latest = starts.last().copied().or((next > 0).then_some(first));
            if is_last && latest.is_none_or(|start| start + self.samples < end) {
                starts.push(end.saturating_sub(self.samples));
            }
            for start in starts {
                let frames = [start, end.min(start + self.samples)].map(|at| at - offset);
                let samples = held[frames[0] * channels..frames[1] * channels].to_vec();
                pieces
                    .push(Piece { start, audio: Waveform { samples, channels, rate: self.rate } });
                (first, next) = (start, start + hop.max(1));
                if pieces.len() == batch {
                    visit(&std::mem::take(&mut pieces))?;
                }
            }
            held.drain(..(first - offset) * channels);
            if is_last && !pieces.is_empty() { visit(&pieces) } else { Ok(()) }
        };
        let frames = wave.for_each(|part| push(self.heard(part)?, false))?;
        push(Vec::new(), true).map(|()| frames)
    }

    fn heard(&self, part: Signal<'_>) -> Outcome<Vec<f32>> {
        Ok(match self.channels {
            Channels::Mean if part.channels > 1 => wavefeed_dsp::mono(part).samples,
            Channels::One(index) if part.channels > 1 => {
                let one = wavefeed_dsp::channel(part, index);
                one.map_err(|error| reject(format!("channel: {error}")))?.samples
            }
            _ => part.samples.to_vec(),
        })
    }
}
