//! The parts of Ogg that symphonia does not handle: stream order, trimming, detecting lost pages.

use std::ops::Range;

use symphonia::core::formats::Track;

use super::codec::{Codec, OPUS_CLOCK};
use crate::decode::error::{Result, damaged};
use crate::decode::source::{Endian, Source};

const PAGE_HEADER_BYTES: usize = 27;
const BEGINS_STREAM: u8 = 2;

/// The serial numbers of the streams, in the order of the file.
pub(super) fn serials(source: &mut Source) -> Result<Vec<u32>> {
    let (mut serials, mut offset) = (Vec::new(), 0);
    while let Some(&header) =
        source.at_least(offset, PAGE_HEADER_BYTES)?.first_chunk::<PAGE_HEADER_BYTES>()
        && header.starts_with(b"OggS")
        && header[5] & BEGINS_STREAM != 0
    {
        serials.push(Endian::Little.uint(&header[14..18]) as u32);
        offset += PAGE_HEADER_BYTES as u64;
        let segments = source.up_to(offset, header[26].into())?;
        offset += segments.iter().map(|&len| 1 + u64::from(len)).sum::<u64>();
    }
    Ok(serials)
}

/// `first` is the position of the first decoded frame: negative for a delay, and positive for a
/// stream that was joined late. The last page gives the position of the end.
pub(super) fn valid_range(
    track: &Track,
    first: i64,
    decoded: u64,
    codec: &Codec,
) -> Result<Range<u64>> {
    let end = track.num_frames.ok_or_else(|| damaged("a page near its end fails its checksum"))?;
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
    Ok(delay..end)
}
