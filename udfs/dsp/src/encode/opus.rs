//! Encodes audio as Opus packets, without a container.

use std::fmt;

use opusic_c::{Application, Bitrate, Channels, Encoder, ErrorCode, SampleRate};

use crate::KernelError;
use crate::error::within;

const RATES: [SampleRate; 5] = [
    SampleRate::Hz8000,
    SampleRate::Hz12000,
    SampleRate::Hz16000,
    SampleRate::Hz24000,
    SampleRate::Hz48000,
];

/// Packets of 20 ms are the default of libopus's own tools and of WebRTC.
const PACKETS_PER_SECOND: usize = 50;

/// The size of the buffer that libopus recommends for one packet.
const MAX_PACKET_BYTES: usize = 4000;

/// The encoder of one mono or stereo Opus stream, with a variable bit rate.
pub struct OpusEncoder {
    encoder: Encoder,
    rate: SampleRate,
    lookahead: usize,
}

impl OpusEncoder {
    /// The lowest rate that Opus takes and that is not below `rate`, or else 48,000.
    pub fn rate_for(rate: u32) -> u32 {
        RATES.into_iter().map(|own| own as u32).find(|&own| own >= rate).unwrap_or(48_000)
    }

    /// An encoder for a rate that [`Self::rate_for`] returns. `kbps` covers both channels.
    pub fn new(channels: usize, rate: u32, kbps: f64) -> Result<Self, KernelError> {
        let is_mono = within("channels", channels, 1..=2)? == 1;
        let channels = if is_mono { Channels::Mono } else { Channels::Stereo };
        let bitrate = Bitrate::Value((within("kbps", kbps, 6.0..=510.0)? * 1000.0).round() as u32);
        let rate = sample_rate(rate)?;
        // The mode for calls adds a high-pass filter, which would shift the phase of low voices.
        let mut encoder = Encoder::new(channels, rate, Application::Audio).map_err(failed)?;
        encoder.set_bitrate(bitrate).map_err(failed)?;
        let lookahead = encoder.get_look_ahead().map_err(failed)? as usize;
        Ok(Self { encoder, rate, lookahead })
    }

    /// How many samples of each channel the decoded packets lag behind the input, at the encoder's
    /// rate. Ogg's pre-skip is this lag at 48 kHz.
    pub fn lookahead(&self) -> usize {
        self.lookahead
    }

    /// The samples of each channel in one packet, at the encoder's rate.
    pub fn packet_frames(&self) -> usize {
        self.rate as usize / PACKETS_PER_SECOND
    }

    /// Encodes a whole stream of interleaved samples. Silence is added at the end, so that the
    /// packets cover the lookahead and every sample.
    pub fn packets(
        mut self,
        samples: &[f32],
    ) -> impl Iterator<Item = Result<Vec<u8>, KernelError>> {
        let channels = self.encoder.channels() as usize;
        let mut block = vec![0.0; self.packet_frames() * channels];
        let mut packet = [0; MAX_PACKET_BYTES];
        (0..samples.len() + self.lookahead * channels).step_by(block.len()).map(move |first| {
            let rest = samples.get(first..).unwrap_or_default();
            let present = rest.len().min(block.len());
            block[..present].copy_from_slice(&rest[..present]);
            block[present..].fill(0.0);
            let bytes = self.encoder.encode_float_to_slice(&block, &mut packet).map_err(failed)?;
            Ok(packet[..bytes].to_vec())
        })
    }
}

impl fmt::Debug for OpusEncoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpusEncoder").field("rate", &self.rate).finish_non_exhaustive()
    }
}

pub(crate) fn sample_rate(rate: u32) -> Result<SampleRate, KernelError> {
    RATES.into_iter().find(|&own| own as u32 == rate).ok_or_else(|| KernelError::WrongRate {
        what: "Opus".into(),
        rate,
        wanted: OpusEncoder::rate_for(rate),
    })
}

pub(crate) fn failed(code: ErrorCode) -> KernelError {
    KernelError::Opus(code.message())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{RATE, hiss};

    #[test]
    fn packets_cover_the_lookahead_and_have_the_bit_rate() {
        let samples = hiss(2 * RATE as usize);
        for (channels, kbps, count) in [(1, 16.0, 101), (1, 64.0, 101), (2, 64.0, 51)] {
            let encoder = OpusEncoder::new(channels, RATE, kbps).unwrap();
            // libopus looks 6.5 ms ahead.
            assert_eq!((encoder.lookahead(), encoder.packet_frames()), (104, 320));
            let sizes: Vec<_> = encoder.packets(&samples).map(|it| it.unwrap().len()).collect();
            assert_eq!(sizes.len(), count);
            let found = 8.0 * sizes.iter().sum::<usize>() as f64 / (20.0 * count as f64);
            assert!((0.75..1.25).contains(&(found / kbps)), "{found} kbit/s for {kbps}");
        }
    }

    #[test]
    fn another_rate_is_refused_with_one_that_works() {
        let error = OpusEncoder::new(1, 22_050, 32.0).unwrap_err().to_string();
        assert_eq!(error, "Opus does not take audio at 22050 Hz; add resample(x, 24000)");
    }
}
