//! Apple's Core Audio Format.

use std::ops::Range;

use symphonia::core::audio::Channels;
use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::codecs::audio::well_known::{CODEC_ID_AAC, CODEC_ID_ALAC};

use super::{missing_chunk, sample_bytes};
use crate::decode::adpcm::{APPLE_BLOCK_BYTES, Adpcm, AdpcmKind};
use crate::decode::error::{Result, unsupported};
use crate::decode::packets;
use crate::decode::pcm::{Encoding, Pcm};
use crate::decode::source::Endian::{Big, Little};
use crate::decode::source::Source;
use crate::decode::track::{Spec, Track};

const IS_FLOAT: u64 = 1;
const IS_LITTLE_ENDIAN: u64 = 2;

pub(in crate::decode) fn open(mut source: Source) -> Result<Box<dyn Track>> {
    let description = chunk(&mut source, "desc")?.array::<32>(0)?;
    let field = |bytes: Range<usize>| Big.uint(&description[bytes]);
    let spec = Spec::new(f64::from_bits(field(0..8)).round() as u64, field(24..28))?;
    let (flags, bytes) = (field(12..16), field(16..20) / spec.channels as u64);
    let endian = if flags & IS_LITTLE_ENDIAN == 0 { Big } else { Little };
    // The chunk starts with an edit count.
    let data = chunk(&mut source, "data")?.slice(4..u64::MAX);

    let encoding = match &description[8..12] {
        b"lpcm" if flags & IS_FLOAT == 0 => Encoding::signed(bytes, endian)?,
        b"lpcm" => Encoding::float(bytes, endian)?,
        b"ulaw" => Encoding::MuLaw,
        b"alaw" => Encoding::ALaw,
        b"ima4" => {
            let block_bytes = APPLE_BLOCK_BYTES * spec.channels;
            return Ok(Box::new(Adpcm::new(data, spec, AdpcmKind::AppleIma, block_bytes, None)?));
        }
        codec => {
            let params = codec_params(&mut source, codec, spec)?;
            return packets::open_table(chunk(&mut source, "pakt")?, data, params);
        }
    };
    Ok(Box::new(Pcm { data, spec, encoding }))
}

fn codec_params(source: &mut Source, codec: &[u8], spec: Spec) -> Result<AudioCodecParameters> {
    let mut params = AudioCodecParameters::new();
    params.with_sample_rate(spec.rate).with_channels(Channels::Discrete(spec.channels as u16));
    match codec {
        b"aac " => params.for_codec(CODEC_ID_AAC),
        b"alac" => {
            let mut cookie = chunk(source, "kuki")?;
            // Older files wrap the settings in two boxes, as QuickTime does.
            let start = if &cookie.array(4)? == b"frma" { 24 } else { 0 };
            params.for_codec(CODEC_ID_ALAC).with_extra_data(cookie.array::<24>(start)?.into())
        }
        _ => return Err(unsupported(format!("the codec `{}` in CAF", codec.escape_ascii()))),
    };
    Ok(params)
}

/// The body of the first chunk with this name.
fn chunk(source: &mut Source, name: &str) -> Result<Source> {
    let mut offset = 8;
    while source.len().saturating_sub(offset) >= 12 {
        let (start, size) = (offset + 12, source.uint::<8>(offset + 4, Big)?);
        if source.up_to(offset, 4)? == name.as_bytes() {
            let body = sample_bytes(source, start, size)?;
            return Ok(source.clone().slice(body));
        }
        offset = start.saturating_add(size);
    }
    Err(missing_chunk(name, offset, source))
}
