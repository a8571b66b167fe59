//! One request for many payloads that lie close together.

use std::ops::Range;

use bytes::Bytes;

use super::files::{Fetched, MAX_GAP_BYTES, PackFiles};
use super::{Location, PackId};

/// A longer range would be no faster for each byte, and several requests share the work.
const MAX_BYTES: u64 = 8 << 20;

/// A range of a pack, and the payloads in it. Each has the number of the batch that wants it.
#[derive(Debug)]
pub struct LargeRead {
    pack: PackId,
    range: Range<u64>,
    wanted: Vec<(usize, Range<u64>)>,
}

impl LargeRead {
    /// The reads that give these payloads, those for the earliest batches first.
    pub fn covering(mut wanted: Vec<(usize, Location)>) -> Vec<Self> {
        wanted.sort_unstable_by_key(|(batch, at)| (at.key(), *batch));
        wanted.dedup();
        let mut reads = Vec::<Self>::new();
        for (batch, at) in wanted {
            let own = at.extent();
            let can_take = |read: &&mut Self| {
                read.pack == at.pack
                    && own.start <= read.range.end.saturating_add(MAX_GAP_BYTES)
                    && own.end - read.range.start <= MAX_BYTES
            };
            match reads.last_mut().filter(can_take) {
                Some(read) => {
                    read.range.end = read.range.end.max(own.end);
                    read.wanted.push((batch, own));
                }
                None => reads.push(Self {
                    pack: at.pack,
                    range: own.clone(),
                    wanted: vec![(batch, own)],
                }),
            }
        }
        reads.sort_by_cached_key(|read| read.batches().min());
        reads
    }

    /// The batch of each payload.
    pub fn batches(&self) -> impl Iterator<Item = usize> {
        self.wanted.iter().map(|&(batch, _)| batch)
    }

    /// The bytes of the request, or of its payloads if some are wanted often enough to take more.
    pub fn bytes(&self) -> u64 {
        (self.range.end - self.range.start).max(self.payload_bytes())
    }

    /// The memory that its payloads take once they are fetched.
    pub fn payload_bytes(&self) -> u64 {
        self.wanted.iter().map(|(_, range)| range.end - range.start).sum()
    }

    /// Each payload is copied out, so that its memory is free as soon as its batch is built. That
    /// gains nothing if no later read waits for the memory, and the range has no gaps.
    pub(super) fn fetch(&self, files: &PackFiles, is_last: bool) -> Option<Vec<Fetched>> {
        let shares = is_last && self.wanted.windows(2).all(|pair| pair[0].1.end == pair[1].1.start);
        let bytes = files.fetch(&*files.open(self.pack).ok()?, self.range.clone()).ok()?;
        let payload = |(_, own): &(usize, Range<u64>)| {
            let [start, end] = [own.start, own.end].map(|it| (it - self.range.start) as usize);
            let part = bytes.get(start..end)?;
            let part = if shares { bytes.slice_ref(part) } else { Bytes::copy_from_slice(part) };
            Some(Fetched::new(self.pack, own.start, part))
        };
        self.wanted.iter().map(payload).collect()
    }
}
