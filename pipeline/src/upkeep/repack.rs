//! Moves the living payloads out of packs that are mostly dead.

use arrow::array::RecordBatch;
use foldhash::{HashMap, HashMapExt, HashSet};
use wavefeed_datasets::store::{Action, Contents, PackWriter, Snapshot, Writer, tensors};
use wavefeed_udfs::{Location, PackId, Packs, TENSOR, TensorBuilder};

use crate::error::Result;

/// What is moved goes into packs of about this size.
const PACK_BYTES: u64 = 256 << 20;

/// Commits the newest version again with its payloads moved out of the `sparse` packs.
pub(super) fn repack(writer: &Writer, sparse: &HashSet<PackId>) -> Result<Snapshot> {
    let store = writer.store();
    let newest = store.at(None)?;
    let contents = newest.contents()?;
    let packs = Packs::default();
    packs.add_folder(&store.packs_folder());

    let (mut pack, mut moved) = (PackWriter::new(store), HashMap::<_, Location>::new());
    let mut columns = contents.rows.columns().to_vec();
    for column in columns.iter_mut().filter(|column| *column.data_type() == TENSOR) {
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
                    std::mem::replace(&mut pack, PackWriter::new(store)).finish()?;
                }
                let old = (location.pack, location.offset);
                location = moved
                    .get(&old)
                    .map_or_else(|| pack.append(&tensor.bytes(&packs)?), |&new| Ok(new))?;
                moved.insert(old, location);
            }
            cells.push_stored(tensor.format(), &location);
        }
        *column = cells.finish();
    }
    pack.finish()?;
    let rows = RecordBatch::try_new(contents.rows.schema(), columns)?;
    Ok(writer.commit(Contents { rows, ..contents }, Action::Repack(&newest))?)
}
