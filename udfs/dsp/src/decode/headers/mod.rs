//! Headers of the formats that hold one run of samples, and how far their sizes are believed.

pub(super) mod aiff;
pub(super) mod au;
pub(super) mod caf;
pub(super) mod sphere;
pub(super) mod wav;

use std::ops::Range;

use super::error::{DecodeError, Result, damaged, truncated};
use super::source::Source;

/// Whether a size is one that programs write when they cannot know it, as when writing to a pipe:
/// zero, or about the most that a signed or unsigned field holds.
pub(super) fn is_placeholder(size: u64) -> bool {
    matches!(size, 0 | 0x7eff_0000..=0x8001_0000 | 0xffff_0000..=0xffff_ffff) || size >= 1 << 62
}

/// The bytes of a run of samples that starts at `start` and is said to take `stated` bytes.
fn sample_bytes(source: &Source, start: u64, stated: u64) -> Result<Range<u64>> {
    let Some(present) = source.len().checked_sub(start) else {
        return Err(truncated("it ends before its audio begins"));
    };
    if stated != 0 && stated != u64::from(u32::MAX) && stated <= present {
        Ok(start..start + stated)
    } else if is_placeholder(stated) {
        Ok(start..source.len())
    } else {
        Err(truncated(format!("it holds {present} of its {stated} bytes of audio")))
    }
}

/// The error for a needed chunk that a walk, which stopped at `offset`, did not meet.
fn missing_chunk(name: &str, offset: u64, source: &Source) -> DecodeError {
    if offset == source.len() {
        damaged(format!("it has no `{name}` chunk"))
    } else {
        truncated(format!("it ends before its `{name}` chunk"))
    }
}

/// Whether `bytes` open with one of the tags that players append to any file.
pub(super) fn starts_with_tag(bytes: &[u8]) -> bool {
    [&b"TAG"[..], b"ID3", b"APETAGEX", b"LYRICSBEGIN"].iter().any(|tag| bytes.starts_with(tag))
}

/// The size of the ID3v2 tag that opens `bytes`, if one does.
pub(super) fn id3v2_len(bytes: &[u8]) -> Option<u64> {
    let &[b'I', b'D', b'3', 2..=4, _, flags, ref size @ ..] = bytes.first_chunk::<10>()? else {
        return None;
    };
    let body = size.iter().fold(0, |size, byte| size << 7 | u64::from(byte & 0x7f));
    let has_footer = flags & 0x10 != 0;
    Some(body + if has_footer { 20 } else { 10 })
}
