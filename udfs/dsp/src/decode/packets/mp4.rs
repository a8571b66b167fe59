//! The parts of MP4 that symphonia does not handle: trimming, and detecting truncation.

use std::ops::Range;

use memchr::memmem;
use symphonia::core::codecs::audio::AudioCodecId;
use symphonia::core::codecs::audio::well_known::*;
use symphonia::core::formats::Track;

use super::codec::Codec;
use crate::decode::error::{Result, damaged, truncated, unsupported};
use crate::decode::source::{Endian::Big, Source};

/// The longest packet of a lossy codec, in frames.
const MAX_PADDING: u64 = 5760;

pub(super) fn ensure_complete(source: &mut Source) -> Result<()> {
    let mut boxes = Boxes(0..source.len());
    let (mut has_index, mut packets) = (false, 0);
    while let Some((name, body)) = boxes.next(source)? {
        has_index |= &name == b"moov";
        if body.end > source.len() && matches!(&name, b"moov" | b"moof" | b"mdat") {
            let (held, stated) = (source.len(), body.end);
            return Err(truncated(format!("it holds {held} of at least {stated} bytes")));
        }
        if &name == b"moof" {
            // symphonia loops over every stated packet, and 16 bytes can state billions.
            packets += packets_in_fragment(source, body)?;
            if packets > source.len() {
                return Err(damaged("it lists more packets than it has bytes"));
            }
        }
    }
    if has_index { Ok(()) } else { Err(truncated("its index (the `moov` box) is missing")) }
}

fn packets_in_fragment(source: &mut Source, fragment: Range<u64>) -> Result<u64> {
    let (mut packets, mut tracks) = (0, Boxes(fragment));
    while let Some((name, body)) = tracks.next(source)? {
        let mut parts = Boxes(if &name == b"traf" { body } else { 0..0 });
        while let Some((name, part)) = parts.next(source)? {
            if &name == b"trun" {
                packets += source.uint::<4>(part.start + 4, Big)?;
            }
        }
    }
    Ok(packets)
}

/// symphonia reads QuickTime PCM of over 16 bits as little-endian, whatever the file says.
pub(super) fn ensure_known_byte_order(codec: AudioCodecId) -> Result<()> {
    match codec {
        CODEC_ID_PCM_S24LE | CODEC_ID_PCM_S32LE | CODEC_ID_PCM_F32LE | CODEC_ID_PCM_F64LE => {
            Err(unsupported("PCM of over 16 bits in QuickTime"))
        }
        _ => Ok(()),
    }
}

/// Applies Apple's `iTunSMPB` tag or else the track's edit list.
pub(super) fn valid_range(
    source: &mut Source,
    track: &Track,
    decoded: u64,
    codec: &Codec,
) -> Result<Range<u64>> {
    let clock = track.time_base.map_or(1, |base| base.denom.get().into());
    let frames = |ticks| codec.frames_from(ticks, clock);
    let movie = find(source, 0..source.len(), &[b"moov"])?.unwrap_or_default();
    if let Some(ticks) = itunes_span(source, movie.clone())? {
        return Ok(frames(ticks.start)..frames(ticks.end));
    }

    // Muxers subtract the padding from the track's duration. That duration excludes fragments.
    let is_fragmented = find(source, movie.clone(), &[b"mvex"])?.is_some();
    let stated = track.duration.filter(|_| !is_fragmented).map(|ticks| frames(ticks.get()));
    let end = stated.filter(|&end| end.saturating_add(MAX_PADDING) > decoded).unwrap_or(decoded);
    let Some((edit_start, edit_len)) = edit_of(source, movie.clone(), track.id)? else {
        return Ok(codec.delay().unwrap_or(0)..end);
    };

    // An edit's length is in the movie's clock, often milliseconds. So the edit only shortens the
    // track if the difference exceeds one tick of that clock.
    let movie_header =
        find(source, movie, &[b"mvhd"])?.ok_or_else(|| damaged("it has no `mvhd` box"))?;
    let movie_clock = field_after_times(source, movie_header.start)?;
    let start = frames(edit_start);
    let edit_end = |ticks| start + codec.frames_from(ticks, movie_clock);
    let is_shorter = edit_len > 0 && edit_end(edit_len.saturating_add(1)) < end;
    Ok(start..if is_shorter { edit_end(edit_len) } else { end })
}

/// An entry of an edit list.
pub(super) struct Edit {
    /// In the track's clock. `None` for an empty edit, which delays the track.
    pub(super) start: Option<u64>,
    /// In the movie's clock; zero if unknown.
    pub(super) len: u64,
}

/// The start and the length of the part of a track that is played.
fn edit_of(source: &mut Source, movie: Range<u64>, track_id: u32) -> Result<Option<(u64, u64)>> {
    let mut boxes = Boxes(movie);
    while let Some((name, body)) = boxes.next(source)? {
        if &name == b"trak"
            && let Some(header) = find(source, body.clone(), &[b"tkhd"])?
            && field_after_times(source, header.start)? == u64::from(track_id)
            && let Some(list) = find(source, body, &[b"edts", b"elst"])?
        {
            let edits = edits(source, list)?;
            let mut played = edits.iter().filter_map(|edit| Some((edit.start?, edit.len)));
            return match (played.next(), played.next()) {
                (only, None) => Ok(only),
                _ => Err(unsupported("an MP4 edit list that joins several segments")),
            };
        }
    }
    Ok(None)
}

pub(super) fn edits(source: &mut Source, list: Range<u64>) -> Result<Vec<Edit>> {
    let width = if source.array(list.start)? == [1] { 8 } else { 4 };
    let count = source.uint::<4>(list.start + 4, Big)? as usize;
    let mut edits = Vec::new();
    for offset in (list.start + 8..list.end).step_by(2 * width + 4).take(count) {
        let Some((len, start)) = source.up_to(offset, 2 * width)?.split_at_checked(width) else {
            break;
        };
        let is_empty = start.first().is_none_or(|&sign| sign >= 0x80);
        edits.push(Edit { start: (!is_empty).then(|| Big.uint(start)), len: Big.uint(len) });
    }
    Ok(edits)
}

/// The tag's value is hexadecimal words: a zero, the delay, the padding and the length.
fn itunes_span(source: &mut Source, movie: Range<u64>) -> Result<Option<Range<u64>>> {
    let Some(meta) = find(source, movie, &[b"udta", b"meta"])? else { return Ok(None) };
    let mut tags = Boxes(find(source, meta.start + 4..meta.end, &[b"ilst"])?.unwrap_or_default());
    while let Some((name, body)) = tags.next(source)? {
        if &name == b"----"
            && memmem::find(
                source.up_to(body.start, (body.end - body.start).min(64) as usize)?,
                b"iTunSMPB",
            )
            .is_some()
            && let Some(data) = find(source, body, &[b"data"])?
        {
            let text = String::from_utf8_lossy(source.up_to(data.start + 8, 48)?);
            let word = |n| u64::from_str_radix(text.split_ascii_whitespace().nth(n)?, 16).ok();
            let span = word(1).zip(word(3).filter(|&len| len > 0));
            return Ok(span.map(|(delay, len)| delay..delay.saturating_add(len)));
        }
    }
    Ok(None)
}

/// The 32 bits after a header's two dates (wider in version 1): a track's id, or a clock rate.
pub(super) fn field_after_times(source: &mut Source, header: u64) -> Result<u64> {
    let offset = if source.array(header)? == [1] { 20 } else { 12 };
    source.uint::<4>(header + offset, Big)
}

/// The body of the first box at `path` under `within`.
pub(super) fn find(
    source: &mut Source,
    within: Range<u64>,
    path: &[&[u8; 4]],
) -> Result<Option<Range<u64>>> {
    let Some((&wanted, rest)) = path.split_first() else { return Ok(Some(within)) };
    let mut boxes = Boxes(within);
    while let Some((name, body)) = boxes.next(source)? {
        if &name == wanted {
            return find(source, body, rest);
        }
    }
    Ok(None)
}

/// The boxes in a range of bytes.
pub(super) struct Boxes(pub(super) Range<u64>);

impl Boxes {
    pub(super) fn next(&mut self, source: &mut Source) -> Result<Option<([u8; 4], Range<u64>)>> {
        let Range { start, end } = self.0;
        if end.min(source.len()).saturating_sub(start) < 8 {
            return Ok(None);
        }
        let (header, size) = match source.uint::<4>(start, Big)? {
            0 => (8, end - start),
            1 => (16, source.uint::<8>(start + 8, Big)?),
            size => (8, size),
        };
        self.0.start = start.saturating_add(size.max(header));
        Ok(Some((source.array(start + 4)?, start + header..self.0.start)))
    }
}
