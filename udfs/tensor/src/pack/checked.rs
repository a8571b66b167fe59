//! Remembers which raw blocks of a pack have passed their check, in one bit for every 4 KiB.

use std::ops::Range;
use std::sync::{PoisonError, RwLock};

use super::Payload;
use super::blocks::BLOCK_BYTES;

/// A full block's bit is its offset in the pack divided by its size, which no other full block
/// shares. A payload's short last block could share that with the next payload, so it goes with
/// the block before it. A payload with no full block is checked every time.
#[derive(Debug, Default)]
pub(super) struct Checked(RwLock<Vec<u64>>);

impl Checked {
    /// The blocks that a read goes through, or `None` if it takes just the wanted bytes. A whole raw
    /// payload is checked without its index, and a part of one that has no index cannot be checked.
    pub(super) fn blocks_to_read(&self, payload: &Payload) -> Option<Range<usize>> {
        if payload.is_compressed() {
            Some(payload.blocks())
        } else if payload.is_whole() || !payload.location.has_index() {
            None
        } else {
            self.lacking(payload)
        }
    }

    /// The blocks that must be checked before these values are used, if any.
    fn lacking(&self, payload: &Payload) -> Option<Range<usize>> {
        let (blocks, full) = (payload.blocks(), payload.whole / BLOCK_BYTES);
        let blocks = match blocks.end < full {
            true => blocks,
            false => blocks.start.min(full.saturating_sub(1))..payload.block_count(),
        };
        let words = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let is_set = |bit: usize| words.get(bit / 64).is_some_and(|it| it >> (bit % 64) & 1 == 1);
        (full == 0 || !bits(payload, &blocks).all(is_set)).then_some(blocks)
    }

    /// Notes that the blocks that were [lacking](Self::lacking) have passed.
    pub(super) fn add(&self, payload: &Payload, blocks: &Range<usize>) {
        let mut words = self.0.write().unwrap_or_else(PoisonError::into_inner);
        for bit in bits(payload, blocks) {
            if words.len() <= bit / 64 {
                words.resize(bit / 64 + 1, 0);
            }
            words[bit / 64] |= 1 << (bit % 64);
        }
    }
}

fn bits(payload: &Payload, blocks: &Range<usize>) -> Range<usize> {
    let first = payload.location.offset as usize / BLOCK_BYTES;
    first + blocks.start..first + blocks.end.min(payload.whole / BLOCK_BYTES)
}
