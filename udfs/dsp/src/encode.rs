//! Writes waveforms as audio files.

mod flac;
mod flac_stream;
mod ogg_opus;
pub(crate) mod opus;

use std::io::{self, Seek, Write};

use hound::{SampleFormat, WavSpec, WavWriter};

pub use self::flac::{BitDepth, encode_flac, fits_flac};
pub use self::flac_stream::FlacEncoder;
pub use self::ogg_opus::encode_ogg_opus;
pub use self::opus::OpusEncoder;
use crate::Signal;

/// What a WAV file's sizes can count, less its header.
const MAX_WAV_BYTES: usize = u32::MAX as usize - 100;

/// Writes a waveform as a WAV file: in 16 bits, cut off at full scale, or in exact floats.
pub fn write_wav(wave: Signal<'_>, sixteen_bits: bool, out: impl Write + Seek) -> io::Result<()> {
    let (bits_per_sample, sample_format) =
        if sixteen_bits { (16, SampleFormat::Int) } else { (32, SampleFormat::Float) };
    if wave.samples.len() * usize::from(bits_per_sample / 8) > MAX_WAV_BYTES {
        return Err(io::Error::other("a WAV file holds at most 4 GiB; crop the waveform"));
    }
    let (channels, sample_rate) = (wave.channels as u16, wave.rate);
    let write = || {
        let spec = WavSpec { channels, sample_rate, bits_per_sample, sample_format };
        let mut wav = WavWriter::new(out, spec)?;
        wave.samples.iter().try_for_each(|&sample| match sixteen_bits {
            true => wav.write_sample((sample * 32768.0).round() as i16),
            false => wav.write_sample(sample),
        })?;
        wav.finalize()
    };
    write().map_err(io::Error::other)
}
