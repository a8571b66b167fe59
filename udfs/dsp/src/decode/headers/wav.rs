//! WAV, with its big-endian (RIFX) and 64-bit (RF64, BW64, Wave64) forms.

use std::ops::Range;

use super::{missing_chunk, sample_bytes};
use crate::decode::adpcm::{Adpcm, AdpcmKind};
use crate::decode::error::{DecodeError, Result, damaged, unsupported};
use crate::decode::packets;
use crate::decode::pcm::{Encoding, Pcm};
use crate::decode::quirks::starts_with_tag;
use crate::decode::source::{Endian, Source};
use crate::decode::track::{Spec, Track};

const EXTENSIBLE: u64 = 0xfffe;
/// Up to this many bytes after the samples are ignored, whatever they hold.
const MAX_JUNK_BYTES: u64 = 256;

pub(in crate::decode) fn open(mut source: Source) -> Result<Box<dyn Track>> {
    let layout = match &source.array(0)? {
        b"riff" => Layout::Wave64,
        b"RIFX" => Layout::Riff(Endian::Big),
        _ => Layout::Riff(Endian::Little),
    };
    let endian = layout.endian();
    let (mut format, mut data, mut long_data_size, mut stated_frames) = (None, None, None, None);
    let mut offset = layout.first_chunk();
    loop {
        let Some(Chunk { id, start, mut size }) = layout.chunk_at(&mut source, offset)? else {
            return Err(missing_chunk(
                if format.is_none() { "fmt" } else { "data" },
                offset,
                &source,
            ));
        };
        match &id {
            b"fmt " => format = Some(Format::read(&mut source, start, size, endian)?),
            b"ds64" => long_data_size = Some(source.uint::<8>(start + 8, endian)?),
            b"fact" => stated_frames = Some(source.uint::<4>(start, endian)?),
            b"data" => {
                let stated = long_data_size.filter(|_| size == u64::from(u32::MAX));
                let bytes = layout.data_bytes(&mut source, start, stated.unwrap_or(size))?;
                size = bytes.end - start;
                data = Some(bytes);
            }
            _ => {}
        }
        if let (Some(format), Some(data)) = (&format, &data) {
            return format.track(source.slice(data.clone()), endian, stated_frames);
        }
        offset = layout.next_chunk(&mut source, start.saturating_add(size))?;
    }
}

struct Chunk {
    id: [u8; 4],
    start: u64,
    size: u64,
}

#[derive(Clone, Copy)]
enum Layout {
    Riff(Endian),
    /// Chunks are named by GUIDs that start with RIFF's names, and sizes count the chunk's header.
    Wave64,
}

impl Layout {
    fn endian(self) -> Endian {
        match self {
            Self::Riff(endian) => endian,
            Self::Wave64 => Endian::Little,
        }
    }

    fn first_chunk(self) -> u64 {
        match self {
            Self::Riff(_) => 12,
            Self::Wave64 => 40,
        }
    }

    fn chunk_at(self, source: &mut Source, offset: u64) -> Result<Option<Chunk>> {
        let (header_bytes, size_at, counted) = match self {
            Self::Riff(_) => (8, 4, 0),
            Self::Wave64 => (24, 16, 24),
        };
        let header = source.up_to(offset, header_bytes)?;
        Ok(header.first_chunk().filter(|_| header.len() == header_bytes).map(|&id| Chunk {
            id,
            start: offset + header_bytes as u64,
            size: self.endian().uint(&header[size_at..]).saturating_sub(counted),
        }))
    }

    fn next_chunk(self, source: &mut Source, end: u64) -> Result<u64> {
        Ok(match self {
            Self::Wave64 => end.checked_next_multiple_of(8).unwrap_or(end),
            // Some writers do not pad a chunk of odd size. No chunk name starts with a zero byte.
            Self::Riff(_) if source.up_to(end, 1)? == [0] => end + 1,
            Self::Riff(_) => end,
        })
    }

    /// The byte range of the samples. The RIFF size only matters if `stated` runs past the end.
    fn data_bytes(self, source: &mut Source, start: u64, stated: u64) -> Result<Range<u64>> {
        let Self::Riff(endian) = self else { return sample_bytes(source, start, stated) };
        let to_the_end = start..source.len();
        let present = source.len() - start;
        if stated > present {
            let is_whole = source.uint::<4>(4, endian)? + 8 == source.len();
            return if is_whole { Ok(to_the_end) } else { sample_bytes(source, start, stated) };
        }
        // The stated size is too small if the recorder crashed, or if the size overflowed at 4 GiB.
        let end = start + stated;
        let is_junk =
            stated > 0 && (present - stated <= MAX_JUNK_BYTES || is_zero_from(source, end)?);
        Ok(if is_junk || self.is_metadata_at(source, end)? { start..end } else { to_the_end })
    }

    fn is_metadata_at(self, source: &mut Source, end: u64) -> Result<bool> {
        let offset = self.next_chunk(source, end)?;
        let is_chunk = self.chunk_at(source, offset)?.is_some_and(|Chunk { id, start, size }| {
            let is_name =
                id.iter().all(|byte| byte.is_ascii_alphanumeric() || b" _".contains(byte));
            is_name && (start + size <= source.len() || matches!(&id, b"LIST" | b"id3 "))
        });
        Ok(is_chunk || starts_with_tag(source.up_to(offset, 16)?))
    }
}

fn is_zero_from(source: &mut Source, mut offset: u64) -> Result<bool> {
    while offset < source.len() {
        let bytes = source.at_least(offset, 1)?;
        if bytes.iter().any(|&byte| byte != 0) {
            return Ok(false);
        }
        offset += bytes.len() as u64;
    }
    Ok(true)
}

/// The `fmt ` chunk.
struct Format {
    tag: u64,
    spec: Spec,
    block_bytes: u64,
    bits: u64,
}

impl Format {
    fn read(source: &mut Source, start: u64, size: u64, endian: Endian) -> Result<Self> {
        if size < 16 {
            return Err(damaged("its `fmt` chunk is too short"));
        }
        let fields = source.array::<16>(start)?;
        let field = |bytes: Range<usize>| endian.uint(&fields[bytes]);
        let tag = match field(0..2) {
            // The real tag starts a GUID. Some RIFX writers swap the halves of its first field.
            EXTENSIBLE if size >= 40 => {
                source.uint::<2>(start + 24, endian)? | source.uint::<2>(start + 26, endian)?
            }
            tag => tag,
        };
        let spec = Spec::new(field(4..8), field(2..4))?;
        Ok(Self { tag, spec, block_bytes: field(12..14), bits: field(14..16) })
    }

    /// A block may pad a sample to more bytes than its bits need. Other block sizes are ignored.
    fn sample_bytes(&self) -> u64 {
        let (needed, channels) = (self.bits.div_ceil(8), self.spec.channels as u64);
        let given = self.block_bytes / channels;
        let is_padded = self.block_bytes.is_multiple_of(channels)
            && needed > 2
            && (needed..=8).contains(&given);
        if is_padded || needed == 0 { given } else { needed }
    }

    fn track(&self, data: Source, endian: Endian, frames: Option<u64>) -> Result<Box<dyn Track>> {
        let encoding = match (self.tag, self.sample_bytes()) {
            (0x01, 1) => Encoding::Unsigned8,
            (0x01, bytes) => Encoding::signed(bytes, endian)?,
            (0x03, bytes) => Encoding::float(bytes, endian)?,
            (0x06, _) => Encoding::ALaw,
            (0x07, _) => Encoding::MuLaw,
            (0x02 | 0x11, _) if self.bits == 4 => {
                let kind = if self.tag == 0x02 { AdpcmKind::Microsoft } else { AdpcmKind::Ima };
                let block_bytes = self.block_bytes as usize;
                return Ok(Box::new(Adpcm::new(data, self.spec, kind, block_bytes, frames)?));
            }
            (0x50 | 0x55, _) => {
                return packets::open_mpeg(data)?.ok_or_else(|| damaged("it has no MPEG frames"));
            }
            _ => return Err(self.unsupported()),
        };
        Ok(Box::new(Pcm { data, spec: self.spec, encoding }))
    }

    fn unsupported(&self) -> DecodeError {
        let codec = match self.tag {
            0x02 | 0x11 => &format!("{}-bit ADPCM", self.bits),
            0x14 | 0x40 | 0x45 | 0x64 => "G.721, G.723 or G.726 ADPCM",
            0x20 => "Yamaha ADPCM",
            0x31 => "GSM 6.10",
            0x38 => "NMS ADPCM",
            0x65 | 0x28f => "G.722",
            tag => &format!("the codec with tag {tag:#06x}"),
        };
        unsupported(format!("{codec} in WAV"))
    }
}
