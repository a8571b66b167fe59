//! Finds the whole frames of ADTS, whose captures may start and stop within a frame.

use crate::decode::error::{Result, truncated};
use crate::decode::source::{Endian::Big, Source};

const HEADER_BYTES: usize = 7;
const MAX_FRAME_BYTES: usize = 8191;
/// This many frames in a row are accepted as ADTS, if other bytes precede them.
const SYNC_FRAMES: usize = 4;

/// The offset of the first frame, if the file is ADTS.
pub(in crate::decode) fn first_frame(source: &mut Source) -> Result<Option<u64>> {
    let head = source.up_to(0, (SYNC_FRAMES + 1) * MAX_FRAME_BYTES)?;
    let starts_run = |&start: &usize| {
        let frames = if start == 0 { 1 } else { SYNC_FRAMES };
        (0..frames).try_fold(start, |at, _| Some(at + frame_len(head.get(at..)?)?)).is_some()
    };
    Ok((0..head.len().min(MAX_FRAME_BYTES)).find(starts_run).map(|start| start as u64))
}

/// The file without a partial frame at either end.
pub(in crate::decode) fn whole_frames(mut source: Source) -> Result<Source> {
    let start = first_frame(&mut source)?.unwrap_or(0);
    let (mut offset, held) = (start, source.len());
    let end = loop {
        let header = source.up_to(offset, HEADER_BYTES)?;
        match frame_len(header) {
            Some(len) if offset + len as u64 <= held => offset += len as u64,
            None if header.len() == HEADER_BYTES => break held,
            _ => break offset,
        }
    };
    if end == start {
        return Err(truncated("it has no whole frame"));
    }
    Ok(source.slice(start..end))
}

fn frame_len(bytes: &[u8]) -> Option<usize> {
    let header @ [0xff, 0xf0 | 0xf1 | 0xf8 | 0xf9, ..] = bytes.first_chunk::<HEADER_BYTES>()?
    else {
        return None;
    };
    Some((Big.uint(&header[3..6]) >> 5 & 0x1fff) as usize).filter(|&len| len > HEADER_BYTES)
}
