//! Moves the payloads that are still in use out of packs that are mostly unreferenced.

use arrow::array::RecordBatch;
use foldhash::{HashMap, HashMapExt, HashSet};
use wavefeed_tensor::{Location, PackId, Packs, TENSOR, TensorBuilder, tensors};

use crate::error::Result;
use crate::{Action, Contents, Snapshot, StoreError, Writer};

/// The target size of the new packs.
const PACK_BYTES: u64 = 256 << 20;

/// Commits the newest version again with its payloads moved out of the `sparse` packs.
pub(super) fn repack(writer: &Writer, sparse: &HashSet<PackId>) -> Result<Snapshot> {
    let store = writer.store();
    let newest = store.at(None)?;
    let mut contents = newest.contents()?;
    let packs = Packs::default();
    packs.add_folder(&store.packs_folder());

    let (mut pack, mut moved) = (store.new_pack(), HashMap::<_, Location>::new());
    let mut columns = contents.rows.columns().to_vec();
    let mut stages: Vec<_> = contents.stage_cells().collect();
    let all = columns.iter_mut().chain(stages.iter_mut().map(|cells| &mut cells.values));
    for column in all.filter(|column| *column.data_type() == TENSOR) {
        let mut cells = TensorBuilder::with_capacity(column.len());
        for tensor in tensors(column) {
            let Some((tensor, mut location)) =
                tensor.and_then(|tensor| Some((tensor, *tensor.location()?)))
            else {
                cells.push_null();
                continue;
            };
            if sparse.contains(&location.pack) {
                if pack.size() >= PACK_BYTES {
                    std::mem::replace(&mut pack, store.new_pack()).finish()?;
                }
                let old = (location.pack, location.offset);
                location = moved.get(&old).map_or_else(
                    || Ok(pack.append(&tensor.bytes(&packs)?)?),
                    |&new| Ok::<_, StoreError>(new),
                )?;
                moved.insert(old, location);
            }
            cells.push_stored(tensor.format(), &location);
        }
        *column = cells.finish();
    }
    pack.finish()?;
    for cells in stages {
        contents.attachments.extend([cells.to_attachment()?]);
    }
    let rows = RecordBatch::try_new(contents.rows.schema(), columns)?;
    writer.commit(Contents { rows, ..contents }, Action::Repack(&newest))
}
