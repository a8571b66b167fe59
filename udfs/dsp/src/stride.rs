//! How a kernel's output aligns with its input, so that a long signal can be processed in chunks.

use std::ops::Range;

/// Each period of `input` time steps gives `output` time steps, which depend only on that period
/// and on `margin` periods on either side. A chunk that starts on a period boundary gives the same
/// bits as the whole signal does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stride {
    /// Steps of the input in a period.
    pub input: usize,
    /// Steps of the output in a period.
    pub output: usize,
    /// Periods of context needed on either side.
    pub margin: usize,
}

impl Stride {
    /// Each output step depends only on the input step at the same index.
    pub const STEPWISE: Self = Self { input: 1, output: 1, margin: 0 };

    /// The input range that the `wanted` output steps depend on. The range may run past the end.
    pub fn input_for(self, wanted: &Range<usize>) -> Range<usize> {
        let first = (wanted.start / self.output).saturating_sub(self.margin);
        let end = wanted.end.div_ceil(self.output).saturating_add(self.margin);
        first * self.input..end.saturating_mul(self.input)
    }

    /// The index of the first output step of a chunk whose range came from [`Self::input_for`].
    pub fn first_output(self, part: &Range<usize>) -> usize {
        part.start / self.input * self.output
    }
}
