//! Packet-based codecs: MPEG audio, AAC, ALAC, Vorbis and Opus.
//!
//! Timestamps are rounded, estimated or absent, so they are not used. A packet's position is the
//! sum of the lengths of the packets before it, which are known without decoding. The first use of
//! a track counts every packet, which gives the length and detects truncation. A seek counts
//! packets up to its target.

mod codec;
mod demuxer;
mod matroska;
mod mp4;
mod mpeg;
mod mpeg_header;
mod ogg;
mod packet;
mod pre_roll;
mod table;

use std::ops::Range;

use symphonia::core::codecs::audio::AudioCodecParameters;

use super::error::{DecodeError, Result, damaged};
use super::source::Source;
use super::track::{Spec, Track};
use codec::Codec;
pub(super) use demuxer::Container;
use demuxer::Demuxer;
use mpeg::Mpeg;
use packet::Packets;
use pre_roll::PreRoll;
use table::Table;

/// Opens one of the audio streams of a container.
pub(super) fn open(
    source: Source,
    container: Container,
    stream: Option<usize>,
) -> Result<Box<dyn Track>> {
    let (packets, codec) = Demuxer::open(source, container, stream)?;
    Ok(track(packets, codec))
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
    Box::new(PacketTrack { packets, codec, valid_range: None, cursor: None })
}

struct PacketTrack<P> {
    packets: P,
    codec: Codec,
    valid_range: Option<Range<u64>>,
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

    fn valid_range(&mut self) -> Result<Range<u64>> {
        if let Some(valid_range) = &self.valid_range {
            return Ok(valid_range.clone());
        }
        let mut cursor = self.rewind()?;
        let mut decoded = 0;
        while let Some(packet) = self.packets.next()? {
            decoded += match packet.frames.or_else(|| self.codec.frames_in(packet.data)) {
                Some(frames) => frames,
                None => cursor.pre_roll.decode(&mut self.codec, packet.data)?,
            };
        }
        let valid_range = self.packets.valid_range(decoded, &self.codec)?;
        let end = valid_range.end.min(decoded);
        Ok(self.valid_range.insert(valid_range.start.min(end)..end).clone())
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
        self.valid_range().map(|valid_range| valid_range.end - valid_range.start)
    }

    fn append(&mut self, span: Range<u64>, out: &mut Vec<f32>) -> Result<()> {
        let delay = self.valid_range()?.start;
        let (mut position, end) = (span.start + delay, span.end + delay);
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
}
