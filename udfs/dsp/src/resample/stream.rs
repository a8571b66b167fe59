//! Resamples a signal that arrives in parts.

use super::{ratio, resample, resample_stride};
use crate::{KernelError, Signal, Stride};

/// Input frames that are resampled at once.
const BLOCK: usize = 1 << 19;

/// The least margin, in samples of the lower rate. It is several times the filter's length.
const MARGIN: usize = 4096;

/// Gives what [`resample`] gives for the whole signal, however that is divided. Where
/// [`resample_stride`] has no answer, a signal of over half a million samples differs by rounding.
#[derive(Debug)]
pub struct Resampler {
    rates: [u32; 2],
    channels: usize,
    stride: Stride,
    /// The input from the start of the next block's margin.
    held: Vec<f32>,
    /// The periods of that margin, which the first block lacks.
    lead: usize,
}

impl Resampler {
    /// A resampler of interleaved samples from one rate to another.
    pub fn new(from: u32, to: u32, channels: usize) -> Result<Self, KernelError> {
        let (up, down) = ratio(from, to)?;
        let times = MARGIN.div_ceil(up.min(down));
        let stride = Stride { input: down * times, output: up * times, margin: 1 };
        let stride = resample_stride(from, to).unwrap_or(stride);
        Ok(Self { rates: [from, to], channels, stride, held: Vec::new(), lead: 0 })
    }

    /// Takes the next samples, and returns the output that they complete. The last part completes
    /// all of it.
    pub fn push(&mut self, samples: &[f32], is_last: bool) -> Result<Vec<f32>, KernelError> {
        let Self { rates: [from, to], channels, stride, .. } = *self;
        let (input, output) = (stride.input * channels, stride.output * channels);
        let block = BLOCK.div_ceil(stride.input);
        let convert = |samples: &[f32]| resample(Signal { samples, channels, rate: from }, to);
        self.held.extend_from_slice(samples);
        let mut done = Vec::new();
        while let Some(part) = self.held.get(..(self.lead + block + stride.margin) * input) {
            done.extend_from_slice(&convert(part)?.samples[self.lead * output..][..block * output]);
            self.held.drain(..(self.lead + block - stride.margin) * input);
            self.lead = stride.margin;
        }
        if is_last && !self.held.is_empty() {
            let rest = convert(&std::mem::take(&mut self.held))?;
            done.extend_from_slice(&rest.samples[self.lead * output..]);
        }
        Ok(done)
    }
}
