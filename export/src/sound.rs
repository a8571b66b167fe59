//! Encodes a waveform as a file, without clipping it.

use std::io::{self, Cursor};

use wavefeed_dsp::{
    BitDepth, OpusEncoder, Signal, encode_flac, encode_ogg_opus, fits_flac, resample, write_wav,
};

use crate::Codec;

/// An encoded waveform.
#[derive(Debug)]
pub(crate) struct Sound {
    pub(crate) bytes: Vec<u8>,
    /// WAV, if the codec that was asked for would clip the waveform or cannot hold it.
    pub(crate) codec: Codec,
    pub(crate) is_rounded: bool,
    pub(crate) frames: usize,
    pub(crate) channels: usize,
    pub(crate) rate: u32,
}

impl Sound {
    pub(crate) fn encode(wave: Signal<'_>, codec: Codec) -> io::Result<Self> {
        let exact = BitDepth::exact_for(wave.samples);
        let is_in_range = || wave.samples.iter().all(|sample| sample.abs() <= 1.0);
        let of = |wave: Signal<'_>, codec, bytes| Self {
            bytes,
            codec,
            is_rounded: codec == Codec::Flac && exact.is_none(),
            frames: wave.frames(),
            channels: wave.channels,
            rate: wave.rate,
        };
        Ok(match codec {
            Codec::Flac if fits_flac(wave) && is_in_range() => {
                of(wave, codec, encode_flac(wave, exact.unwrap_or(BitDepth::TwentyFour))?)
            }
            Codec::Opus if wave.channels <= 2 && is_in_range() => {
                let rate = OpusEncoder::rate_for(wave.rate);
                let resampled = (rate != wave.rate).then(|| resample(wave, rate));
                let resampled = resampled.transpose().map_err(io::Error::other)?;
                let wave = resampled.as_ref().map_or(wave, |wave| wave.signal());
                let kbps = if rate > 24_000 { 64.0 } else { 32.0 } * wave.channels as f64;
                of(wave, codec, encode_ogg_opus(wave, kbps)?)
            }
            _ => {
                let mut file = Cursor::new(Vec::new());
                write_wav(wave, exact == Some(BitDepth::Sixteen), &mut file)?;
                of(wave, Codec::Wav, file.into_inner())
            }
        })
    }

    /// The duration. NeMo truncates it to samples, so it is never a hair too short.
    pub(crate) fn seconds(&self) -> f64 {
        let (frames, rate) = (self.frames as f64, f64::from(self.rate));
        let seconds = frames / rate;
        if seconds * rate < frames { seconds.next_up() } else { seconds }
    }
}
