//! Frees the disk space of old versions, orphaned files and unreferenced payloads.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use foldhash::HashSet;
use serde::Serialize;
use wavefeed_files as files;

use super::in_use::{FilesInUse, pack_at};
use super::repack::repack;
use crate::checkpoint::Checkpoint;
use crate::error::Result;
use crate::writer::LockedVersion;
use crate::{At, Progress, Snapshot, Store, StoreError, Writer};

/// A pack of fewer bytes is tiny. Each small update leaves some.
const TINY_PACK_BYTES: u64 = 4 << 20;

/// Fewer tiny packs than this are not worth a new version by themselves.
const MIN_TINY_PACKS: usize = 8;

/// What `gc` may remove.
#[derive(Clone, Copy, Debug)]
pub struct GcOptions {
    /// How many of the newest versions stay, besides those that are tagged or open. At least one does.
    pub keep: usize,
    /// Keep a version until its successor is this old, since a training run may resume from it.
    pub older_than: Duration,
    /// Also remove the work of unfinished builds.
    pub unfinished: bool,
    /// Only report what would be removed.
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
    /// Tiny or mostly unreferenced packs that were rewritten, which commits the same rows again.
    pub packs_repacked: u64,
    /// The disk space freed.
    pub bytes_freed: u64,
    /// The bytes that stay for unfinished builds, or for a version that is still being copied in.
    pub bytes_unfinished: u64,
}

/// Removes everything that no kept version, tag, running feed or unfinished build needs.
pub fn gc(dataset: &Path, options: GcOptions, progress: &Progress) -> Result<GcReport> {
    let store = Store::open(dataset)?;
    let writer = progress.lock(&store)?;
    let newest = match store.at(None) {
        Err(StoreError::Unfinished(_)) if options.unfinished => None,
        newest => Some(newest?),
    };
    let mut sweeper = Sweeper { writer: &writer, options, report: GcReport::default() };

    // The files in use: `kept` by checkpoints and older versions that stay, `current` by the newest
    // version, and `dropped` by the versions to remove.
    let (mut kept, mut current, mut dropped) = <(FilesInUse, FilesInUse, FilesInUse)>::default();
    let mut abandoned = Vec::new();
    for checkpoint in Checkpoint::read_all(&store)? {
        match checkpoint? {
            checkpoint if options.unfinished => abandoned.push(checkpoint.path),
            checkpoint => kept.add_cells(checkpoint.columns().map(|(_, cells)| cells)),
        }
    }
    sweeper.report.bytes_unfinished = kept.payload_bytes();
    newest.iter().try_for_each(|newest| current.add_version(newest))?;
    let Some(to_drop) = sweeper.lock_old_versions(&mut kept, &mut dropped, progress)? else {
        return Ok(GcReport::default());
    };

    let packs = store.packs()?.into_iter().map(|(pack, size)| (store.pack_path(pack), size));
    let tables = store.version_files()?.into_iter().map(|file| (file.path, file.size.unwrap_or(0)));
    let (mut sparse, mut tiny, mut garbage) = (Vec::new(), Vec::new(), Vec::new());
    for (path, size) in packs.chain(tables).filter(|(path, _)| !kept.has(path)) {
        if current.has(&path) {
            match pack_at(&path).map(|pack| current.bytes_in(pack)) {
                Some(live) if live < size.div_ceil(2) => sparse.push((path, size - live)),
                // A pack that is cut short cannot be copied. The next build replaces it.
                Some(live) if live <= size && size < TINY_PACK_BYTES => {
                    tiny.push((path, size - live))
                }
                _ => {}
            }
        } else if options.unfinished || dropped.has(&path) || predates(&path, newest.as_ref())? {
            garbage.push((path, size));
        } else {
            sweeper.report.bytes_unfinished += size;
        }
    }
    if !options.dry_run {
        store.remove_work()?;
        writer.remove(&abandoned)?;
    }
    // Sweep before repacking, which needs free space on a disk that may be full.
    sweeper.sweep(to_drop, garbage)?;
    if !sparse.is_empty() || tiny.len() >= MIN_TINY_PACKS {
        sparse.extend(tiny);
    }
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

/// Removes versions and files and counts them. A dry run only counts.
struct Sweeper<'a> {
    writer: &'a Writer,
    options: GcOptions,
    report: GcReport,
}

impl Sweeper<'_> {
    /// Decides which versions before the newest stay, and locks and returns the others. Returns
    /// `None` if a version that stays is unreadable, since it might then need any file.
    fn lock_old_versions(
        &mut self,
        kept: &mut FilesInUse,
        dropped: &mut FilesInUse,
        progress: &Progress,
    ) -> Result<Option<Vec<LockedVersion>>> {
        let store = self.writer.store();
        let (numbers, tags, readable) = (store.numbers()?, store.tags()?, store.versions()?);
        let mut to_drop = Vec::new();
        for (index, &number) in numbers.iter().enumerate().take(numbers.len().saturating_sub(1)) {
            let own_tags = Vec::from_iter(
                tags.iter().filter(|(_, it)| **it == number).map(|(tag, _)| tag.clone()),
            );
            let successor = readable.iter().find(|version| version.number > number);
            if index + self.options.keep >= numbers.len() {
                // The version is among the newest `keep`.
            } else if !own_tags.is_empty() {
                self.report.versions_tagged.insert(number, own_tags);
            } else if !successor.is_some_and(|next| self.is_old(next.time.into())) {
                self.report.versions_recent.push(number);
            } else {
                dropped.add_number(store, number)?;
                if let Some(locked) = self.writer.lock_for_removal(number)? {
                    to_drop.push(locked);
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
        Ok(Some(to_drop))
    }

    fn is_old(&self, time: SystemTime) -> bool {
        time.elapsed().unwrap_or_default() >= self.options.older_than
    }

    /// Replaces the newest version with one that does not use the `sparse` packs, which may be tiny
    /// instead. Each pack comes with its number of unreferenced bytes.
    fn repack(&mut self, newest: Snapshot, mut sparse: Vec<(PathBuf, u64)>) -> Result<()> {
        let (number, table): (_, Vec<_>) = (newest.version(), newest.files().collect());
        let may_drop = self.options.keep <= 1 && self.is_old(newest.time().into());
        drop(newest);
        // Repacking frees nothing unless the version that it replaces can be dropped.
        if !may_drop || self.writer.lock_for_removal(number)?.is_none() {
            return Ok(());
        }
        let packs: HashSet<_> = sparse.iter().filter_map(|(path, _)| pack_at(path)).collect();
        if !self.options.dry_run {
            let shared: HashSet<_> = repack(self.writer, &packs)?.files().collect();
            // The new fragments are as large as the old ones, so removing those frees nothing.
            sparse.extend(
                table.into_iter().filter(|path| !shared.contains(path)).map(|path| (path, 0)),
            );
        }
        // A reader may have opened the version meanwhile, and then needs the old packs.
        if let Some(locked) = self.writer.lock_for_removal(number)? {
            self.sweep(vec![locked], sparse)?;
            self.report.packs_repacked = packs.len() as u64;
        }
        Ok(())
    }

    /// Drops versions, then removes files. Each file comes with the bytes that removing it frees.
    fn sweep(&mut self, versions: Vec<LockedVersion>, files: Vec<(PathBuf, u64)>) -> Result<()> {
        let (paths, sizes): (Vec<_>, Vec<_>) = files.into_iter().unzip();
        self.report.versions_removed.extend(versions.iter().map(|locked| locked.version));
        self.report.packs_removed += paths.iter().filter_map(|path| pack_at(path)).count() as u64;
        self.report.bytes_freed += sizes.iter().sum::<u64>();
        if !self.options.dry_run {
            self.writer.drop_versions(versions)?;
            self.writer.remove(&paths)?;
        }
        Ok(())
    }
}
