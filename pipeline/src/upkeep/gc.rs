//! Frees the room of old versions, of orphans, and of the dead parts of packs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use arrow::array::ArrayRef;
use foldhash::{HashMap, HashSet};
use serde::Serialize;
use wavefeed_datasets::store::{Retired, Store, Writer, tensors};
use wavefeed_udfs::PackId;

use super::repack::repack;
use crate::error::Result;
use crate::receipt::Receipt;
use crate::{Progress, remote};

/// What `gc` may take.
#[derive(Clone, Copy, Debug)]
pub struct GcOptions {
    /// How many of the newest versions stay, besides those that are tagged or open. At least one does.
    pub keep: usize,
    /// Take the work of unfinished builds too.
    pub unfinished: bool,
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
    /// The payloads that stay for unfinished builds.
    pub bytes_unfinished: u64,
}

/// The payloads of some cells: for each pack, offset → size.
#[derive(Default)]
struct Live(HashMap<PackId, HashMap<u64, u64>>);

impl Live {
    fn add<'a>(&mut self, columns: impl IntoIterator<Item = &'a ArrayRef>) {
        for tensor in columns.into_iter().flat_map(tensors).flatten() {
            if let Some(location) = tensor.location() {
                let payloads = self.0.entry(location.pack).or_default();
                payloads.insert(location.offset, tensor.format().bytes() as u64);
            }
        }
    }

    fn has(&self, pack: PackId) -> bool {
        self.0.contains_key(&pack)
    }

    fn bytes_in(&self, pack: PackId) -> u64 {
        self.0.get(&pack).map_or(0, |payloads| payloads.values().sum())
    }
}

/// Takes what no kept version, no tag, no running feed and no unfinished build needs.
pub fn gc(dataset: &Path, options: GcOptions, progress: &Progress) -> Result<GcReport> {
    let store = Store::open(dataset)?;
    let writer = progress.lock(&store)?;
    let mut broom = Broom {
        writer: &writer,
        dry_run: options.dry_run,
        report: GcReport::default(),
        spare: BTreeMap::new(),
    };
    if !options.dry_run {
        remote::withdraw_orders(&store)?;
    }

    // `pinned` is what anything but the newest version needs.
    let (mut pinned, mut newest, mut retired) = (Live::default(), Live::default(), Vec::new());
    let mut receipts = Receipt::read_all(&store)?;
    if options.unfinished {
        broom.remove(receipts.drain(..).map(|receipt| receipt.path))?;
    }
    receipts.iter().for_each(|receipt| pinned.add(receipt.columns().map(|(_, cells)| cells)));
    broom.report.bytes_unfinished = pinned.0.keys().map(|pack| pinned.bytes_in(*pack)).sum();

    let versions = store.versions()?;
    for (age, version) in versions.iter().rev().enumerate() {
        let may_go = age >= options.keep.max(1) && version.tags.is_empty();
        if may_go && let Some(idle) = writer.retire(version.number)? {
            retired.push(idle);
            continue;
        }
        broom.report.versions_in_use.extend(may_go.then_some(version.number));
        let cells = store.at(Some(&version.number.to_string()))?.read_tensors()?;
        if age == 0 { &mut newest } else { &mut pinned }.add(cells.columns());
    }
    let mut packs = store.packs()?;
    packs.retain(|pack, _| !pinned.has(*pack));
    // This comes first, since repacking needs room on a disk that may be full.
    broom.sweep(retired, packs.iter().filter(|(pack, _)| !newest.has(**pack)), &newest)?;

    // Repacking frees nothing unless the version that it replaces can go.
    packs.retain(|pack, size| (1..size.div_ceil(2)).contains(&newest.bytes_in(*pack)));
    let replaceable = versions.last().filter(|last| options.keep <= 1 && last.tags.is_empty());
    if let Some(last) = replaceable.filter(|_| !packs.is_empty())
        && writer.retire(last.number)?.is_some()
    {
        if !options.dry_run {
            repack(&writer, &packs.keys().copied().collect::<HashSet<_>>())?;
        }
        // A reader may have come meanwhile, and then needs the old packs.
        if let Some(idle) = writer.retire(last.number)? {
            broom.sweep(vec![idle], packs.iter(), &newest)?;
            broom.report.packs_repacked = packs.len() as u64;
        }
    }
    broom.report.bytes_freed += broom.spare.values().sum::<u64>();
    broom.report.versions_removed.sort_unstable();
    Ok(broom.report)
}

/// Removes things and counts them, or in a dry run only counts.
struct Broom<'a> {
    writer: &'a Writer,
    dry_run: bool,
    report: GcReport,
    /// The sizes of the tables and lists of rejects that have gone.
    spare: BTreeMap<PathBuf, u64>,
}

impl Broom<'_> {
    fn sweep<'p>(
        &mut self,
        versions: Vec<Retired>,
        packs: impl Iterator<Item = (&'p PackId, &'p u64)>,
        moved: &Live,
    ) -> Result<()> {
        self.report.versions_removed.extend(versions.iter().map(|retired| retired.version));
        let mut paths = Vec::new();
        for file in self.writer.spare_files(&self.report.versions_removed)? {
            self.spare.insert(file.path.clone(), file.size.unwrap_or(0));
            paths.push(file.path);
        }
        for (&pack, size) in packs {
            self.report.packs_removed += 1;
            self.report.bytes_freed += size - moved.bytes_in(pack);
            paths.push(self.writer.store().pack_path(pack));
        }
        if !self.dry_run {
            self.writer.drop_versions(versions)?;
        }
        self.remove(paths)
    }

    fn remove(&self, paths: impl IntoIterator<Item = PathBuf>) -> Result<()> {
        if self.dry_run { Ok(()) } else { Ok(self.writer.remove(&Vec::from_iter(paths))?) }
    }
}
