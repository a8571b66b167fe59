//! How large the selected rows' payloads are, and in what order they lie in their packs.

use arrow::array::ArrayRef;
use indexmap::IndexSet;
use rayon::prelude::*;
use wavefeed_store::Sections;
use wavefeed_tensor::{Format, Leaf, Leaves, Location, PackId};
use xxhash_rust::xxh3::xxh3_64;

use crate::error::Result;
use crate::sampler::Placement;
use crate::selection::Selection;

/// A row is fetched whole if its crops leave no more than this many bytes unused, which take about
/// as long as a request of their own would.
const MAX_UNUSED_BYTES: usize = 256 << 10;

/// A larger row is a large read by itself.
const MAX_ROW_BYTES: usize = 8 << 20;

/// The query's order is kept unless it jumps among packs more often than this, and more often than
/// once in `RUN_ROWS` rows and in `RUN_BYTES`. How a build cut its packs then changes no epoch.
const FREE_JUMPS: u64 = 256;
const RUN_ROWS: u64 = 100;
const RUN_BYTES: u64 = 1 << 20;

/// Reads the stored tensors among some rows' inputs.
pub(crate) struct StoredInputs<'a>(Vec<Leaves<'a>>);

impl<'a> StoredInputs<'a> {
    pub(crate) fn new(inputs: &'a [ArrayRef]) -> Self {
        Self(inputs.iter().filter_map(|input| Leaves::new(input)).collect())
    }

    pub(crate) fn visit(&self, row: usize, mut visit: impl FnMut(&Format, &Location)) {
        for input in &self.0 {
            input.visit(row, &mut |leaf| {
                if let Some(Leaf::Tensor(tensor)) = leaf {
                    tensor.location().into_iter().for_each(|at| visit(tensor.format(), at));
                }
            });
        }
    }
}

/// Returns `None` if no row would gain from a large read. Nothing here depends on what a repack
/// changes, which is why sizes are those of the values, before compression.
pub(crate) fn scan(selection: &Selection) -> Result<Option<Placement>> {
    let (mut bytes, mut jumps, mut last) = (Vec::with_capacity(selection.rows()), 0, (0, 0));
    let mut places = Places::new(selection);
    for part in selection.parts() {
        let part = part?;
        let (stored, mut delivered) = (StoredInputs::new(part.inputs()), None);
        for row in 0..part.len() {
            let (mut size, mut seconds) = (0, 0.0_f64);
            stored.visit(row, |format, _| {
                (size, seconds) = (size + format.bytes(), seconds.max(format.seconds()));
            });
            if size > MAX_UNUSED_BYTES && delivered.is_none() {
                delivered = Some(part.longest_outputs(&selection.query.program)?);
            }
            let used = delivered.as_ref().and_then(|all| all[row]).map_or(1.0, |it| it / seconds);
            let is_cropped = size as f64 * (1.0 - used) > MAX_UNUSED_BYTES as f64;
            bytes.push(if is_cropped || size > MAX_ROW_BYTES { 0 } else { size as u32 });

            let place = places.of(&stored, row);
            jumps += u64::from(place.0 != last.0 || place.1 < last.1);
            last = place;
        }
    }
    let total: u64 = bytes.iter().copied().map(u64::from).sum();
    if total == 0 {
        return Ok(None);
    }
    let is_scattered = jumps > FREE_JUMPS.max(bytes.len() as u64 / RUN_ROWS).max(total / RUN_BYTES);
    let order = is_scattered.then(|| pack_order(selection)).transpose()?;
    let digest = order.as_ref().map(|rows| format!("{:016x}", xxh3_64(bytemuck::cast_slice(rows))));
    Ok(Some(Placement { bytes, order, digest }))
}

fn pack_order(selection: &Selection) -> Result<Vec<u32>> {
    let (mut places, mut rows) = (Places::new(selection), Vec::with_capacity(selection.rows()));
    for part in selection.parts() {
        let part = part?;
        let stored = StoredInputs::new(part.inputs());
        for row in 0..part.len() {
            let (section, offset) = places.of(&stored, row);
            rows.push((section, offset, (part.first + row) as u32));
        }
    }
    rows.par_sort_unstable();
    Ok(rows.iter().map(|&(.., row)| row).collect())
}

/// Gives the place of each row in turn: the section and the offset of its first payload. Sections
/// are numbered in order of first appearance. A row with no payload stays with the one before.
struct Places {
    sections: Sections,
    numbers: IndexSet<(PackId, usize), foldhash::fast::RandomState>,
    last: (u32, u64),
}

impl Places {
    fn new(selection: &Selection) -> Self {
        let mut sections = Sections::default();
        let versions = selection.query.snapshot.iter().chain(&selection.query.borrowed);
        versions.for_each(|version| sections.extend(&version.record().sections));
        Self { sections, numbers: IndexSet::default(), last: (0, 0) }
    }

    fn of(&mut self, stored: &StoredInputs<'_>, row: usize) -> (u32, u64) {
        let mut first = None;
        stored.visit(row, |_, at| first = first.or(Some(*at)));
        if let Some(at) = first {
            self.last = (self.numbers.insert_full(self.sections.of(&at)).0 as u32, at.offset);
        }
        self.last
    }
}
