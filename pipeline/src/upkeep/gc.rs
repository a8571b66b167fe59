//! Frees the room of old versions, of orphans, and of the dead parts of packs.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::path::Path;
use std::time::SystemTime;

use arrow::array::{ArrayRef, RecordBatch};
use serde::Serialize;
use wavefeed_datasets::store::{Contents, PackWriter, Store, Writer, tensors};
use wavefeed_udfs::{Location, PackId, Packs, TENSOR, TensorBuilder};

use crate::Progress;
use crate::error::{BuildError, Result};
use crate::receipt::Receipt;

/// What is moved goes into packs of about this size.
const PACK_BYTES: u64 = 256 << 20;

/// What `gc` may take.
#[derive(Clone, Copy, Debug)]
pub struct GcOptions {
    /// How many of the newest versions stay, besides those that are tagged or open. At least one does.
    pub keep: usize,
    /// Only say what would go.
    pub dry_run: bool,
}

/// What `gc` did, or would do.
#[derive(Clone, Debug, Default, Serialize)]
pub struct GcReport {
    /// Versions dropped.
    pub versions_removed: Vec<u64>,
    /// Old versions that stay because a feed or a query has them open.
    pub versions_in_use: Vec<u64>,
    /// Packs removed, the repacked ones included.
    pub packs_removed: u64,
    /// Packs that were mostly dead. Moving what lived in them makes a version with the same rows.
    pub packs_repacked: u64,
    /// The room gained.
    pub bytes_freed: u64,
}

/// The payloads of some cells: for each pack, offset → size.
#[derive(Default)]
struct Live(HashMap<PackId, HashMap<u64, u64>>);

impl Live {
    fn add<'a>(&mut self, columns: impl IntoIterator<Item = &'a ArrayRef>) {
        for tensor in columns.into_iter().flat_map(tensors).flatten() {
            if let Some(location) = tensor.location() {
                self.0
                    .entry(location.pack)
                    .or_default()
                    .insert(location.offset, tensor.format().bytes() as u64);
            }
        }
    }

    fn bytes_in(&self, pack: PackId) -> u64 {
        self.0.get(&pack).map_or(0, |payloads| payloads.values().sum())
    }
}

/// Takes what no kept version, no tag, no running feed and no unfinished build needs.
pub fn gc(dataset: &Path, options: GcOptions, progress: &Progress) -> Result<GcReport> {
    let store = Store::open(dataset)?;
    let writer = progress.lock(&store)?;
    let versions = store.versions()?;
    let mut report = GcReport::default();

    // `pinned` is what anything but the newest version needs.
    let (mut pinned, mut newest, mut retired) = (Live::default(), Live::default(), Vec::new());
    Receipt::read_all(&store)?
        .iter()
        .for_each(|receipt| pinned.add(receipt.columns().map(|(_, cells)| cells)));
    let unfinished: Vec<_> = pinned.0.keys().copied().collect();
    for (age, version) in versions.iter().rev().enumerate() {
        let may_go = age >= options.keep.max(1) && version.tags.is_empty();
        if may_go && let Some(idle) = writer.retire(version.number)? {
            retired.push(idle);
            continue;
        }
        report.versions_in_use.extend(may_go.then_some(version.number));
        let cells = store.at(Some(&version.number.to_string()))?.read_tensors()?;
        if age == 0 { &mut newest } else { &mut pinned }.add(cells.columns());
    }

    // Repacking frees nothing unless the version that it replaces can go.
    let packs = store.packs()?;
    let replaceable = versions
        .last()
        .filter(|last| options.keep <= 1 && last.tags.is_empty())
        .map(|last| last.number);
    let is_idle = replaceable.map(|number| writer.retire(number)).transpose()?.flatten().is_some();
    let is_sparse = |(pack, size): &(&PackId, &u64)| {
        is_idle
            && !pinned.0.contains_key(pack)
            && (1..size.div_ceil(2)).contains(&newest.bytes_in(**pack))
    };
    let mut sparse: HashSet<_> = packs.iter().filter(is_sparse).map(|(pack, _)| *pack).collect();
    if let Some(number) = replaceable.filter(|_| !sparse.is_empty()) {
        if !options.dry_run {
            repack(&writer, &sparse)?;
        }
        match writer.retire(number)? {
            Some(idle) => retired.push(idle),
            // A reader came meanwhile, and needs the old packs.
            None => sparse.clear(),
        }
    }

    let is_needed = |pack: &PackId| {
        pinned.0.contains_key(pack) || (newest.0.contains_key(pack) && !sparse.contains(pack))
    };
    let dead: BTreeMap<_, _> = packs.into_iter().filter(|(pack, _)| !is_needed(pack)).collect();
    report.versions_removed = retired.iter().map(|retired| retired.version).collect();
    report.versions_removed.sort_unstable();
    let spare = writer.spare_files(&report.versions_removed)?;
    let spare_bytes: u64 =
        spare.iter().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum();
    report.bytes_freed =
        spare_bytes + dead.iter().map(|(pack, size)| size - newest.bytes_in(*pack)).sum::<u64>();
    (report.packs_removed, report.packs_repacked) = (dead.len() as u64, sparse.len() as u64);

    if !options.dry_run {
        for pack in unfinished.into_iter().filter_map(|pack| File::open(store.pack_path(pack)).ok())
        {
            pack.set_modified(SystemTime::now()).map_err(BuildError::io(&store.packs_folder()))?;
        }
        writer.drop_versions(retired)?;
        let files = dead.keys().map(|pack| store.pack_path(*pack)).chain(spare);
        files
            .filter(|path| path.exists())
            .try_for_each(|path| fs::remove_file(&path).map_err(BuildError::io(&path)))?;
    }
    Ok(report)
}

/// Commits the newest version again with its payloads moved out of the `sparse` packs.
fn repack(writer: &Writer, sparse: &HashSet<PackId>) -> Result<()> {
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
    writer.commit(Contents { rows, ..contents }, newest.record().origin.clone(), "gc")?;
    Ok(())
}
