//! A waveform or features with its values in memory.

use wavefeed_dsp::Signal;
use wavefeed_tensor::{Format, Packs, Tensor};

use crate::error::Result;

/// A waveform or features, decoded to `f32`.
#[derive(Clone, Debug)]
pub struct LoadedTensor {
    /// Its shape and time base, and how it was encoded.
    pub format: Format,
    /// `[frames, bins, channels]` in row-major order.
    pub values: Vec<f32>,
}

impl LoadedTensor {
    /// Reads a tensor that is in memory or in one of these packs.
    pub fn read(tensor: &Tensor<'_>, packs: &Packs) -> Result<Self> {
        let mut values = vec![0.0; tensor.format().values()];
        tensor.read_into(packs, &mut values, &mut Vec::new())?;
        Ok(Self { format: *tensor.format(), values })
    }

    /// The values of a waveform, as kernels take them.
    pub fn signal(&self) -> Signal<'_> {
        Signal { samples: &self.values, channels: self.format.channels, rate: self.format.rate }
    }
}
