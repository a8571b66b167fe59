//! The parts of Matroska and WebM that symphonia does not handle: trimming, detecting truncation.

use std::ops::Range;

use super::codec::Codec;
use crate::decode::error::{Result, truncated};
use crate::decode::source::{Endian::Big, Source};

const SEGMENT: u64 = 0x1853_8067;
const TRACKS: u64 = 0x1654_ae6b;
const TRACK_ENTRY: u64 = 0xae;
const TRACK_NUMBER: u64 = 0xd7;
const CODEC_DELAY: u64 = 0x56aa;
const CLUSTER: u64 = 0x1f43_b675;
const BLOCK_GROUP: u64 = 0xa0;
const BLOCK: u64 = 0xa1;
const DISCARD_PADDING: u64 = 0x75a2;

const NANOSECONDS: u64 = 1_000_000_000;

pub(super) fn ensure_complete(source: &mut Source) -> Result<()> {
    let Some(header) = Element::at(source, 0)? else { return Ok(()) };
    Element::at(source, header.body.end).map(drop)
}

pub(super) fn valid_range(
    source: &mut Source,
    track: u32,
    decoded: u64,
    codec: &Codec,
) -> Result<Range<u64>> {
    let (mut delay, mut padding) = (0, 0);
    let (mut offset, mut is_our_track) = (0, false);
    while let Some(Element { id, body }) = Element::at(source, offset)? {
        let value = source.up_to(body.start, (body.end - body.start).min(8) as usize)?;
        match id {
            TRACK_NUMBER => is_our_track = Big.uint(value) == u64::from(track),
            BLOCK => {
                is_our_track =
                    variable_int(value).is_some_and(|(number, _)| number == u64::from(track))
            }
            CODEC_DELAY if is_our_track => delay = Big.uint(value),
            DISCARD_PADDING if is_our_track && value.first() < Some(&0x80) => {
                padding = Big.uint(value)
            }
            _ => {}
        }
        let is_entered = matches!(id, SEGMENT | TRACKS | TRACK_ENTRY | CLUSTER | BLOCK_GROUP);
        offset = if is_entered { body.start } else { body.end };
    }
    let frames = |nanoseconds| codec.frames_from(nanoseconds, NANOSECONDS);
    Ok(codec.delay().unwrap_or(frames(delay))..decoded.saturating_sub(frames(padding)))
}

struct Element {
    id: u64,
    body: Range<u64>,
}

impl Element {
    fn at(source: &mut Source, offset: u64) -> Result<Option<Self>> {
        let held = source.len();
        let head = source.up_to(offset, 16)?;
        let Some((_, id_len)) = variable_int(head) else { return Ok(None) };
        let Some((size, size_len)) = variable_int(&head[id_len..]) else { return Ok(None) };
        let start = offset + (id_len + size_len) as u64;
        // A size of all ones means "unknown", as in a live recording.
        let end = if size + 1 == 1 << (7 * size_len) { held } else { start + size };
        if end > held {
            return Err(truncated(format!("it holds {held} of at least {end} bytes")));
        }
        Ok(Some(Self { id: Big.uint(&head[..id_len]), body: start..end }))
    }
}

/// An EBML variable-length integer, and its width in bytes.
fn variable_int(bytes: &[u8]) -> Option<(u64, usize)> {
    let len = bytes.first().filter(|&&lead| lead != 0)?.leading_zeros() as usize + 1;
    Some((Big.uint(bytes.get(..len)?) & ((1 << (7 * len)) - 1), len))
}
