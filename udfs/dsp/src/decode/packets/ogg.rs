//! The parts of Ogg that symphonia does not handle: stream order, trimming, detecting lost pages.

use std::ops::Range;

use symphonia::core::checksum::Crc32;
use symphonia::core::formats::Track;
use symphonia::core::io::Monitor;

use super::codec::Codec;
use super::opus::OPUS_CLOCK;
use crate::decode::error::{Result, damaged, truncated};
use crate::decode::source::{Endian, Source};

const PAGE_HEADER_BYTES: usize = 27;
const BEGINS_STREAM: u8 = 2;
const ENDS_STREAM: u8 = 4;
/// The position of a page on which no packet ends.
const NO_POSITION: u64 = u64::MAX;

struct Page {
    flags: u8,
    position: u64,
    serial: u32,
    /// Whether its last packet continues on the next page.
    is_continued: bool,
    /// The offset of its first packet.
    payload: u64,
    /// The offset of the byte after it, which is past the end of a truncated file.
    end: u64,
}

impl Page {
    fn at(source: &mut Source, offset: u64) -> Result<Option<Self>> {
        let header = source.at_least(offset, PAGE_HEADER_BYTES)?.first_chunk::<PAGE_HEADER_BYTES>();
        let Some(&header) = header.filter(|header| header.starts_with(b"OggS")) else {
            return Ok(None);
        };
        let body = offset + PAGE_HEADER_BYTES as u64;
        let sizes = source.up_to(body, header[26].into())?;
        let payload = body + u64::from(header[26]);
        Ok(Some(Self {
            flags: header[5],
            position: Endian::Little.uint(&header[6..14]),
            serial: Endian::Little.uint(&header[14..18]) as u32,
            is_continued: sizes.last() == Some(&u8::MAX),
            payload,
            end: payload + sizes.iter().map(|&len| u64::from(len)).sum::<u64>(),
        }))
    }
}

/// The serial numbers of the streams, in the order of the file.
pub(super) fn serials(source: &mut Source) -> Result<Vec<u32>> {
    let (mut serials, mut offset) = (Vec::new(), 0);
    while let Some(page) = Page::at(source, offset)?.filter(|page| page.flags & BEGINS_STREAM != 0)
    {
        serials.push(page.serial);
        offset = page.end;
    }
    Ok(serials)
}

/// Whether one of the streams is video: Theora, VP8, Dirac, Daala, or any codec in OGM.
pub(in crate::decode) fn has_video(source: &mut Source) -> Result<bool> {
    const SIGNATURES: [&[u8]; 5] = [b"\x80theora", b"OVP80", b"BBCD\0", b"\x80daala", b"\x01video"];
    let mut offset = 0;
    while let Some(page) = Page::at(source, offset)?.filter(|page| page.flags & BEGINS_STREAM != 0)
    {
        let head = source.up_to(page.payload, 8)?;
        if SIGNATURES.iter().any(|signature| head.starts_with(signature)) {
            return Ok(true);
        }
        offset = page.end;
    }
    Ok(false)
}

/// Fails if the file is truncated, or if a page fails its checksum.
pub(in crate::decode) fn ensure_intact(source: &mut Source) -> Result<()> {
    const CHECKSUM: Range<usize> = 22..26;
    last_position(source, None)?;
    let mut offset = 0;
    while let Some(page) = Page::at(source, offset)? {
        let (bytes, mut crc) = (source.up_to(offset, (page.end - offset) as usize)?, Crc32::new(0));
        for part in [&bytes[..CHECKSUM.start], &[0; 4], &bytes[CHECKSUM.end..]] {
            crc.process_buf_bytes(part);
        }
        if crc.crc().to_le_bytes() != bytes[CHECKSUM] {
            return Err(damaged(format!("the page at byte {offset} fails its checksum")));
        }
        offset = page.end;
    }
    Ok(())
}

/// The last position that a stream's pages state. Fails unless the file ends with a whole page and
/// a whole packet, or with a page that is flagged as the last. Android never sets that flag.
pub(super) fn last_position(source: &mut Source, serial: Option<u32>) -> Result<u64> {
    let (mut offset, mut position, mut is_whole) = (0, 0, false);
    while let Some(page) = Page::at(source, offset)? {
        if Some(page.serial) == serial && page.position != NO_POSITION {
            position = page.position;
        }
        offset = page.end;
        is_whole = offset == source.len() && !page.is_continued
            || offset < source.len() && page.flags & ENDS_STREAM != 0;
    }
    if is_whole { Ok(position) } else { Err(truncated("it ends before its stream does")) }
}

/// `first` is the position of the first decoded frame: negative for a delay, and positive for a
/// stream that was joined late. The last page gives the position of the end, which is `unflagged_end`
/// if that page is not flagged as the last. Only a flagged page trims the audio.
pub(super) fn valid_range(
    track: &Track,
    first: i64,
    unflagged_end: Option<u64>,
    decoded: u64,
    codec: &Codec,
) -> Result<Range<u64>> {
    let end = unflagged_end.or(track.num_frames);
    let end = end.ok_or_else(|| damaged("a page near its end fails its checksum"))?;
    let rate = u64::from(codec.spec().rate);
    let (clock, pre_skip) = match codec.delay() {
        Some(_) => (OPUS_CLOCK, track.delay.unwrap_or(0).into()),
        None => (rate, 0),
    };
    let (start, end) = (pre_skip + first.min(0).unsigned_abs(), end.saturating_sub_signed(first));
    let delay = start / (clock / rate);
    let end = delay + end.saturating_sub(start) / (clock / rate);
    // Positions copied from another container are off by a millisecond or so.
    let missing = end.saturating_sub(decoded);
    if missing > rate / 100 {
        let seconds = missing as f64 / rate as f64;
        return Err(damaged(format!(
            "{seconds:.2} s of its audio are missing or fail their checksum"
        )));
    }
    Ok(delay..if unflagged_end.is_some() { decoded } else { end })
}
