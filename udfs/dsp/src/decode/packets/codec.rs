//! Wraps the decoders of packets, and adds what sample-exact seeking needs for each codec.

use std::ops::Range;

use symphonia::core::codecs::audio::well_known::*;
use symphonia::core::codecs::audio::{AudioCodecId, AudioCodecParameters, AudioDecoder};
use symphonia::core::codecs::registry::RegisterableAudioDecoder;
use symphonia::core::errors::Error as SymphoniaError;
use symphonia::core::packet::PacketRef;
use symphonia::core::units::{Duration, Timestamp};
use symphonia_adapter_libopus::OpusDecoder;

use super::layer3::Layer3;
use super::{aac, mpeg_header};
use crate::decode::error::{Result, damaged, from_symphonia, unsupported};
use crate::decode::source::Endian;
use crate::decode::track::Spec;
use crate::decode::{flac, planes};

/// Opus states every length at this rate, whatever rate it is decoded at.
pub(super) const OPUS_CLOCK: u64 = 48_000;
/// symphonia allocates the stated length of a packet before it reads any audio.
const MAX_PACKET_FRAMES: u64 = 1 << 16;

/// The earlier packets that a packet's decoded output depends on.
#[derive(Clone, Copy)]
pub(super) enum History {
    /// This many preceding packets.
    Packets(usize),
    /// The two preceding packets, and the earlier ones that hold their bit reservoir (MP3).
    BitReservoir,
    /// Every preceding packet, if only slightly: Opus's filters never fully converge, and AAC's
    /// noise substitution uses one random generator. Such a codec is restarted at fixed packets,
    /// even in a full read, with this many packets of pre-roll.
    Unbounded(usize),
}

pub(super) struct Codec {
    decoder: Box<dyn AudioDecoder>,
    /// Decodes MP3 in place of `decoder`, until it declines a packet.
    layer3: Option<Box<Layer3>>,
    /// Whether no packet was decoded since the start or a restart.
    is_fresh: bool,
    id: AudioCodecId,
    spec: Spec,
    opus: Option<OpusHead>,
}

impl Codec {
    pub(super) fn new(mut params: AudioCodecParameters) -> Result<Self> {
        if let Some(frames) = params.max_frames_per_packet.filter(|&n| n > MAX_PACKET_FRAMES) {
            return Err(damaged(format!("its header states packets of {frames} samples")));
        }
        let id = params.codec;
        let mut opus = None;
        if id == CODEC_ID_OPUS {
            // Without the header the decoder trims nothing, so the container's trimming applies.
            let head = OpusHead::parse(&params.extra_data.take().unwrap_or_default())?;
            params.with_sample_rate(head.rate);
            opus = Some(head);
        }
        if id == CODEC_ID_AAC && params.extra_data.as_deref().is_some_and(aac::declares_sbr) {
            return Err(unsupported("HE-AAC"));
        }
        let decoder = make_decoder(&params)?;
        let params = decoder.codec_params();
        let channels = params.channels.as_ref().map_or(0, |channels| channels.count());
        let spec = Spec::new(params.sample_rate.unwrap_or(0).into(), channels as u64)?;
        let layer3 = (id == CODEC_ID_MP3).then(|| Box::new(Layer3::new(spec.rate, spec.channels)));
        Ok(Self { decoder, layer3, is_fresh: true, id, spec, opus })
    }

    pub(super) fn spec(&self) -> Spec {
        self.spec
    }

    pub(super) fn is_aac(&self) -> bool {
        self.id == CODEC_ID_AAC
    }

    /// Converts `ticks` of a clock that runs at `clock` Hz to the nearest frame.
    pub(super) fn frames_from(&self, ticks: u64, clock: u64) -> u64 {
        let (clock, scaled) =
            (u128::from(clock.max(1)), u128::from(ticks) * u128::from(self.spec.rate));
        ((scaled + clock / 2) / clock).min(i64::MAX as u128) as u64
    }

    /// The delay that the codec's own header states, in frames. Only Opus has one.
    pub(super) fn delay(&self) -> Option<u64> {
        self.opus.as_ref().map(|head| head.pre_skip * u64::from(head.rate) / OPUS_CLOCK)
    }

    pub(super) fn history(&self) -> History {
        match self.id {
            CODEC_ID_MP3 => History::BitReservoir,
            CODEC_ID_MP1 | CODEC_ID_MP2 | CODEC_ID_VORBIS => History::Packets(2),
            CODEC_ID_AAC => History::Unbounded(2),
            CODEC_ID_OPUS => History::Unbounded(48),
            _ => History::Packets(0),
        }
    }

    /// The length of a packet in frames, if that can be read without decoding.
    pub(super) fn frames_in(&self, packet: &[u8]) -> Option<u64> {
        let head = |bytes: usize| packet.get(..bytes).map(|head| Endian::Big.uint(head));
        match self.id {
            CODEC_ID_AAC => Some(1024),
            CODEC_ID_MP1 | CODEC_ID_MP2 | CODEC_ID_MP3 => {
                mpeg_header::Header::parse(packet).map(|header| header.frames)
            }
            CODEC_ID_FLAC => flac::FrameHeader::parse(packet).map(|header| header.len),
            CODEC_ID_OPUS => opus_ticks(packet).map(|ticks| self.frames_from(ticks, OPUS_CLOCK)),
            // Bit 19 marks a short packet, whose length follows from bit 23.
            CODEC_ID_ALAC => match head(7) {
                Some(bits) if bits >> 36 & 1 == 1 => Some(bits >> 1 & 0xffff_ffff),
                _ => Some(self.decoder.last_decoded().capacity() as u64),
            },
            _ => None,
        }
    }

    /// Forgets every packet decoded so far.
    pub(super) fn restart(&mut self) -> Result<()> {
        match &mut self.layer3 {
            _ if self.is_fresh => {}
            Some(layer3) => layer3.restart(),
            // A reset would not rewind the noise generator.
            None if self.id == CODEC_ID_AAC => {
                self.decoder = make_decoder(self.decoder.codec_params())?;
            }
            None => self.decoder.reset(),
        }
        self.is_fresh = true;
        Ok(())
    }

    /// Decodes `packet`, which follows the `skipped` ones, and returns its length in frames. `None`
    /// means that another decoder has taken over, which needs a restart and its own pre-roll.
    pub(super) fn decode_after<'a>(
        &mut self,
        skipped: impl ExactSizeIterator<Item = &'a [u8]>,
        packet: &[u8],
    ) -> Result<Option<u64>> {
        self.is_fresh = false;
        if let Some(mut layer3) = self.layer3.take() {
            let frames = layer3.decode_after(skipped, packet);
            self.layer3 = frames.map(|_| layer3);
            return Ok(frames);
        }
        for skipped in skipped {
            // A pre-roll packet may fail for lack of earlier packets. Its audio is discarded.
            self.decode(skipped).ok();
        }
        self.decode(packet).map(Some)
    }

    fn decode(&mut self, packet: &[u8]) -> Result<u64> {
        let packet = PacketRef::new(0, Timestamp::ZERO, Duration::ZERO, packet);
        let decoded = self.decoder.decode_ref(&packet).map_err(from_symphonia)?;
        if (decoded.spec().rate(), decoded.num_planes()) != (self.spec.rate, self.spec.channels) {
            return Err(damaged("its rate or channels differ from the header's"));
        }
        Ok(decoded.frames() as u64)
    }

    /// Appends `span` from the last decoded packet, which starts at frame `first`.
    pub(super) fn append(&self, first: u64, span: Range<u64>, out: &mut Vec<f32>) -> Result<()> {
        if let Some(layer3) = &self.layer3 {
            layer3.append((span.start - first) as usize..(span.end - first) as usize, out);
            return Ok(());
        }
        let before = out.len();
        planes::append(&self.decoder.last_decoded(), first, span, out)?;
        if let Some(head) = &self.opus {
            out[before..].iter_mut().for_each(|sample| *sample *= head.gain);
        }
        Ok(())
    }
}

fn make_decoder(params: &AudioCodecParameters) -> Result<Box<dyn AudioDecoder>> {
    let (registry, options) = (symphonia::default::get_codecs(), Default::default());
    let made = match params.codec {
        CODEC_ID_OPUS => OpusDecoder::try_registry_new(params, &options),
        id if registry.get_audio_decoder(id).is_some() => {
            registry.make_audio_decoder(params, &options)
        }
        CODEC_ID_AC3 | CODEC_ID_EAC3 => return Err(unsupported("AC-3")),
        _ => return Err(unsupported("the codec of this stream, in this container,")),
    };
    made.map_err(|error| match (error, params.codec) {
        (SymphoniaError::Unsupported(_), CODEC_ID_AAC) => {
            unsupported("AAC other than mono or stereo AAC-LC")
        }
        (SymphoniaError::Unsupported(_), CODEC_ID_OPUS) => {
            unsupported("Opus with over two channels")
        }
        (error, _) => from_symphonia(error),
    })
}

struct OpusHead {
    pre_skip: u64,
    /// The lowest of libopus's output rates that keeps the original's whole bandwidth.
    rate: u32,
    gain: f32,
}

impl OpusHead {
    fn parse(bytes: &[u8]) -> Result<Self> {
        let bytes = bytes.first_chunk::<19>().ok_or_else(|| damaged("it has no Opus header"))?;
        // MP4's form of the header is version 0.
        let endian = if bytes[8] == 0 { Endian::Big } else { Endian::Little };
        let original_rate = endian.uint(&bytes[12..16]) as u32;
        let rate = [8000, 12_000, 16_000, 24_000]
            .into_iter()
            .find(|&rate| (1..=rate).contains(&original_rate));
        let decibels = f32::from(endian.uint(&bytes[16..18]) as i16) / 256.0;
        Ok(Self {
            pre_skip: endian.uint(&bytes[10..12]),
            rate: rate.unwrap_or(OPUS_CLOCK as u32),
            gain: 10f32.powf(decibels / 20.0),
        })
    }
}

/// The length of an Opus packet, from its table of contents (RFC 6716, section 3.1).
fn opus_ticks(packet: &[u8]) -> Option<u64> {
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
