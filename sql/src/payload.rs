//! A waveform or features with its values at hand.

use std::io::{self, Seek, Write};

use hound::{SampleFormat, WavSpec, WavWriter};
use wavefeed_udfs::{Format, Packs, Tensor};

use crate::error::Result;

/// What a WAV file's sizes can count, less its header.
const MAX_WAV_BYTES: usize = u32::MAX as usize - 100;

/// A waveform or features, read from wherever it lay.
#[derive(Clone, Debug)]
pub struct Payload {
    /// Its shape and time base, and how it was encoded.
    pub format: Format,
    /// `[frames, bins, channels]` in row-major order.
    pub values: Vec<f32>,
}

impl Payload {
    pub(crate) fn read(tensor: &Tensor<'_>, packs: &Packs) -> Result<Self> {
        let mut values = vec![0.0; tensor.format().values()];
        tensor.read_into(packs, &mut values, &mut Vec::new())?;
        Ok(Self { format: *tensor.format(), values })
    }

    /// Writes a waveform as a WAV file: in 16 bits, cut off at full scale, or in exact floats.
    pub fn write_wav(&self, sixteen_bits: bool, out: impl Write + Seek) -> io::Result<()> {
        let (bits_per_sample, sample_format) =
            if sixteen_bits { (16, SampleFormat::Int) } else { (32, SampleFormat::Float) };
        if self.values.len() * usize::from(bits_per_sample / 8) > MAX_WAV_BYTES {
            return Err(io::Error::other("a WAV file holds at most 4 GiB; crop the waveform"));
        }
        let (channels, sample_rate) = (self.format.channels as u16, self.format.rate);
        let write = || {
            let spec = WavSpec { channels, sample_rate, bits_per_sample, sample_format };
            let mut wav = WavWriter::new(out, spec)?;
            self.values.iter().try_for_each(|&sample| match sixteen_bits {
                true => wav.write_sample((sample * 32768.0).round() as i16),
                false => wav.write_sample(sample),
            })?;
            wav.finalize()
        };
        write().map_err(io::Error::other)
    }
}
