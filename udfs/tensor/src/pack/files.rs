//! Reads byte ranges of packs, through a bounded set of open files.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use bytes::Bytes;
use quick_cache::sync::Cache;
use wavefeed_files::{self as files, File, Mapped, Outage, locked};

use super::checked::Checked;
use super::{DiskCache, PackId};
use crate::Fault;

/// Prefetching stays on for this many batches after a read misses the page cache. With a warm page
/// cache, prefetching would only double the system calls.
const PREFETCH_BATCHES: u32 = 64;

/// Ranges at most this many bytes apart are prefetched in one request.
pub(super) const MAX_GAP_BYTES: u64 = 64 << 10;

/// A byte range of a pack.
pub(super) type PackRange = (PackId, Range<u64>);

#[derive(Debug)]
pub(super) struct PackFiles {
    folders: Mutex<Vec<PathBuf>>,
    open: Cache<PackId, Arc<Pack>>,
    /// What has been checked of each pack, which outlasts the pack's open file.
    checked: Mutex<HashMap<PackId, Arc<Checked>>>,
    prefetch_batches_left: AtomicU32,
    /// What has been fetched for the batches in progress, by [`Fetched::key`].
    fetched: Mutex<BTreeMap<(PackId, u64, usize), Fetched>>,
    pub(super) cache: OnceLock<DiskCache>,
}

/// An open pack.
#[derive(Debug)]
pub(super) struct Pack {
    id: PackId,
    file: File,
    pub(super) is_remote: bool,
    pub(super) checked: Arc<Checked>,
}

/// Bytes of a pack that are in memory before they are read.
#[derive(Clone, Debug)]
pub struct Fetched {
    pack: PackId,
    offset: u64,
    bytes: Bytes,
}

/// A guard that keeps what [`Packs::prefetch`](super::Packs::prefetch) fetched until it is dropped.
#[derive(Debug)]
#[must_use]
pub struct Prefetched<'a> {
    files: &'a PackFiles,
    own: Vec<Fetched>,
}

impl Default for PackFiles {
    fn default() -> Self {
        // A process may run several feeds, and needs descriptors for other files too.
        let allowed = files::open_limit() / 8;
        Self {
            folders: Mutex::default(),
            open: Cache::new(allowed.clamp(2, 8192) as usize),
            checked: Mutex::default(),
            prefetch_batches_left: PREFETCH_BATCHES.into(),
            fetched: Mutex::default(),
            cache: OnceLock::new(),
        }
    }
}

impl PackFiles {
    pub(super) fn add_folder(&self, folder: &Path) {
        locked(&self.folders).push(folder.to_owned());
    }

    pub(super) fn folders(&self) -> Vec<PathBuf> {
        locked(&self.folders).clone()
    }

    pub(super) fn open(&self, id: PackId) -> io::Result<Arc<Pack>> {
        self.open.get_or_insert_with(&id, || {
            let file = File::open_part(&self.path(id)?, 0, u64::MAX)?;
            let checked = Arc::clone(locked(&self.checked).entry(id).or_default());
            Ok(Arc::new(Pack { id, is_remote: files::is_remote(file.path()), file, checked }))
        })
    }

    pub(super) fn close_all(&self) {
        self.open.clear();
    }

    /// Fills `out` from `offset`.
    pub(super) fn read(&self, pack: &Pack, offset: u64, out: &mut [u8]) -> io::Result<()> {
        if pack.file.read_if_cached(out, offset) {
            return Ok(());
        }
        self.note_miss();
        match self.held(pack.id, offset..offset.saturating_add(out.len() as u64)) {
            Some(bytes) => out.copy_from_slice(&bytes),
            None => self.read_blocking(pack, offset, out)?,
        }
        Ok(())
    }

    pub(super) fn read_range(&self, pack: &Pack, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.read(pack, range.start, &mut bytes).map(|()| bytes)
    }

    /// Drops the disk cache's copy of these bytes, which may be what is damaged.
    pub(super) fn forget(&self, pack: &Pack, range: Range<u64>) {
        if let Some(cache) = self.cache.get().filter(|_| pack.is_remote) {
            cache.remove(&pack.file, range);
        }
    }

    /// Notes that a read did not find its bytes in the page cache.
    pub(super) fn note_miss(&self) {
        self.prefetch_batches_left.store(PREFETCH_BATCHES, Relaxed);
    }

    pub(super) fn has_missed_lately(&self) -> bool {
        self.prefetch_batches_left.load(Relaxed) > 0
    }

    /// A guard with nothing prefetched yet, and whether this batch is worth prefetching for.
    pub(super) fn begin_batch(&self) -> (Prefetched<'_>, bool) {
        let left =
            self.prefetch_batches_left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        (Prefetched { files: self, own: Vec::new() }, left.is_ok())
    }

    /// The fault for an error in reading this pack.
    pub(super) fn fault(&self, pack: PackId, cause: io::Error) -> Fault {
        let path = Outage::of(&cause).map_or_else(|| self.path(pack), Err);
        path.map_or_else(Fault::Outage, |path| Fault::Pack { path, cause })
    }

    /// Reads a range in one request.
    pub(super) fn fetch(&self, pack: &Pack, range: Range<u64>) -> io::Result<Bytes> {
        let size = range.end - range.start;
        if pack.is_remote && self.cache.get().is_none() {
            return pack.file.read_up_to(range.start, size);
        }
        let mut bytes = vec![0; size as usize];
        self.read_blocking(pack, range.start, &mut bytes).map(|()| bytes.into())
    }

    /// A guard under which reads find these bytes.
    pub(super) fn hold(&self, fetched: Vec<Fetched>) -> Prefetched<'_> {
        let mut guard = Prefetched { files: self, own: Vec::new() };
        guard.hold(fetched);
        guard
    }

    fn held(&self, pack: PackId, range: Range<u64>) -> Option<Bytes> {
        let all = locked(&self.fetched);
        let mut earlier = all.range((pack, 0, 0)..=(pack, range.start, usize::MAX)).rev();
        earlier.find_map(|(_, fetched)| fetched.part(&range))
    }

    fn read_blocking(&self, pack: &Pack, offset: u64, out: &mut [u8]) -> io::Result<()> {
        match self.cache.get().filter(|_| pack.is_remote) {
            Some(cache) => cache.read_exact_at(&pack.file, out, offset),
            None => pack.file.read_exact_at(out, offset),
        }
    }

    /// The pack's path or, if the pack is missing, the path where it is expected.
    fn path(&self, pack: PackId) -> Result<PathBuf, Outage> {
        let name = pack.file_name();
        let mut paths: Vec<_> = self.folders().iter().map(|folder| folder.join(&name)).collect();
        let last = paths.pop().unwrap_or_else(|| name.into());
        Ok(files::first_file(paths)?.unwrap_or(last))
    }
}

impl Pack {
    pub(super) fn map(&self) -> Option<Mapped> {
        self.file.map()
    }
}

impl Fetched {
    pub(super) fn new(pack: PackId, offset: u64, bytes: Bytes) -> Self {
        Self { pack, offset, bytes }
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// The address tells apart the copies that two batches have of one range.
    fn key(&self) -> (PackId, u64, usize) {
        (self.pack, self.offset, self.bytes.as_ptr().addr())
    }

    /// The range must not start before these bytes.
    fn part(&self, range: &Range<u64>) -> Option<Bytes> {
        let [start, end] = [range.start, range.end].map(|at| (at - self.offset) as usize);
        (end <= self.bytes.len()).then(|| self.bytes.slice(start..end))
    }
}

impl Prefetched<'_> {
    /// Requests all these ranges at once. Errors are ignored: the later read reports them.
    pub(super) fn add(&mut self, mut ranges: Vec<PackRange>) {
        ranges.retain(|(pack, range)| self.files.held(*pack, range.clone()).is_none());
        ranges.sort_unstable_by_key(|(pack, range)| (*pack, range.start));
        ranges.dedup_by(|(pack, next), (same, range)| {
            let is_near = pack == same && next.start <= range.end.saturating_add(MAX_GAP_BYTES);
            range.end = if is_near { range.end.max(next.end) } else { range.end };
            is_near
        });
        let (all, mut remote) = (self.files, Vec::new());
        for (pack, range) in ranges {
            match all.open(pack) {
                Ok(pack) if pack.is_remote => remote.push((pack, range)),
                Ok(pack) => pack.file.will_read(range.start, range.end - range.start),
                Err(_) => {}
            }
        }
        if remote.is_empty() {
            return;
        }
        let fetch = |(pack, range): &(Arc<Pack>, Range<u64>)| {
            Some(Fetched::new(pack.id, range.start, all.fetch(pack, range.clone()).ok()?))
        };
        self.hold(files::concurrently(&remote, true, fetch).into_iter().flatten().collect());
    }

    fn hold(&mut self, fetched: Vec<Fetched>) {
        if !fetched.is_empty() {
            locked(&self.files.fetched).extend(fetched.iter().map(|it| (it.key(), it.clone())));
            self.own.extend(fetched);
        }
    }
}

impl Drop for Prefetched<'_> {
    fn drop(&mut self) {
        if !self.own.is_empty() {
            let mut all = locked(&self.files.fetched);
            self.own.iter().for_each(|own| drop(all.remove(&own.key())));
        }
    }
}
