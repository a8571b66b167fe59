//! Moves the payloads that are still in use out of packs that are tiny or mostly unreferenced.
//!
//! A feed's large reads follow the order of payloads in their packs, and a saved feed must resume
//! after a repack. So each old pack keeps its order, and becomes a section of a new pack.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::is_not_null;
use arrow::compute::kernels::zip::zip;
use foldhash::{HashMap, HashSet};
use wavefeed_spool::{Key, SpoolMap, SpoolWriter};
use wavefeed_tensor::{
    Format, Location, PackId, PackWriter, Packs, TENSOR, Tensor, TensorBuilder, payloads, tensors,
};
use xxhash_rust::xxh3::xxh3_128;

use crate::error::Result;
use crate::{Action, Contents, Sections, Snapshot, Store, StoreError, Writer};

/// The target size of the new packs.
const PACK_BYTES: u64 = 256 << 20;

/// This many payloads are prefetched together, except the large ones.
const PREFETCHED_PAYLOADS: usize = 256;
const MAX_PREFETCHED_PAYLOAD_BYTES: u32 = 1 << 20;

/// Commits the newest version again with its payloads moved out of the `old` packs.
pub(super) fn repack(writer: &Writer, old: &HashSet<PackId>) -> Result<Snapshot> {
    let store = writer.store();
    let newest = store.at(None)?;
    let mut contents = newest.contents()?;
    let packs = Packs::default();
    packs.add_folder(&store.packs_folder());

    let before = &newest.record().sections;
    let (pack, sections, moved) = (store.new_pack(), before.without(old), SpoolMap::default());
    let mut mover = Mover { store, packs: &packs, before, pack, sections, moved };
    // A pack is copied as soon as its last tensor has been met, so few tensors wait in memory.
    let mut unmet = HashMap::<PackId, usize>::default();
    visit_stored(&contents, old, |_, at| {
        *unmet.entry(at.pack).or_default() += 1;
        Ok(())
    })?;
    let mut met = HashMap::<PackId, Vec<_>>::default();
    visit_stored(&contents, old, |format, at| {
        let waiting = met.entry(at.pack).or_default();
        waiting.push((*format, *at));
        match Some(&waiting.len()) == unmet.get(&at.pack) {
            true => mover.copy_pack(std::mem::take(waiting)),
            false => Ok(()),
        }
    })?;
    let Mover { pack, sections, moved, .. } = mover;
    pack.finish()?;

    let relocate_part = |part: Result<RecordBatch, _>| -> Result<_> {
        let (schema, columns, _) = part?.into_parts();
        let columns = columns.iter().map(|column| relocated(column, &moved));
        Ok(RecordBatch::try_new(schema, columns.collect::<Result<_>>()?)?)
    };
    let parts = contents.rows.parts().map(relocate_part);
    let rows = SpoolWriter::write_all(contents.rows.schema().clone(), parts)?;
    for mut cells in Vec::from_iter(contents.stage_cells()) {
        cells.values = relocated(&cells.values, &moved)?;
        contents.attachments.extend([cells.to_attachment()?]);
    }
    writer.commit(Contents { rows, ..contents }, Action::Repack(&newest, &sections))
}

/// Visits each tensor of the rows and the stages that is in one of these packs.
fn visit_stored(
    contents: &Contents,
    packs: &HashSet<PackId>,
    mut visit: impl FnMut(&Format, &Location) -> Result<()>,
) -> Result<()> {
    let mut visit_column = |column: &ArrayRef| {
        tensors(column).flatten().try_for_each(|tensor| {
            let location = tensor.location().filter(|at| packs.contains(&at.pack));
            location.map_or(Ok(()), |at| visit(tensor.format(), at))
        })
    };
    let fields = contents.rows.schema().fields().iter();
    let names = Vec::from_iter(fields.filter(|it| *it.data_type() == TENSOR).map(|it| it.name()));
    for part in contents.rows.select(&names)?.parts() {
        part?.columns().iter().try_for_each(&mut visit_column)?;
    }
    contents.stage_cells().try_for_each(|cells| visit_column(&cells.values))
}

/// Copies payloads from the old packs to new ones, each only once.
struct Mover<'a> {
    store: &'a Store,
    packs: &'a Packs,
    before: &'a Sections,
    pack: PackWriter,
    sections: Sections,
    /// Each moved tensor in its new place, by the [`key`] of its old one.
    moved: SpoolMap,
}

impl Mover<'_> {
    /// Copies all the tensors of one pack.
    fn copy_pack(&mut self, mut stored: Vec<(Format, Location)>) -> Result<()> {
        stored.sort_by_key(|(_, at)| at.offset);
        stored.dedup_by_key(|(_, at)| at.offset);
        let before = self.before;
        for section in stored.chunk_by(|(_, a), (_, b)| before.of(a) == before.of(b)) {
            if self.pack.size() >= PACK_BYTES {
                std::mem::replace(&mut self.pack, self.store.new_pack()).finish()?;
            }
            for (index, chunk) in section.chunks(PREFETCHED_PAYLOADS).enumerate() {
                let copies = self.copy(chunk)?;
                if let Some(first) = payloads(&copies).next().filter(|_| index == 0) {
                    self.sections.begin_at(&first.location);
                }
                self.moved.insert(chunk.iter().map(|(_, at)| Some(key(at))), &copies)?;
            }
        }
        Ok(())
    }

    fn copy(&mut self, stored: &[(Format, Location)]) -> Result<ArrayRef> {
        let mut column = TensorBuilder::with_capacity(stored.len());
        stored.iter().for_each(|(format, at)| column.push_stored(format, at));
        let (column, packs) = (column.finish(), self.packs);
        let small = payloads(&column).filter(|it| it.location.size <= MAX_PREFETCHED_PAYLOAD_BYTES);
        let _ahead = packs.prefetch(small);
        let mut copies = TensorBuilder::with_capacity(stored.len());
        for tensor in tensors(&column).flatten() {
            copies.push_stored(tensor.format(), &self.pack.append::<StoreError>(&tensor, packs)?);
        }
        Ok(copies.finish())
    }
}

/// A column with each moved tensor in its new place.
fn relocated(column: &ArrayRef, moved: &SpoolMap) -> Result<ArrayRef> {
    if *column.data_type() != TENSOR {
        return Ok(column.clone());
    }
    let keys = tensors(column).map(|tensor| tensor.as_ref().and_then(Tensor::location).map(key));
    let (moved, _) = moved.get(&Vec::from_iter(keys.map(Option::unwrap_or_default)), &TENSOR)?;
    Ok(zip(&is_not_null(&moved)?, &moved, column)?)
}

/// A hash of a payload's place.
fn key(at: &Location) -> Key {
    let place = [at.pack.to_bytes(), u128::from(at.offset).to_le_bytes()];
    xxh3_128(place.as_flattened()).to_le_bytes()
}
