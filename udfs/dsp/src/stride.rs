//! How a kernel's output lines up with its input, so that it can run on part of a long signal.

use std::ops::Range;

/// Every `input` steps of time give `output` steps, which depend on `margin` such periods on either
/// side and on nothing else. A part that starts with a period gives the bits that the whole would.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stride {
    /// Steps of the input in a period.
    pub input: usize,
    /// Steps of the output in a period.
    pub output: usize,
    /// Periods that count on either side.
    pub margin: usize,
}

impl Stride {
    /// Each step follows from that step alone.
    pub const STEPWISE: Self = Self { input: 1, output: 1, margin: 0 };

    /// The part of the input that these steps of the output need. It may pass the end.
    pub fn input_for(self, wanted: &Range<usize>) -> Range<usize> {
        let first = (wanted.start / self.output).saturating_sub(self.margin);
        let end = wanted.end.div_ceil(self.output).saturating_add(self.margin);
        first * self.input..end.saturating_mul(self.input)
    }

    /// Where the output of a part begins, if [`Self::input_for`] gave the part.
    pub fn first_output(self, part: &Range<usize>) -> usize {
        part.start / self.input * self.output
    }
}
