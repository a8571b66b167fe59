//! Positional reads of stored payloads through a bounded set of open files.

use std::collections::{HashMap, HashSet};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use quick_cache::sync::Cache;
use wavefeed_files::{self as files, File, Outage, locked};

use super::{Checksum, DiskCache, Location, PackId, Payload};
use crate::Fault;

/// Prefetching stays on for this many batches after a read misses the page cache. With a warm page
/// cache, prefetching would only double the system calls.
const PREFETCH_BATCHES: u32 = 64;

/// Payloads at most this many bytes apart are prefetched in one request.
const MAX_GAP_BYTES: u64 = 64 << 10;

/// A payload is checked this many bytes at a time.
const CHECK_CHUNK_BYTES: usize = 4 << 20;

/// The packs of every dataset that a query reads.
#[derive(Debug)]
pub struct Packs {
    folders: Mutex<Vec<PathBuf>>,
    open: Cache<PackId, Arc<File>>,
    prefetch_batches_left: AtomicU32,
    /// Payloads that were prefetched from a bucket and have not been read yet.
    prefetched: Mutex<HashMap<PackRange, Vec<u8>>>,
    cache: OnceLock<DiskCache>,
    verification: Mutex<Verification>,
}

/// Which payloads, by pack and offset, must be verified in full before a slice of them is read.
#[derive(Debug, Default)]
struct Verification {
    distrusts_all: bool,
    distrusted: HashSet<(PackId, u64)>,
    checked: HashSet<(PackId, u64)>,
}

/// A byte range of a pack.
type PackRange = (PackId, Range<u64>);

/// A guard that keeps the payloads prefetched by [`Packs::prefetch`] until it is dropped.
#[derive(Debug)]
#[must_use]
pub struct Prefetched<'a> {
    packs: &'a Packs,
    prefetched: Vec<PackRange>,
}

impl Default for Packs {
    fn default() -> Self {
        // A process may run several feeds, and needs descriptors for other files too.
        let allowed = files::open_limit() / 8;
        Self {
            folders: Mutex::default(),
            open: Cache::new(allowed.clamp(2, 8192) as usize),
            prefetch_batches_left: PREFETCH_BATCHES.into(),
            prefetched: Mutex::default(),
            cache: OnceLock::new(),
            verification: Mutex::default(),
        }
    }
}

impl Packs {
    /// Whether [`Self::require_checks`] has named any payload.
    pub fn distrusts_some(&self) -> bool {
        !locked(&self.verification).distrusted.is_empty()
    }

    /// Adds a folder to search for packs.
    pub fn add_folder(&self, folder: &Path) {
        locked(&self.folders).push(folder.to_owned());
    }

    /// The folders that are searched for packs.
    pub fn folders(&self) -> Vec<PathBuf> {
        locked(&self.folders).clone()
    }

    /// Sets the disk cache for reads from a bucket. Only the first call has an effect.
    pub fn set_disk_cache(&self, cache: DiskCache) {
        self.cache.get_or_init(|| cache);
    }

    /// Requires these payloads, given by pack and offset, to be verified before a slice is used.
    pub fn require_checks(&self, payloads: impl IntoIterator<Item = (PackId, u64)>) {
        locked(&self.verification).distrusted.extend(payloads);
    }

    /// As [`Self::require_checks`], for every payload. A build does this because it stores its results.
    pub fn require_all_checks(&self) {
        locked(&self.verification).distrusts_all = true;
    }

    /// Verifies the checksum of each distrusted payload among these, unless it is already verified.
    pub fn check_required(&self, payloads: impl Iterator<Item = Payload>) -> Result<(), Fault> {
        let unverified: Vec<_> = {
            let Verification { distrusts_all, distrusted, checked } = &*locked(&self.verification);
            if !distrusts_all && distrusted.is_empty() {
                return Ok(());
            }
            let needs_check = |Payload { location, .. }: &Payload| {
                let key = (location.pack, location.offset);
                location.is_whole()
                    && (*distrusts_all || distrusted.contains(&key))
                    && !checked.contains(&key)
            };
            payloads.filter(needs_check).collect()
        };
        unverified.iter().try_for_each(|payload| self.check(&payload.location, payload.bytes))
    }

    fn check(&self, location: &Location, bytes: usize) -> Result<(), Fault> {
        let (mut checksum, mut buffer) =
            (Checksum::default(), vec![0; bytes.min(CHECK_CHUNK_BYTES)]);
        for start in (0..bytes).step_by(CHECK_CHUNK_BYTES) {
            let part = &mut buffer[..CHECK_CHUNK_BYTES.min(bytes - start)];
            self.read_unchecked(
                &Location { offset: location.offset + start as u64, ..*location },
                part,
            )?;
            checksum.add(part);
        }
        self.compare(location, checksum.finish())?;
        locked(&self.verification).checked.insert((location.pack, location.offset));
        Ok(())
    }

    /// Prefetches these payloads, so that a slow disk or a bucket has many reads in flight. Errors
    /// are ignored here: the later read tries again and reports them.
    pub fn prefetch(&self, payloads: impl Iterator<Item = Payload>) -> Prefetched<'_> {
        let mut guard = Prefetched { packs: self, prefetched: Vec::new() };
        if self
            .prefetch_batches_left
            .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1))
            .is_err()
        {
            return guard;
        }
        let mut ranges: Vec<_> = payloads.map(|it| pack_range(&it.location, it.bytes)).collect();
        ranges.sort_unstable_by_key(|(pack, range)| (*pack, range.start));

        let mut remote = Vec::new();
        for run in
            ranges.chunk_by(|a, b| a.0 == b.0 && b.1.start <= a.1.end.saturating_add(MAX_GAP_BYTES))
        {
            let span = run[0].1.start..run.iter().map(|(_, range)| range.end).fold(0, u64::max);
            match self.file(run[0].0) {
                Ok(file) if files::is_remote(file.path()) => remote.push((file, span, run)),
                Ok(file) => file.will_read(span.start, span.end - span.start),
                Err(_) => {}
            }
        }
        if !remote.is_empty() {
            files::concurrently(&remote, true, |(file, span, run)| self.fetch(file, span, run));
            guard.prefetched = ranges;
        }
        guard
    }

    pub(crate) fn is_local(&self, pack: PackId) -> bool {
        self.file(pack).is_ok_and(|file| !files::is_remote(file.path()))
    }

    /// Closes every pack. Packs are reopened on demand.
    pub fn close_all(&self) {
        self.open.clear();
    }

    /// Fills `out`, and verifies a whole payload. Adds the bytes to `checksum`, if given.
    pub(crate) fn read(
        &self,
        location: &Location,
        out: &mut [u8],
        checksum: Option<&mut Checksum>,
    ) -> Result<(), Fault> {
        self.read_unchecked(location, out)?;
        if let Some(checksum) = checksum {
            checksum.add(out);
        }
        if location.is_whole() {
            self.compare(location, Location::checksum_of(out))
        } else {
            Ok(())
        }
    }

    fn read_unchecked(&self, location: &Location, out: &mut [u8]) -> Result<(), Fault> {
        let mut read = || {
            let file = self.file(location.pack)?;
            if file.read_if_cached(out, location.offset) {
                return Ok(());
            }
            self.prefetch_batches_left.store(PREFETCH_BATCHES, Relaxed);
            let prefetched = locked(&self.prefetched).remove(&pack_range(location, out.len()));
            match prefetched {
                Some(bytes) => out.copy_from_slice(&bytes),
                None => self.read_blocking(&file, out, location.offset)?,
            }
            Ok(())
        };
        read().map_err(|cause| self.fault(location.pack, cause))
    }

    /// Fails unless `found` is the checksum of the payload at `location`.
    pub(crate) fn compare(&self, location: &Location, found: [u8; 16]) -> Result<(), Fault> {
        if found == location.checksum {
            return Ok(());
        }
        let cause = format!("the payload at byte {} does not match its checksum", location.offset);
        Err(self.fault(location.pack, io::Error::other(cause)))
    }

    fn read_blocking(&self, file: &File, out: &mut [u8], offset: u64) -> io::Result<()> {
        match self.cache.get() {
            Some(cache) => cache.read_exact_at(file, out, offset),
            None => file.read_exact_at(out, offset),
        }
    }

    fn fetch(&self, file: &File, span: &Range<u64>, ranges: &[PackRange]) {
        let mut bytes = vec![0; (span.end - span.start) as usize];
        if self.read_blocking(file, &mut bytes, span.start).is_ok() {
            let at = |offset: u64| (offset - span.start) as usize;
            let cut = |range: &PackRange| {
                (range.clone(), bytes[at(range.1.start)..at(range.1.end)].to_vec())
            };
            let payloads: Vec<_> = ranges.iter().map(cut).collect();
            locked(&self.prefetched).extend(payloads);
        }
    }

    fn file(&self, pack: PackId) -> io::Result<Arc<File>> {
        let open = || File::open_part(&self.path(pack)?, 0, u64::MAX).map(Arc::new);
        self.open.get_or_insert_with(&pack, open)
    }

    /// The pack's path or, if the pack is missing, the path where it is expected.
    fn path(&self, pack: PackId) -> Result<PathBuf, Outage> {
        let name = pack.file_name();
        let mut paths: Vec<_> = self.folders().iter().map(|folder| folder.join(&name)).collect();
        let last = paths.pop().unwrap_or_else(|| name.into());
        Ok(files::first_file(paths)?.unwrap_or(last))
    }

    fn fault(&self, pack: PackId, cause: io::Error) -> Fault {
        let path = Outage::of(&cause).map_or_else(|| self.path(pack), Err);
        path.map_or_else(Fault::Outage, |path| Fault::Pack { path, cause })
    }
}

impl Drop for Prefetched<'_> {
    fn drop(&mut self) {
        for range in &self.prefetched {
            locked(&self.packs.prefetched).remove(range);
        }
    }
}

fn pack_range(location: &Location, bytes: usize) -> PackRange {
    (location.pack, location.offset..location.offset.saturating_add(bytes as u64))
}
