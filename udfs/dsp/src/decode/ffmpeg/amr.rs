//! The length of AMR audio. In pauses, phones write comfort-noise frames and empty frames, which
//! ffmpeg's decoder fails on. Unless those are replaced with silence, all later audio comes early.

use crate::decode::error::{Result, truncated};
use crate::decode::source::Source;

const FRAME_SECONDS: f64 = 0.02;

/// Each form's signature, and the size of a frame of each type (RFC 4867, section 5).
const FORMS: [(&[u8], [u8; 16]); 2] = [
    (b"#!AMR\n", [13, 14, 16, 18, 20, 21, 27, 32, 6, 1, 1, 1, 1, 1, 1, 1]),
    (b"#!AMR-WB\n", [18, 24, 33, 37, 41, 47, 51, 59, 61, 6, 1, 1, 1, 1, 1, 1]),
];

/// The length of an AMR file, or `None` for any other file.
pub(super) fn seconds(source: &mut Source) -> Result<Option<f64>> {
    let head = source.up_to(0, 16)?;
    let Some((signature, sizes)) = FORMS.iter().find(|(signature, _)| head.starts_with(signature))
    else {
        return Ok(None);
    };
    let (mut offset, mut frames) = (signature.len() as u64, 0u64);
    while let Some(&header) = source.at_least(offset, 1)?.first() {
        offset += u64::from(sizes[usize::from(header >> 3 & 15)]);
        frames += 1;
    }
    if offset > source.len() {
        return Err(truncated("it ends in the middle of a frame"));
    }
    Ok(Some(frames as f64 * FRAME_SECONDS))
}
