//! The positions of frames in a signal, and the padding beyond the signal's ends.

use crate::Signal;
use crate::channels::read_channel;

/// Where the frames of a clip lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameGrid {
    /// At least one.
    pub frames: usize,
    /// Samples from one frame to the next.
    pub hop: usize,
    /// The samples that a frame covers.
    pub window_length: usize,
    /// The index of the first frame's first sample, which is negative if the clip is padded.
    pub first: i64,
}

impl FrameGrid {
    /// The first sample of a frame.
    pub fn start(&self, frame: usize) -> i64 {
        self.first + (frame * self.hop) as i64
    }

    /// The sample in the middle of a frame.
    pub fn center(&self, frame: usize) -> i64 {
        self.start(frame) + (self.window_length / 2) as i64
    }
}

/// A rule for laying frames over a clip.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Framing {
    /// Frame `t` is centred on sample `t * hop`.
    Centered(Edge),
    /// Like `Centered`, without the last frame.
    CenteredWithoutLast(Edge),
    /// Only frames whose `n_fft` samples lie in the clip, each with its window in the middle.
    WholeTransforms,
    /// Like `WholeTransforms`, after reflecting `(n_fft - hop) / 2` samples at each end.
    WholeHops,
    /// Only frames whose window lies in the clip.
    WholeWindows,
    /// A frame centred on each stretch of `hop` samples that is at least half in the clip.
    NearestHops,
    /// Frames from the first sample on, until a frame covers the last sample.
    Covering,
}

/// The padding beyond the ends of the samples `a b c`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Edge {
    /// `0 0 | a b c | 0 0`
    Zeros,
    /// `c b | a b c | b a`
    Reflect,
    /// `b a | a b c | c b`
    Mirror,
}

impl Framing {
    pub(super) fn grid(self, len: usize, n_fft: usize, window: usize, hop: usize) -> FrameGrid {
        let (n, fft, span, step) = (len as i64, n_fft as i64, window as i64, hop as i64);
        let padded = |pad: i64| (1 + (n + 2 * pad - fft) / step, (fft - span) / 2 - pad);
        let (frames, first) = match self {
            Self::Centered(_) => padded(fft / 2),
            Self::CenteredWithoutLast(_) => (padded(fft / 2).0 - 1, padded(fft / 2).1),
            Self::WholeTransforms => padded(0),
            Self::WholeHops => padded((fft - step) / 2),
            Self::WholeWindows => (1 + (n - span) / step, 0),
            Self::NearestHops => ((n + step / 2) / step, -(span - step).div_euclid(2)),
            Self::Covering => (1 + (n - span + step - 1) / step, 0),
        };
        FrameGrid { frames: frames.max(1) as usize, hop, window_length: window, first }
    }

    pub(super) fn edge(self) -> Edge {
        match self {
            Self::Centered(edge) | Self::CenteredWithoutLast(edge) => edge,
            Self::WholeHops => Edge::Reflect,
            Self::NearestHops => Edge::Mirror,
            Self::WholeTransforms | Self::WholeWindows | Self::Covering => Edge::Zeros,
        }
    }
}

impl Edge {
    /// The index of the sample that pads position `at`. A short clip is reflected repeatedly.
    fn source(self, at: i64, len: i64) -> Option<usize> {
        let (period, turn) = match self {
            Self::Zeros => return None,
            _ if len == 0 => return None,
            Self::Reflect => ((2 * len - 2).max(1), 2 * len - 2),
            Self::Mirror => (2 * len, 2 * len - 1),
        };
        // Division is slow, and one reflection is nearly always enough.
        let at = match at {
            _ if (0..period).contains(&at) => at,
            _ if (-period..0).contains(&at) => at + period,
            _ => at.rem_euclid(period),
        };
        Some(if at < len { at } else { turn - at } as usize)
    }
}

/// Reads ranges of one channel as if the clip had been pre-emphasised and padded.
pub(super) struct Reader<'a> {
    signal: Signal<'a>,
    edge: Edge,
    preemphasis: Option<f32>,
    buffer: Vec<f32>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(signal: Signal<'a>, edge: Edge, preemphasis: Option<f32>) -> Self {
        Self { signal, edge, preemphasis, buffer: Vec::new() }
    }

    pub(super) fn read(&mut self, channel: usize, start: i64, len: usize) -> &[f32] {
        let Self { signal, edge, preemphasis, ref mut buffer } = *self;
        if signal.channels == 1
            && preemphasis.is_none()
            && let Ok(start) = usize::try_from(start)
            && let Some(samples) = signal.samples.get(start..start + len)
        {
            return samples;
        }

        let raw = |at: usize| signal.samples[at * signal.channels + channel];
        let before = |at: usize| at.checked_sub(1).map_or(0.0, raw);
        buffer.resize(len, 0.0);
        let inside = read_channel(signal, channel, start, buffer);
        if let Some(coefficient) = preemphasis
            && !inside.is_empty()
        {
            let mut previous = before(start.max(0) as usize);
            for sample in &mut buffer[inside.clone()] {
                (*sample, previous) = (*sample - coefficient * previous, *sample);
            }
        }
        for i in (0..inside.start).chain(inside.end..len) {
            if let Some(at) = edge.source(start + i as i64, signal.frames() as i64) {
                buffer[i] =
                    raw(at) - preemphasis.map_or(0.0, |coefficient| coefficient * before(at));
            }
        }
        buffer
    }
}
