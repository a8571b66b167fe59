//! What writers and taggers leave in a file of any format.

/// Whether a size is one that programs write when they cannot know it, as when writing to a pipe:
/// zero, or about the most that a signed or unsigned field holds.
pub(super) fn is_placeholder(size: u64) -> bool {
    matches!(size, 0 | 0x7eff_0000..=0x8001_0000 | 0xffff_0000..=0xffff_ffff) || size >= 1 << 62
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
