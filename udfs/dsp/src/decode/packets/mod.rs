//! Packet-based codecs: MPEG audio, AAC, ALAC, Vorbis and Opus.
//!
//! Timestamps are rounded, estimated or absent, so a packet's position is the sum of the lengths of
//! the packets before it, which are known without decoding. Timestamps only reveal a late start or
//! a gap, which the [`timeline`] records. The first use of a track counts every packet, which gives
//! the length and detects truncation. A seek counts packets up to its target.

mod aac;
pub(super) mod adts;
mod clock;
mod codec;
mod demuxer;
mod layer3;
mod matroska;
mod mp4;
pub(super) mod mp4_times;
mod mpeg;
mod mpeg_header;
pub(super) mod ogg;
mod opus;
mod packet;
mod pre_roll;
mod table;
mod timeline;

use std::ops::Range;

use symphonia::core::codecs::audio::AudioCodecParameters;

use super::error::{DecodeError, Result, damaged, unsupported};
use super::pcm::grow;
use super::source::Source;
use super::track::{Spec, Track};
use aac::SbrDetector;
use codec::Codec;
pub(super) use demuxer::Container;
use demuxer::Demuxer;
use mpeg::Mpeg;
use packet::Packets;
use pre_roll::PreRoll;
use table::Table;
use timeline::{Timeline, TimelineBuilder};

/// Opens one of the audio streams of a container.
pub(super) fn open(
    source: Source,
    container: Container,
    stream: Option<usize>,
) -> Result<Box<dyn Track>> {
    let (packets, codec) = Demuxer::open(source, container, stream)?;
    Ok(track(packets, codec))
}

/// Whether `bytes` start with the header of an MPEG audio frame.
pub(super) fn starts_with_mpeg_frame(bytes: &[u8]) -> bool {
    mpeg_header::Header::parse(bytes).is_some()
}

/// Opens a run of MPEG audio frames, if `source` is one.
pub(super) fn open_mpeg(source: Source) -> Result<Option<Box<dyn Track>>> {
    Ok(Mpeg::open(source)?.map(|(packets, codec)| track(packets, codec)))
}

/// Opens the packets in `data`, whose sizes are in a CAF packet table.
pub(super) fn open_table(
    table: Source,
    data: Source,
    params: AudioCodecParameters,
) -> Result<Box<dyn Track>> {
    Ok(track(Table::new(table, data), Codec::new(params)?))
}

fn track(packets: impl Packets + 'static, codec: Codec) -> Box<dyn Track> {
    Box::new(PacketTrack { packets, codec, timeline: None, cursor: None })
}

struct PacketTrack<P> {
    packets: P,
    codec: Codec,
    timeline: Option<Timeline>,
    /// `None` before the first read and after a failed one.
    cursor: Option<Cursor>,
}

/// How far the packets have been read.
struct Cursor {
    /// The frames in the codec's output buffer. The next packet starts where they end.
    decoded: Range<u64>,
    pre_roll: PreRoll,
}

impl<P: Packets> PacketTrack<P> {
    fn rewind(&mut self) -> Result<Cursor> {
        self.packets.rewind()?;
        Ok(Cursor { decoded: 0..0, pre_roll: PreRoll::new(self.codec.history()) })
    }

    fn timeline(&mut self) -> Result<&Timeline> {
        let timeline = self.timeline.take().map_or_else(|| self.count_packets(), Ok)?;
        Ok(self.timeline.insert(timeline))
    }

    fn count_packets(&mut self) -> Result<Timeline> {
        let mut cursor = self.rewind()?;
        let rate = self.codec.spec().rate;
        let (mut decoded, mut timeline) = (0, TimelineBuilder::new(rate));
        let mut sbr = self.codec.is_aac().then(SbrDetector::default);
        while let Some(packet) = self.packets.next()? {
            if let Some(sbr) = &mut sbr {
                sbr.add(packet.data);
                if sbr.is_done() && sbr.has_sbr() {
                    break;
                }
            }
            let frames = match packet.frames.or_else(|| self.codec.frames_in(packet.data)) {
                Some(frames) => frames,
                None => cursor.pre_roll.decode(&mut self.codec, packet.data)?,
            };
            // The first Vorbis packet decodes to nothing, so the audio starts at the second.
            if let Some(timestamp) = packet.timestamp.filter(|_| decoded + frames > 0) {
                timeline.add(decoded, timestamp.seconds, timestamp.has_video);
            }
            decoded += frames;
        }
        if sbr.is_some_and(|sbr| sbr.has_sbr()) {
            return Err(unsupported("HE-AAC"));
        }
        let valid = self.packets.valid_range(timeline.close_run(decoded), &self.codec)?;
        let lead = self.packets.lead_seconds(valid.start as f64 / f64::from(rate));
        timeline.finish(valid, lead)
    }

    /// Appends a range of the decoder's output, in which the encoder's delay is counted.
    fn append_decoded(&mut self, frames: Range<u64>, out: &mut Vec<f32>) -> Result<()> {
        let Range { start: mut position, end } = frames;
        let mut cursor = match self.cursor.take() {
            Some(cursor) if cursor.decoded.start <= position => cursor,
            _ => self.rewind()?,
        };
        while position < end {
            if cursor.decoded.contains(&position) {
                let wanted = position..cursor.decoded.end.min(end);
                position = wanted.end;
                self.codec.append(cursor.decoded.start, wanted, out)?;
            } else {
                self.advance(&mut cursor, position)?;
            }
        }
        self.cursor = Some(cursor);
        Ok(())
    }

    /// Reads the next packet, and decodes it unless the packet ends before `target`.
    fn advance(&mut self, cursor: &mut Cursor, target: u64) -> Result<()> {
        let start = cursor.decoded.end;
        let packet = self.packets.next()?.ok_or_else(|| damaged("it changed while being read"))?;
        let expected = packet.frames.or_else(|| self.codec.frames_in(packet.data));
        if let Some(end) = expected.map(|frames| start + frames).filter(|&end| end <= target) {
            cursor.pre_roll.skip(packet.data);
            cursor.decoded = end..end;
            return Ok(());
        }
        let seconds = start as f64 / f64::from(self.codec.spec().rate);
        let frames = match cursor.pre_roll.decode(&mut self.codec, packet.data) {
            Ok(frames) if expected.is_none_or(|expected| expected == frames) => frames,
            Ok(_) => {
                return Err(damaged(format!("the packet at {seconds:.2} s has a wrong length")));
            }
            Err(DecodeError::Damaged(how) | DecodeError::Truncated(how)) => {
                return Err(damaged(format!(
                    "the packet at {seconds:.2} s does not decode ({how})"
                )));
            }
            Err(other) => return Err(other),
        };
        cursor.decoded = start..start + frames;
        Ok(())
    }
}

impl<P: Packets> Track for PacketTrack<P> {
    fn spec(&self) -> Spec {
        self.codec.spec()
    }

    fn is_compressed(&self) -> bool {
        true
    }

    fn frames(&mut self) -> Result<u64> {
        Ok(self.timeline()?.frames)
    }

    fn is_moved(&self) -> bool {
        self.timeline.as_ref().is_some_and(|timeline| timeline.is_moved)
    }

    fn append(&mut self, mut span: Range<u64>, out: &mut Vec<f32>) -> Result<()> {
        while !span.is_empty() {
            let (silence, decoded) = self.timeline()?.next_in(&span);
            span.start += silence + (decoded.end - decoded.start);
            grow(out, silence as usize * self.codec.spec().channels);
            if !decoded.is_empty() {
                self.append_decoded(decoded, out)?;
            }
        }
        Ok(())
    }
}
