//! Placeholder sizes and tags, which can occur in a file of any format.

/// Whether `size` is a placeholder for an unknown size, as written to a pipe: zero, or close to the
/// maximum of a signed or unsigned field.
pub(super) fn is_placeholder(size: u64) -> bool {
    matches!(size, 0 | 0x7eff_0000..=0x8001_0000 | 0xffff_0000..=0xffff_ffff) || size >= 1 << 62
}

/// Whether `bytes` start with one of the tags that players append to any file.
pub(super) fn starts_with_tag(bytes: &[u8]) -> bool {
    [&b"TAG"[..], b"ID3", b"APETAGEX", b"LYRICSBEGIN"].iter().any(|tag| bytes.starts_with(tag))
}

/// The size of the ID3v2 tag at the start of `bytes`, if there is one.
pub(super) fn id3v2_len(bytes: &[u8]) -> Option<u64> {
    let &[b'I', b'D', b'3', 2..=4, _, flags, ref size @ ..] = bytes.first_chunk::<10>()? else {
        return None;
    };
    let body = size.iter().fold(0, |size, byte| size << 7 | u64::from(byte & 0x7f));
    let has_footer = flags & 0x10 != 0;
    Some(body + if has_footer { 20 } else { 10 })
}
