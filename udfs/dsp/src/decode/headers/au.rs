//! Sun and NeXT `.au`.

use super::sample_bytes;
use crate::decode::error::{Result, unsupported};
use crate::decode::pcm::{Encoding, Pcm};
use crate::decode::source::{Endian, Source};
use crate::decode::track::{Spec, Track};

pub(in crate::decode) fn open(mut source: Source) -> Result<Box<dyn Track>> {
    let header = source.array::<24>(0)?;
    let endian = if header.starts_with(b".snd") { Endian::Big } else { Endian::Little };
    let [start, size, codec, rate, channels] =
        [4, 8, 12, 16, 20].map(|offset| endian.uint(&header[offset..offset + 4]));
    let data = sample_bytes(&source, start.max(header.len() as u64), size)?;
    let encoding = match codec {
        1 => Encoding::MuLaw,
        2..=5 => Encoding::signed(codec - 1, endian)?,
        6 => Encoding::Float32(endian),
        7 => Encoding::Float64(endian),
        27 => Encoding::ALaw,
        23..=26 => return Err(unsupported("G.721, G.722 or G.723 ADPCM in AU")),
        _ => return Err(unsupported(format!("encoding {codec} in AU"))),
    };
    Ok(Box::new(Pcm { data: source.slice(data), spec: Spec::new(rate, channels)?, encoding }))
}
