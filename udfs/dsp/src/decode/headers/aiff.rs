//! AIFF and AIFC.

use std::ops::Range;

use super::{missing_chunk, sample_bytes};
use crate::decode::adpcm::{APPLE_BLOCK_BYTES, Adpcm, AdpcmKind};
use crate::decode::error::{Result, unsupported};
use crate::decode::pcm::{Encoding, Pcm};
use crate::decode::source::Endian::{Big, Little};
use crate::decode::source::Source;
use crate::decode::track::{Spec, Track};

pub(in crate::decode) fn open(mut source: Source) -> Result<Box<dyn Track>> {
    let (common, mut data) = find_chunks(&mut source)?;
    let spec =
        Spec::new(extended_float(source.array(common + 8)?), source.uint::<2>(common, Big)?)?;
    let stated_frames = source.uint::<4>(common + 2, Big)?;
    let bytes = source.uint::<2>(common + 6, Big)?.div_ceil(8);
    let is_aifc = &source.array(8)? == b"AIFC";
    let codec = if is_aifc { source.array(common + 18)? } else { *b"NONE" };

    let encoding = match &codec.map(|letter| letter.to_ascii_lowercase()) {
        b"none" | b"twos" => Encoding::signed(bytes, Big)?,
        b"sowt" => Encoding::signed(bytes, Little)?,
        b"raw " => Encoding::Unsigned8,
        b"in24" => Encoding::Signed(3, Big),
        b"in32" => Encoding::Signed(4, Big),
        b"42n1" | b"42ni" => Encoding::Signed(3, Little),
        b"23ni" => Encoding::Signed(4, Little),
        b"fl32" => Encoding::Float32(Big),
        b"fl64" => Encoding::Float64(Big),
        b"ulaw" => Encoding::MuLaw,
        b"alaw" => Encoding::ALaw,
        b"ima4" => {
            let (data, block_bytes) = (source.slice(data), APPLE_BLOCK_BYTES * spec.channels);
            return Ok(Box::new(Adpcm::new(data, spec, AdpcmKind::AppleIma, block_bytes, None)?));
        }
        _ => return Err(unsupported(format!("the codec `{}` in AIFC", codec.escape_ascii()))),
    };
    // Some writers count the byte that pads the chunk to an even size.
    let stated_end = data.start + stated_frames * (encoding.bytes() * spec.channels) as u64;
    if data.end == stated_end + 1 {
        data.end = stated_end;
    }
    Ok(Box::new(Pcm { data: source.slice(data), spec, encoding }))
}

/// The offset of the `COMM` chunk's fields, and the byte range of the samples.
fn find_chunks(source: &mut Source) -> Result<(u64, Range<u64>)> {
    let (mut common, mut data) = (None, None);
    let mut offset = 12;
    while offset + 8 <= source.len() {
        let (start, size) = (offset + 8, source.uint::<4>(offset + 4, Big)?);
        match &source.array(offset)? {
            b"COMM" => common = Some(start),
            b"SSND" => {
                let chunk = sample_bytes(source, start, size)?;
                data = Some(start + 8 + source.uint::<4>(start, Big)?..chunk.end);
            }
            _ => {}
        }
        if let (Some(common), Some(data)) = (common, &data) {
            return Ok((common, data.clone()));
        }
        offset = start + size.next_multiple_of(2);
    }
    Err(missing_chunk(if common.is_none() { "COMM" } else { "SSND" }, offset, source))
}

/// Rounds an 80-bit float.
fn extended_float(bytes: [u8; 10]) -> u64 {
    let exponent = Big.uint(&bytes[..2]) as i32 - 16383;
    (Big.uint(&bytes[2..]) as f64 * 2f64.powi(exponent - 63)).round() as u64
}
