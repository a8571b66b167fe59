//! Moves the payloads that are still in use out of packs that are tiny or mostly unreferenced.

use arrow::array::{ArrayRef, RecordBatch};
use foldhash::{HashMap, HashSet};
use wavefeed_tensor::{
    Location, PackId, PackWriter, Packs, TENSOR, Tensor, TensorBuilder, payloads, tensors,
};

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
        Mover { store, packs: &packs, old, pack: store.new_pack(), moved: HashMap::default() };
    let mut columns = contents.rows.columns().to_vec();
    let mut stages: Vec<_> = contents.stage_cells().collect();
    let all = columns.iter_mut().chain(stages.iter_mut().map(|cells| &mut cells.values));
    for column in all.filter(|column| *column.data_type() == TENSOR) {
        *column = mover.move_column(column)?;
    }
    mover.pack.finish()?;
    for cells in stages {
        contents.attachments.extend([cells.to_attachment()?]);
    }
    let rows = RecordBatch::try_new(contents.rows.schema(), columns)?;
    writer.commit(Contents { rows, ..contents }, Action::Repack(&newest))
}

/// Copies payloads from the old packs to new ones, each only once.
struct Mover<'a> {
    store: &'a Store,
    packs: &'a Packs,
    old: &'a HashSet<PackId>,
    pack: PackWriter,
    moved: HashMap<(PackId, u64), Location>,
}

impl Mover<'_> {
    fn move_column(&mut self, column: &ArrayRef) -> Result<ArrayRef> {
        let (packs, old) = (self.packs, self.old);
        let mut cells = TensorBuilder::with_capacity(column.len());
        for first in (0..column.len()).step_by(PREFETCH_ROWS) {
            let rows = column.slice(first, PREFETCH_ROWS.min(column.len() - first));
            let _ahead = packs.prefetch(payloads(&rows).filter(|it| {
                old.contains(&it.location.pack) && it.location.size <= MAX_PREFETCHED_PAYLOAD_BYTES
            }));
            for tensor in tensors(&rows) {
                match tensor.and_then(|tensor| Some((tensor, *tensor.location()?))) {
                    Some((tensor, at)) => {
                        cells.push_stored(tensor.format(), &self.place(&tensor, at)?)
                    }
                    None => cells.push_null(),
                }
            }
        }
        Ok(cells.finish())
    }

    /// The location in the new version of the tensor that is `at` this one.
    fn place(&mut self, tensor: &Tensor<'_>, at: Location) -> Result<Location> {
        if !self.old.contains(&at.pack) {
            return Ok(at);
        }
        if let Some(&new) = self.moved.get(&at.key()) {
            return Ok(new);
        }
        if self.pack.size() >= PACK_BYTES {
            std::mem::replace(&mut self.pack, self.store.new_pack()).finish()?;
        }
        let new = self.pack.append::<StoreError>(tensor, self.packs)?;
        self.moved.insert(at.key(), new);
        Ok(new)
    }
}
