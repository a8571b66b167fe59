//! Frees the room of old versions, of orphans, and of the dead parts of packs.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use arrow::array::ArrayRef;
use foldhash::{HashMap, HashSet};
use serde::Serialize;
use wavefeed_files as files;
use wavefeed_tensor::{PackId, tensors};

use super::repack::repack;
use crate::checkpoint::Checkpoint;
use crate::error::Result;
use crate::writer::Retired;
use crate::{At, IfReadable, Progress, Snapshot, Store, StoreError, Writer};

/// What `gc` may take.
#[derive(Clone, Copy, Debug)]
pub struct GcOptions {
    /// How many of the newest versions stay, besides those that are tagged or open. At least one does.
    pub keep: usize,
    /// A version stays until a newer one has been there this long, since a run may resume from it.
    pub older_than: Duration,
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
    /// Old versions that stay because they were the newest less than `older_than` ago.
    pub versions_recent: Vec<u64>,
    /// Old versions that stay because they have these tags.
    pub versions_tagged: BTreeMap<u64, Vec<String>>,
    /// Packs removed, the repacked ones included.
    pub packs_removed: u64,
    /// Packs that were mostly dead. Moving what lived in them makes a version with the same rows.
    pub packs_repacked: u64,
    /// The room gained.
    pub bytes_freed: u64,
    /// The bytes that stay for unfinished builds, or for a version that is still being copied in.
    pub bytes_unfinished: u64,
}

/// The files that some versions and receipts use.
#[derive(Default)]
struct Uses {
    /// For each pack, the size of the payload at each offset.
    payloads: HashMap<PackId, HashMap<u64, u64>>,
    files: HashSet<PathBuf>,
}

impl Uses {
    fn add_cells<'a>(&mut self, columns: impl IntoIterator<Item = &'a ArrayRef>) {
        for tensor in columns.into_iter().flat_map(tensors).flatten() {
            if let Some(location) = tensor.location() {
                let payloads = self.payloads.entry(location.pack).or_default();
                payloads.insert(location.offset, tensor.format().bytes() as u64);
            }
        }
    }

    fn add_version(&mut self, version: &Snapshot) -> Result<()> {
        self.files.extend(version.files());
        self.add_cells(version.read_tensors()?.columns());
        Ok(())
    }

    /// Adds a version, if it is there, and says whether it could be read.
    fn add_number(&mut self, store: &Store, number: u64) -> Result<bool> {
        let add = |version: Option<Snapshot>| version.map_or(Ok(()), |it| self.add_version(&it));
        Ok(store.version(number).and_then(add).if_readable()?.is_some())
    }

    fn has(&self, path: &Path) -> bool {
        self.files.contains(path) || pack_at(path).is_some_and(|it| self.payloads.contains_key(&it))
    }

    fn bytes_in(&self, pack: PackId) -> u64 {
        self.payloads.get(&pack).map_or(0, |payloads| payloads.values().sum())
    }
}

fn pack_at(path: &Path) -> Option<PackId> {
    PackId::from_file_name(path.file_name()?.to_str()?)
}

/// Takes what no kept version, no tag, no running feed and no unfinished build needs.
pub fn gc(dataset: &Path, options: GcOptions, progress: &Progress) -> Result<GcReport> {
    let store = Store::open(dataset)?;
    let writer = progress.lock(&store)?;
    let newest = match store.at(None) {
        Err(StoreError::Unfinished(_)) if options.unfinished => None,
        newest => Some(newest?),
    };
    let mut sweeper = Sweeper { writer: &writer, options, report: GcReport::default() };

    // `kept` is what anything but the newest version needs, and `dropped` what goes had needed.
    let (mut kept, mut current, mut dropped) = <(Uses, Uses, Uses)>::default();
    let mut checkpoints = Checkpoint::read_all(&store)?;
    let abandoned = if options.unfinished { std::mem::take(&mut checkpoints) } else { Vec::new() };
    checkpoints
        .iter()
        .for_each(|checkpoint| kept.add_cells(checkpoint.columns().map(|(_, cells)| cells)));
    sweeper.report.bytes_unfinished = kept.payloads.keys().map(|pack| kept.bytes_in(*pack)).sum();
    newest.iter().try_for_each(|newest| current.add_version(newest))?;
    let Some(retired) = sweeper.retire_old_versions(&mut kept, &mut dropped, progress)? else {
        return Ok(GcReport::default());
    };

    let packs = store.packs()?.into_iter().map(|(pack, size)| (store.pack_path(pack), size));
    let tables = store.version_files()?.into_iter().map(|file| (file.path, file.size.unwrap_or(0)));
    let (mut sparse, mut garbage) = (Vec::new(), Vec::new());
    for (path, size) in packs.chain(tables).filter(|(path, _)| !kept.has(path)) {
        if current.has(&path) {
            let live = pack_at(&path).map_or(size, |pack| current.bytes_in(pack));
            sparse.extend((live < size.div_ceil(2)).then_some((path, size - live)));
        } else if options.unfinished || dropped.has(&path) || predates(&path, newest.as_ref())? {
            garbage.push((path, size));
        } else {
            sweeper.report.bytes_unfinished += size;
        }
    }
    if !options.dry_run {
        store.withdraw_work()?;
        writer.remove(&Vec::from_iter(abandoned.into_iter().map(|checkpoint| checkpoint.path)))?;
    }
    // This comes first, since repacking needs room on a disk that may be full.
    sweeper.sweep(retired, garbage)?;
    if let Some(newest) = newest.filter(|_| !sparse.is_empty()) {
        sweeper.repack(newest, sparse)?;
    }
    sweeper.report.versions_removed.sort_unstable();
    Ok(sweeper.report)
}

/// Whether a file that no version names was written before the newest version. A later one may
/// belong to a version whose manifest has yet to be copied in.
fn predates(path: &Path, newest: Option<&Snapshot>) -> Result<bool> {
    let written = files::modified(path).at(path)?;
    Ok(newest.is_some_and(|newest| written <= SystemTime::from(newest.time())))
}

/// Removes things and counts them, or in a dry run only counts.
struct Sweeper<'a> {
    writer: &'a Writer,
    options: GcOptions,
    report: GcReport,
}

impl Sweeper<'_> {
    /// Sorts the versions before the newest into those that stay and those that go, which it bars
    /// to readers. None if one that stays cannot be read, since any file may then be its own.
    fn retire_old_versions(
        &mut self,
        kept: &mut Uses,
        dropped: &mut Uses,
        progress: &Progress,
    ) -> Result<Option<Vec<Retired>>> {
        let store = self.writer.store();
        let (numbers, tags, readable) = (store.numbers()?, store.tags()?, store.versions()?);
        let mut retired = Vec::new();
        for (position, &number) in numbers.iter().enumerate().take(numbers.len().saturating_sub(1))
        {
            let own_tags = Vec::from_iter(
                tags.iter().filter(|(_, it)| **it == number).map(|(tag, _)| tag.clone()),
            );
            let successor = readable.iter().find(|version| version.number > number);
            if position + self.options.keep >= numbers.len() {
                // It is one of the newest that were asked for.
            } else if !own_tags.is_empty() {
                self.report.versions_tagged.insert(number, own_tags);
            } else if !successor.is_some_and(|next| self.is_old(next.time.into())) {
                self.report.versions_recent.push(number);
            } else {
                dropped.add_number(store, number)?;
                if let Some(idle) = self.writer.retire(number)? {
                    retired.push(idle);
                    continue;
                }
                self.report.versions_in_use.push(number);
            }
            if !kept.add_number(store, number)? {
                progress.warn(format!(
                    "nothing was removed: version {number} is to stay, but cannot be read to see which files are its own. \
                     If the folder is being copied, let that finish. Otherwise --keep 1 drops that version, once it has no tag"
                ));
                return Ok(None);
            }
        }
        Ok(Some(retired))
    }

    fn is_old(&self, time: SystemTime) -> bool {
        time.elapsed().unwrap_or_default() >= self.options.older_than
    }

    /// Replaces the newest version with one that has no use for these packs, each with its dead bytes.
    fn repack(&mut self, newest: Snapshot, mut sparse: Vec<(PathBuf, u64)>) -> Result<()> {
        let (number, table): (_, Vec<_>) = (newest.version(), newest.files().collect());
        let may_go = self.options.keep <= 1 && self.is_old(newest.time().into());
        drop(newest);
        // Repacking frees nothing unless the version that it replaces can go.
        if !may_go || self.writer.retire(number)?.is_none() {
            return Ok(());
        }
        let packs: HashSet<_> = sparse.iter().filter_map(|(path, _)| pack_at(path)).collect();
        if !self.options.dry_run {
            let shared: HashSet<_> = repack(self.writer, &packs)?.files().collect();
            // The new table is as large as the old, so no room is gained by it.
            sparse.extend(
                table.into_iter().filter(|path| !shared.contains(path)).map(|path| (path, 0)),
            );
        }
        // A reader may have come meanwhile, and then needs the old packs.
        if let Some(idle) = self.writer.retire(number)? {
            self.sweep(vec![idle], sparse)?;
            self.report.packs_repacked = packs.len() as u64;
        }
        Ok(())
    }

    /// Drops versions, and then removes files, each with the bytes that this frees.
    fn sweep(&mut self, versions: Vec<Retired>, files: Vec<(PathBuf, u64)>) -> Result<()> {
        let (paths, sizes): (Vec<_>, Vec<_>) = files.into_iter().unzip();
        self.report.versions_removed.extend(versions.iter().map(|retired| retired.version));
        self.report.packs_removed += paths.iter().filter_map(|path| pack_at(path)).count() as u64;
        self.report.bytes_freed += sizes.iter().sum::<u64>();
        if !self.options.dry_run {
            self.writer.drop_versions(versions)?;
            self.writer.remove(&paths)?;
        }
        Ok(())
    }
}
