//! Opus packets, through libopus.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use opusic_c::{Channels, Decoder, ErrorCode, SampleRate};
use symphonia::core::codecs::audio::AudioCodecParameters;

use crate::decode::error::{DecodeError, Result, damaged, unsupported};
use crate::decode::pcm::ensure_finite;
use crate::decode::source::Endian;
use crate::decode::track::Spec;

/// Opus states every length at this rate, whatever rate it is decoded at.
pub(super) const OPUS_CLOCK: u64 = 48_000;
const MAX_PACKET_MILLISECONDS: usize = 120;

pub(super) struct Opus {
    /// Never locked. It only makes the decoder `Sync`.
    decoder: Mutex<Decoder>,
    pub(super) spec: Spec,
    /// The encoder's delay in frames, which the container's reader trims.
    pub(super) delay: u64,
    gain: f32,
    /// The last packet's frames, interleaved.
    samples: Vec<f32>,
}

impl Opus {
    pub(super) fn new(params: &AudioCodecParameters) -> Result<Self> {
        use SampleRate::{Hz8000, Hz12000, Hz16000, Hz24000, Hz48000};
        let head = params.extra_data.as_deref().and_then(<[u8]>::first_chunk::<19>);
        let head = head.ok_or_else(|| damaged("it has no Opus header"))?;
        // MP4's form of the header is version 0.
        let endian = if head[8] == 0 { Endian::Big } else { Endian::Little };
        // The lowest of libopus's output rates that keeps the original's whole bandwidth.
        let original_rate = endian.uint(&head[12..16]);
        let rate = [Hz8000, Hz12000, Hz16000, Hz24000]
            .into_iter()
            .find(|&rate| (1..=rate as u64).contains(&original_rate))
            .unwrap_or(Hz48000);
        let channels = match params.channels.as_ref().map(|channels| channels.count()) {
            Some(1) => Channels::Mono,
            Some(2) => Channels::Stereo,
            _ => return Err(unsupported("Opus with over two channels")),
        };
        let spec = Spec::new(rate as u64, channels as u64)?;
        let decibels = f32::from(endian.uint(&head[16..18]) as i16) / 256.0;
        Ok(Self {
            decoder: Mutex::new(Decoder::new(channels, rate).map_err(failed)?),
            spec,
            delay: endian.uint(&head[10..12]) * rate as u64 / OPUS_CLOCK,
            gain: 10f32.powf(decibels / 20.0),
            samples: vec![0.0; rate as usize / 1000 * MAX_PACKET_MILLISECONDS * spec.channels],
        })
    }

    pub(super) fn restart(&mut self) -> Result<()> {
        self.decoder.get_mut().unwrap_or_else(PoisonError::into_inner).reset().map_err(failed)
    }

    /// Decodes a packet and returns its length in frames.
    pub(super) fn decode(&mut self, packet: &[u8]) -> Result<u64> {
        let decoder = self.decoder.get_mut().unwrap_or_else(PoisonError::into_inner);
        Ok(decoder.decode_float_to_slice(packet, &mut self.samples, false).map_err(failed)? as u64)
    }

    /// Appends frames of the last packet.
    pub(super) fn append(&self, frames: Range<usize>, out: &mut Vec<f32>) -> Result<()> {
        let channels = self.spec.channels;
        let samples = &self.samples[frames.start * channels..frames.end * channels];
        out.extend(samples.iter().map(|sample| sample * self.gain));
        ensure_finite(samples)
    }
}

fn failed(code: ErrorCode) -> DecodeError {
    damaged(format!("opus: {}", code.message()))
}

/// The length of an Opus packet, from its table of contents (RFC 6716, section 3.1).
pub(super) fn ticks(packet: &[u8]) -> Option<u64> {
    let toc = *packet.first()?;
    let config = usize::from(toc >> 3);
    let each = match config {
        0..12 => [480, 960, 1920, 2880][config % 4],
        12..16 => 480 << (config % 2),
        _ => 120 << (config % 4),
    };
    let count = match toc & 3 {
        0 => 1,
        1 | 2 => 2,
        _ => packet.get(1)? & 0x3f,
    };
    Some(each * u64::from(count))
}
