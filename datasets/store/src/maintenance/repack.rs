//! Moves the payloads that are still in use out of packs that are tiny or mostly unreferenced.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::is_not_null;
use arrow::compute::kernels::zip::zip;
use foldhash::HashSet;
use itertools::Itertools;
use wavefeed_spool::{Key, SpoolMap, SpoolWriter};
use wavefeed_tensor::{PackId, PackWriter, Packs, TENSOR, Tensor, TensorBuilder, tensors};
use xxhash_rust::xxh3::xxh3_128;

use crate::error::Result;
use crate::{Action, Contents, Snapshot, Store, StoreError, Writer};

/// The target size of the new packs.
const PACK_BYTES: u64 = 256 << 20;

/// The payloads of this many rows are prefetched together, except the large ones.
const PREFETCH_ROWS: usize = 256;
const MAX_PREFETCHED_PAYLOAD_BYTES: u32 = 1 << 20;

/// Commits the newest version again with its payloads moved out of the `old` packs.
pub(super) fn repack(writer: &Writer, old: &HashSet<PackId>) -> Result<Snapshot> {
    let store = writer.store();
    let newest = store.at(None)?;
    let mut contents = newest.contents()?;
    let packs = Packs::default();
    packs.add_folder(&store.packs_folder());

    let mut mover =
        Mover { store, packs: &packs, old, pack: store.new_pack(), moved: SpoolMap::default() };
    let move_part = |part: Result<RecordBatch, _>| -> Result<_> {
        let (schema, columns, _) = part?.into_parts();
        let columns = columns.iter().map(|column| mover.move_column(column));
        Ok(RecordBatch::try_new(schema, columns.collect::<Result<_>>()?)?)
    };
    let parts = contents.rows.parts().map(move_part);
    let rows = SpoolWriter::write_all(contents.rows.schema().clone(), parts)?;
    for mut cells in Vec::from_iter(contents.stage_cells()) {
        cells.values = mover.move_column(&cells.values)?;
        contents.attachments.extend([cells.to_attachment()?]);
    }
    mover.pack.finish()?;
    writer.commit(Contents { rows, ..contents }, Action::Repack(&newest))
}

/// Copies payloads from the old packs to new ones, each only once.
struct Mover<'a> {
    store: &'a Store,
    packs: &'a Packs,
    old: &'a HashSet<PackId>,
    pack: PackWriter,
    /// Each moved tensor in its new place, by the [`Self::key`] of its old one.
    moved: SpoolMap,
}

impl Mover<'_> {
    fn move_column(&mut self, column: &ArrayRef) -> Result<ArrayRef> {
        if *column.data_type() != TENSOR {
            return Ok(column.clone());
        }
        for first in (0..column.len()).step_by(PREFETCH_ROWS) {
            self.copy(&column.slice(first, PREFETCH_ROWS.min(column.len() - first)))?;
        }
        let keys = tensors(column).map(|tensor| self.key(&tensor?));
        let (moved, _) =
            self.moved.get(&Vec::from_iter(keys.map(Option::unwrap_or_default)), &TENSOR)?;
        Ok(zip(&is_not_null(&moved)?, &moved, column)?)
    }

    /// Copies those of these tensors that are in an old pack and have not been moved.
    fn copy(&mut self, column: &ArrayRef) -> Result<()> {
        let keyed = tensors(column).flatten().filter_map(|it| Some((self.key(&it)?, it)));
        let new = keyed.filter(|(key, _)| !self.moved.contains(key)).unique_by(|(key, _)| *key);
        let (keys, new): (Vec<_>, Vec<_>) = new.unzip();
        let (packs, small) = (self.packs, new.iter().filter_map(Tensor::payload));
        let _ahead =
            packs.prefetch(small.filter(|it| it.location.size <= MAX_PREFETCHED_PAYLOAD_BYTES));
        let mut copies = TensorBuilder::with_capacity(new.len());
        for tensor in &new {
            if self.pack.size() >= PACK_BYTES {
                std::mem::replace(&mut self.pack, self.store.new_pack()).finish()?;
            }
            copies.push_stored(tensor.format(), &self.pack.append::<StoreError>(tensor, packs)?);
        }
        Ok(self.moved.insert(keys.into_iter().map(Some), &copies.finish())?)
    }

    /// A hash of a tensor's place, if that is in an old pack.
    fn key(&self, tensor: &Tensor<'_>) -> Option<Key> {
        let at = tensor.location().filter(|at| self.old.contains(&at.pack))?;
        let place = [at.pack.to_bytes(), u128::from(at.offset).to_le_bytes()];
        Some(xxh3_128(place.as_flattened()).to_le_bytes())
    }
}
