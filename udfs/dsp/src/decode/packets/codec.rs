//! Wraps the decoders of packets, and adds what sample-exact seeking needs for each codec.

use std::ops::Range;

use symphonia::core::codecs::audio::well_known::*;
use symphonia::core::codecs::audio::{AudioCodecId, AudioCodecParameters, AudioDecoder};
use symphonia::core::errors::Error as SymphoniaError;
use symphonia::core::packet::PacketRef;
use symphonia::core::units::{Duration, Timestamp};

use super::layer3::Layer3;
use super::opus::{self, OPUS_CLOCK, Opus};
use super::{aac, mpeg_header};
use crate::decode::error::{Result, damaged, from_symphonia, unsupported};
use crate::decode::source::Endian;
use crate::decode::track::Spec;
use crate::decode::{flac, planes};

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
    backend: Backend,
    /// Whether no packet was decoded since the start or a restart.
    is_fresh: bool,
    id: AudioCodecId,
    spec: Spec,
}

enum Backend {
    Symphonia(Box<dyn AudioDecoder>),
    /// Gives way to symphonia, with these parameters, at the first packet that it declines.
    Layer3(Box<Layer3>, Box<AudioCodecParameters>),
    Opus(Opus),
}

impl Codec {
    pub(super) fn new(params: AudioCodecParameters) -> Result<Self> {
        if let Some(frames) = params.max_frames_per_packet.filter(|&n| n > MAX_PACKET_FRAMES) {
            return Err(damaged(format!("its header states packets of {frames} samples")));
        }
        let id = params.codec;
        if id == CODEC_ID_AAC && params.extra_data.as_deref().is_some_and(aac::declares_sbr) {
            return Err(unsupported("HE-AAC"));
        }
        let (spec, backend) = match id {
            CODEC_ID_OPUS => Opus::new(&params).map(|opus| (opus.spec, Backend::Opus(opus)))?,
            CODEC_ID_MP3 if let Ok(spec @ Spec { rate, channels: 1 | 2 }) = spec_of(&params) => {
                let layer3 = Layer3::new(rate, spec.channels == 1);
                (spec, Backend::Layer3(Box::new(layer3), Box::new(params.clone())))
            }
            _ => {
                let decoder = make_decoder(&params)?;
                (spec_of(decoder.codec_params())?, Backend::Symphonia(decoder))
            }
        };
        Ok(Self { backend, is_fresh: true, id, spec })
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
        if let Backend::Opus(opus) = &self.backend { Some(opus.delay) } else { None }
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
            CODEC_ID_OPUS => opus::ticks(packet).map(|ticks| self.frames_from(ticks, OPUS_CLOCK)),
            // Bit 19 marks a short packet, whose length follows from bit 23.
            CODEC_ID_ALAC if let Backend::Symphonia(decoder) = &self.backend => match head(7) {
                Some(bits) if bits >> 36 & 1 == 1 => Some(bits >> 1 & 0xffff_ffff),
                _ => Some(decoder.last_decoded().capacity() as u64),
            },
            _ => None,
        }
    }

    /// Forgets every packet decoded so far.
    pub(super) fn restart(&mut self) -> Result<()> {
        match &mut self.backend {
            _ if self.is_fresh => {}
            // A reset would not rewind the noise generator.
            Backend::Symphonia(decoder) if self.id == CODEC_ID_AAC => {
                *decoder = make_decoder(decoder.codec_params())?;
            }
            Backend::Symphonia(decoder) => decoder.reset(),
            Backend::Layer3(layer3, _) => layer3.restart(),
            Backend::Opus(opus) => opus.restart()?,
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
        match &mut self.backend {
            Backend::Symphonia(decoder) => {
                after(skipped, packet, |packet| decode(&mut **decoder, self.spec, packet))
            }
            Backend::Opus(opus) => after(skipped, packet, |packet| opus.decode(packet)),
            Backend::Layer3(layer3, params) => {
                let frames = layer3.decode_after(skipped, packet);
                if frames.is_none() {
                    self.backend = Backend::Symphonia(make_decoder(params)?);
                }
                Ok(frames)
            }
        }
    }

    /// Appends `span` from the last decoded packet, which starts at frame `first`.
    pub(super) fn append(&self, first: u64, span: Range<u64>, out: &mut Vec<f32>) -> Result<()> {
        let frames = (span.start - first) as usize..(span.end - first) as usize;
        match &self.backend {
            Backend::Symphonia(decoder) => {
                planes::append(&decoder.last_decoded(), first, span, out)?
            }
            Backend::Layer3(layer3, _) => layer3.append(frames, out),
            Backend::Opus(opus) => opus.append(frames, out)?,
        }
        Ok(())
    }
}

fn after<'a>(
    skipped: impl Iterator<Item = &'a [u8]>,
    packet: &[u8],
    mut decode: impl FnMut(&[u8]) -> Result<u64>,
) -> Result<Option<u64>> {
    for skipped in skipped {
        // A pre-roll packet may fail for lack of earlier packets. Its audio is discarded.
        decode(skipped).ok();
    }
    decode(packet).map(Some)
}

fn decode(decoder: &mut dyn AudioDecoder, spec: Spec, packet: &[u8]) -> Result<u64> {
    let packet = PacketRef::new(0, Timestamp::ZERO, Duration::ZERO, packet);
    let decoded = decoder.decode_ref(&packet).map_err(from_symphonia)?;
    if (decoded.spec().rate(), decoded.num_planes()) != (spec.rate, spec.channels) {
        return Err(damaged("its rate or channels differ from the header's"));
    }
    Ok(decoded.frames() as u64)
}

fn spec_of(params: &AudioCodecParameters) -> Result<Spec> {
    let channels = params.channels.as_ref().map_or(0, |channels| channels.count());
    Spec::new(params.sample_rate.unwrap_or(0).into(), channels as u64)
}

fn make_decoder(params: &AudioCodecParameters) -> Result<Box<dyn AudioDecoder>> {
    let (registry, options) = (symphonia::default::get_codecs(), Default::default());
    let made = match params.codec {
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
        (error, _) => from_symphonia(error),
    })
}
