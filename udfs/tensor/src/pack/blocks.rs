//! How a payload divides into blocks, and the index that follows it in its pack.
//!
//! The index has an entry of little-endian 32-bit words for each block: the block's checksum and,
//! if the payload is compressed, the offset of the block's end.

use std::ops::Range;

use wavefeed_dsp::FlacEncoder;
use xxhash_rust::xxh3::xxh3_64;

use super::{Location, Payload};
use crate::{Encoding, Format};

/// The size of a block that is not compressed.
pub(super) const BLOCK_BYTES: usize = 4096;

const WORD_BYTES: usize = size_of::<u32>();

/// How a payload's values are laid out in a pack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Codec {
    Raw,
    /// A FLAC file. Each block is a FLAC frame, and the first includes the file's header.
    Flac {
        channels: usize,
    },
}

impl Codec {
    pub(super) fn of(format: &Format) -> Self {
        match format.encoding {
            Encoding::Flac => Self::Flac { channels: format.channels },
            _ => Self::Raw,
        }
    }

    /// The bytes of values in every block but the last.
    pub(super) fn block_bytes(self) -> usize {
        match self {
            Self::Raw => BLOCK_BYTES,
            Self::Flac { channels } => FlacEncoder::BLOCK * channels * size_of::<i16>(),
        }
    }

    fn entry_bytes(self) -> usize {
        if self == Self::Raw { WORD_BYTES } else { 2 * WORD_BYTES }
    }
}

/// What the index says of one block.
#[derive(Clone, Debug)]
pub(super) struct Block {
    /// Its bytes, counted from the payload's first.
    pub(super) bytes: Range<usize>,
    hash: u32,
}

impl Block {
    pub(super) fn new(start: usize, bytes: &[u8]) -> Self {
        Self { bytes: start..start + bytes.len(), hash: xxh3_64(bytes) as u32 }
    }

    /// Whether these are the bytes that were written.
    pub(super) fn is_intact(&self, bytes: &[u8]) -> bool {
        xxh3_64(bytes) as u32 == self.hash
    }
}

/// What each block's hash is XORed with. It ties an index to its row, so that another payload's
/// intact blocks do not pass for this one's.
fn mask(&[a, b, c, d, ..]: &[u8; 16]) -> u32 {
    u32::from_be_bytes([a, b, c, d])
}

/// The index of a payload with these blocks and this checksum.
pub(super) fn index(codec: Codec, blocks: &[Block], checksum: &[u8; 16]) -> Vec<u8> {
    let words = |block: &Block| {
        let words = [block.hash ^ mask(checksum), block.bytes.end as u32];
        words.into_iter().take(codec.entry_bytes() / WORD_BYTES)
    };
    blocks.iter().flat_map(words).flat_map(u32::to_le_bytes).collect()
}

impl Payload {
    pub(super) fn block_count(&self) -> usize {
        self.whole.div_ceil(self.codec.block_bytes())
    }

    /// The numbers of the blocks that hold the wanted values.
    pub(super) fn blocks(&self) -> Range<usize> {
        let size = self.codec.block_bytes();
        self.start / size..(self.start + self.len).div_ceil(size)
    }

    /// The bytes of values that these blocks hold.
    pub(super) fn values_in(&self, blocks: &Range<usize>) -> Range<usize> {
        let size = self.codec.block_bytes();
        blocks.start * size..self.whole.min(blocks.end * size)
    }

    /// The bytes of the index that locate these blocks. A compressed block starts where the one
    /// before it ends.
    pub(super) fn entries(&self, blocks: &Range<usize>) -> Range<usize> {
        let first = blocks.start.saturating_sub((self.codec != Codec::Raw).into());
        first * self.codec.entry_bytes()..blocks.end * self.codec.entry_bytes()
    }

    /// Reads the [`Self::entries`] of these blocks. `None` if they cannot be right.
    pub(super) fn locate(&self, blocks: &Range<usize>, entries: &[u8]) -> Option<Vec<Block>> {
        let Location { size, checksum, .. } = &self.location;
        let mut words = entries.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
        let mut start = match self.codec {
            Codec::Flac { .. } if blocks.start > 0 => words.nth(1)? as usize,
            _ => self.values_in(blocks).start,
        };
        let next = |number: usize| {
            let hash = words.next()? ^ mask(checksum);
            let end = match self.codec {
                Codec::Raw => self.values_in(&(number..number + 1)).end,
                Codec::Flac { .. } => words.next()? as usize,
            };
            let bytes = std::mem::replace(&mut start, end)..end;
            (!bytes.is_empty() && end <= *size as usize).then_some(Block { bytes, hash })
        };
        blocks.clone().map(next).collect()
    }
}
