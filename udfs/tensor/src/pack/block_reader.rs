//! Finds some of a payload's blocks through its index, reads them and checks them.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;
use wavefeed_dsp::{FlacDecoder, FlacEncoder};

use super::blocks::{Block, Codec};
use super::files::{Pack, PackFiles};
use super::{Location, PackId, Payload};

/// An index in a bucket is fetched whole and kept if it is no larger than this, which saves a
/// request for each later crop.
const MAX_KEPT_INDEX_BYTES: u32 = 16 << 10;

const KEPT_INDEXES_BYTES: u64 = 64 << 20;

/// About what the cache spends on an index, besides its bytes.
const ENTRY_OVERHEAD_BYTES: u64 = 128;

#[derive(Debug)]
pub(super) struct BlockReader {
    pub(super) files: PackFiles,
    indexes: Cache<(PackId, u64), Arc<[u8]>, ByBytes>,
}

#[derive(Clone, Debug)]
struct ByBytes;

impl Weighter<(PackId, u64), Arc<[u8]>> for ByBytes {
    fn weight(&self, _: &(PackId, u64), index: &Arc<[u8]>) -> u64 {
        index.len() as u64 + ENTRY_OVERHEAD_BYTES
    }
}

/// Consecutive blocks that have passed their checks.
pub(super) struct Intact {
    /// Their stored bytes. If they are all of the payload's blocks, the index follows.
    pub(super) bytes: Vec<u8>,
    numbers: Range<usize>,
    blocks: Vec<Block>,
}

impl Default for BlockReader {
    fn default() -> Self {
        let expected = KEPT_INDEXES_BYTES / (4 * ENTRY_OVERHEAD_BYTES);
        let indexes = Cache::with_weighter(expected as usize, KEPT_INDEXES_BYTES, ByBytes);
        Self { files: PackFiles::default(), indexes }
    }
}

impl BlockReader {
    /// Reads and checks the blocks with these numbers.
    pub(super) fn read(
        &self,
        pack: &Pack,
        payload: &Payload,
        numbers: Range<usize>,
    ) -> io::Result<Intact> {
        let location = &payload.location;
        let (blocks, bytes) = if numbers.len() == payload.block_count() {
            let bytes = self.files.read_range(pack, location.extent())?;
            let index = bytes.get(location.size as usize..);
            let blocks = index.and_then(|index| payload.locate(&numbers, index));
            (blocks.ok_or_else(|| mismatch(location))?, bytes)
        } else {
            let blocks = self.locate(pack, payload, &numbers)?;
            let bytes = self.files.read_range(pack, location.range(span(&blocks)))?;
            (blocks, bytes)
        };
        let read = Intact { bytes, numbers, blocks };
        let is_intact = read.blocks.iter().all(|block| block.is_intact(read.bytes_of(block)));
        if is_intact { Ok(read) } else { Err(mismatch(location)) }
    }

    /// The ranges of the pack that [`Self::read`] will need, as far as they are known without the
    /// index, and whether that is all of them.
    pub(super) fn foresee(
        &self,
        pack: &Pack,
        payload: &Payload,
        numbers: &Range<usize>,
    ) -> ([Option<Range<u64>>; 2], bool) {
        let location = &payload.location;
        if numbers.len() == payload.block_count() {
            return ([Some(location.extent()), None], true);
        }
        let index = match keeps_index(pack, location) {
            true if self.indexes.contains_key(&location.key()) => None,
            true => Some(0..location.index_size as usize),
            false => Some(payload.entries(numbers)),
        };
        let raw = (!payload.is_compressed()).then(|| location.range(payload.values_in(numbers)));
        ([index.map(|bytes| location.index_range(bytes)), raw], !payload.is_compressed())
    }

    /// The range of the pack that holds these blocks.
    pub(super) fn range_of(
        &self,
        pack: &Pack,
        payload: &Payload,
        numbers: &Range<usize>,
    ) -> io::Result<Range<u64>> {
        self.locate(pack, payload, numbers).map(|blocks| payload.location.range(span(&blocks)))
    }

    /// Drops every copy of a payload that is damaged, so that the next read asks the bucket again.
    pub(super) fn forget(&self, pack: &Pack, location: &Location) {
        self.indexes.remove(&location.key());
        self.files.forget(pack, location.extent());
    }

    fn locate(
        &self,
        pack: &Pack,
        payload: &Payload,
        numbers: &Range<usize>,
    ) -> io::Result<Vec<Block>> {
        let (location, entries) = (&payload.location, payload.entries(numbers));
        let read = |bytes| self.files.read_range(pack, location.index_range(bytes));
        let blocks = if keeps_index(pack, location) {
            let fetch = || read(0..location.index_size as usize).map(Arc::from);
            let index = self.indexes.get_or_insert_with(&location.key(), fetch)?;
            index.get(entries).and_then(|entries| payload.locate(numbers, entries))
        } else {
            payload.locate(numbers, &read(entries)?)
        };
        blocks.ok_or_else(|| mismatch(location))
    }
}

impl Intact {
    /// Fills `out` with the payload's bytes of values from `start`, which these blocks must hold.
    pub(super) fn values_into(
        &self,
        payload: &Payload,
        start: usize,
        mut out: &mut [u8],
    ) -> io::Result<()> {
        let mut skip = start - payload.values_in(&self.numbers).start;
        let Codec::Flac { channels } = payload.codec else {
            out.copy_from_slice(&self.bytes[skip..skip + out.len()]);
            return Ok(());
        };
        let mut decoder = FlacDecoder::new(channels);
        for (number, block) in self.numbers.clone().zip(&self.blocks) {
            let header = if number == 0 { FlacEncoder::HEADER_BYTES } else { 0 };
            let frame = self.bytes_of(block).get(header..).unwrap_or_default();
            let len = out.len().min(payload.codec.block_bytes() - skip);
            let (own, rest) = std::mem::take(&mut out).split_at_mut(len);
            let first = skip / (channels * size_of::<i16>());
            decoder.decode(frame, first, own).map_err(|_| mismatch(&payload.location))?;
            (out, skip) = (rest, 0);
        }
        Ok(())
    }

    fn bytes_of(&self, block: &Block) -> &[u8] {
        &self.bytes[block.bytes.start - self.blocks[0].bytes.start..][..block.bytes.len()]
    }
}

/// The error for a payload whose bytes have changed.
pub(super) fn mismatch(location: &Location) -> io::Error {
    let cause = format!("the payload at byte {} does not match its checksum", location.offset);
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

fn keeps_index(pack: &Pack, location: &Location) -> bool {
    pack.is_remote && location.index_size <= MAX_KEPT_INDEX_BYTES
}

fn span(blocks: &[Block]) -> Range<usize> {
    blocks
        .first()
        .zip(blocks.last())
        .map_or(0..0, |(first, last)| first.bytes.start..last.bytes.end)
}
