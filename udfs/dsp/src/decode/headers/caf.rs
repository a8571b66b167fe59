//! Apple's Core Audio Format.

use std::ops::Range;

use super::{missing_chunk, sample_bytes};
use crate::decode::adpcm::{APPLE_BLOCK_BYTES, Adpcm, Flavour};
use crate::decode::error::{Result, damaged};
use crate::decode::packets::{self, Container};
use crate::decode::pcm::{Encoding, Pcm};
use crate::decode::source::Endian::{Big, Little};
use crate::decode::source::Source;
use crate::decode::{Spec, Track};

const IS_FLOAT: u64 = 1;
const IS_LITTLE_ENDIAN: u64 = 2;

pub(in crate::decode) fn open(mut source: Source) -> Result<Box<dyn Track>> {
    if &source.array(8)? != b"desc" {
        return Err(damaged("it does not open with a `desc` chunk"));
    }
    let description = source.array::<32>(20)?;
    let field = |bytes: Range<usize>| Big.uint(&description[bytes]);
    let spec = Spec::new(f64::from_bits(field(0..8)).round() as u64, field(24..28))?;
    let (flags, bytes) = (field(12..16), field(16..20) / spec.channels as u64);
    let endian = if flags & IS_LITTLE_ENDIAN == 0 { Big } else { Little };
    let data = find_data(&mut source)?;

    let encoding = match &description[8..12] {
        b"lpcm" if flags & IS_FLOAT == 0 => Encoding::signed(bytes, endian)?,
        b"lpcm" => Encoding::float(bytes, endian)?,
        b"ulaw" => Encoding::MuLaw,
        b"alaw" => Encoding::ALaw,
        b"ima4" => {
            let (data, block_bytes) = (source.slice(data), APPLE_BLOCK_BYTES * spec.channels);
            return Ok(Box::new(Adpcm::new(data, spec, Flavour::AppleIma, block_bytes, None)?));
        }
        _ => return packets::open(source, Container::Caf, None),
    };
    Ok(Box::new(Pcm { data: source.slice(data), spec, encoding }))
}

fn find_data(source: &mut Source) -> Result<Range<u64>> {
    let mut offset = 8;
    while source.len().saturating_sub(offset) >= 12 {
        let (start, size) = (offset + 12, source.uint::<8>(offset + 4, Big)?);
        if &source.array(offset)? == b"data" {
            // The chunk opens with a count of edits.
            return sample_bytes(source, start + 4, size.saturating_sub(4));
        }
        offset = start.saturating_add(size);
    }
    Err(missing_chunk("data", offset, source))
}
