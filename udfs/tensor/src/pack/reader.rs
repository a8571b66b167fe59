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

/// How many batches are read ahead after a read that had to wait. From a warm page cache, reading
/// ahead would only double the system calls.
const WARY_BATCHES: u32 = 64;

/// Payloads this close together are asked for as one.
const GAP: u64 = 64 << 10;

/// A payload is checked this many bytes at a time.
const CHECKED_BYTES: usize = 4 << 20;

/// The packs of every dataset that a query reads.
#[derive(Debug)]
pub struct Packs {
    folders: Mutex<Vec<PathBuf>>,
    open: Cache<PackId, Arc<File>>,
    wary_batches: AtomicU32,
    /// Payloads that have come from a bucket ahead of their read.
    fetched: Mutex<HashMap<Place, Vec<u8>>>,
    cache: OnceLock<DiskCache>,
    trust: Mutex<Trust>,
}

/// Which payloads, by pack and offset, must match their checksum before a part of them is read.
#[derive(Debug, Default)]
struct Trust {
    distrusts_all: bool,
    distrusted: HashSet<(PackId, u64)>,
    checked: HashSet<(PackId, u64)>,
}

/// A pack, and some bytes of it.
type Place = (PackId, Range<u64>);

/// Keeps what [`Packs::read_ahead`] fetched until it is dropped.
#[derive(Debug)]
#[must_use]
pub struct ReadAhead<'a> {
    packs: &'a Packs,
    fetched: Vec<Place>,
}

impl Default for Packs {
    fn default() -> Self {
        // A process may run several feeds, and needs descriptors for itself too.
        let allowed = files::open_limit() / 8;
        Self {
            folders: Mutex::default(),
            open: Cache::new(allowed.clamp(2, 8192) as usize),
            wary_batches: WARY_BATCHES.into(),
            fetched: Mutex::default(),
            cache: OnceLock::new(),
            trust: Mutex::default(),
        }
    }
}

impl Packs {
    /// Looks for packs in this folder too.
    pub fn add_folder(&self, folder: &Path) {
        locked(&self.folders).push(folder.to_owned());
    }

    /// The folders that it looks in.
    pub fn folders(&self) -> Vec<PathBuf> {
        locked(&self.folders).clone()
    }

    /// Keeps what is read from a bucket in this cache. The first one given stands.
    pub fn cache_in(&self, cache: DiskCache) {
        self.cache.get_or_init(|| cache);
    }

    /// Has the payloads at these packs and offsets checked whole before any part of them is used.
    pub fn distrust(&self, payloads: impl IntoIterator<Item = (PackId, u64)>) {
        locked(&self.trust).distrusted.extend(payloads);
    }

    /// As [`Self::distrust`], for every payload. A build does this, since it keeps what it computes.
    pub fn distrust_all(&self) {
        locked(&self.trust).distrusts_all = true;
    }

    /// Checks those of these payloads that are distrusted, each only once.
    pub fn check_distrusted(&self, payloads: impl Iterator<Item = Payload>) -> Result<(), Fault> {
        let due: Vec<_> = {
            let Trust { distrusts_all, distrusted, checked } = &*locked(&self.trust);
            if !distrusts_all && distrusted.is_empty() {
                return Ok(());
            }
            let is_due = |Payload { location, .. }: &Payload| {
                let key = (location.pack, location.offset);
                location.is_whole()
                    && (*distrusts_all || distrusted.contains(&key))
                    && !checked.contains(&key)
            };
            payloads.filter(is_due).collect()
        };
        due.iter().try_for_each(|payload| self.check(&payload.location, payload.bytes))
    }

    fn check(&self, location: &Location, bytes: usize) -> Result<(), Fault> {
        let (mut checksum, mut buffer) = (Checksum::default(), vec![0; bytes.min(CHECKED_BYTES)]);
        for start in (0..bytes).step_by(CHECKED_BYTES) {
            let part = &mut buffer[..CHECKED_BYTES.min(bytes - start)];
            self.read_unchecked(
                &Location { offset: location.offset + start as u64, ..*location },
                part,
            )?;
            checksum.add(part);
        }
        self.compare(location, checksum.finish())?;
        locked(&self.trust).checked.insert((location.pack, location.offset));
        Ok(())
    }

    /// Asks for all these tensors at once, so that a slow disk or a bucket has many reads in flight.
    /// What fails here is tried again, and reported, by the read itself.
    pub fn read_ahead(&self, payloads: impl Iterator<Item = Payload>) -> ReadAhead<'_> {
        let mut ahead = ReadAhead { packs: self, fetched: Vec::new() };
        if self.wary_batches.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err() {
            return ahead;
        }
        let mut places: Vec<_> = payloads.map(|it| place(&it.location, it.bytes)).collect();
        places.sort_unstable_by_key(|(pack, range)| (*pack, range.start));

        let mut remote = Vec::new();
        for run in places.chunk_by(|a, b| a.0 == b.0 && b.1.start <= a.1.end.saturating_add(GAP)) {
            let span = run[0].1.start..run.iter().map(|(_, range)| range.end).fold(0, u64::max);
            match self.file(run[0].0) {
                Ok(file) if files::is_remote(file.path()) => remote.push((file, span, run)),
                Ok(file) => file.will_read(span.start, span.end - span.start),
                Err(_) => {}
            }
        }
        if !remote.is_empty() {
            files::concurrently(&remote, true, |(file, span, run)| self.fetch(file, span, run));
            ahead.fetched = places;
        }
        ahead
    }

    pub(crate) fn is_local(&self, pack: PackId) -> bool {
        self.file(pack).is_ok_and(|file| !files::is_remote(file.path()))
    }

    /// Closes every pack. Each opens again when it is next read.
    pub fn close_all(&self) {
        self.open.clear();
    }

    /// Fills `out`. A whole payload is checked, and a part of one is added to `checksum`, if given.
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
            if file.read_if_at_hand(out, location.offset) {
                return Ok(());
            }
            self.wary_batches.store(WARY_BATCHES, Relaxed);
            let fetched = locked(&self.fetched).remove(&place(location, out.len()));
            match fetched {
                Some(bytes) => out.copy_from_slice(&bytes),
                None => self.read_slowly(&file, out, location.offset)?,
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

    fn read_slowly(&self, file: &File, out: &mut [u8], offset: u64) -> io::Result<()> {
        match self.cache.get() {
            Some(cache) => cache.read_exact_at(file, out, offset),
            None => file.read_exact_at(out, offset),
        }
    }

    fn fetch(&self, file: &File, span: &Range<u64>, places: &[Place]) {
        let mut bytes = vec![0; (span.end - span.start) as usize];
        if self.read_slowly(file, &mut bytes, span.start).is_ok() {
            let at = |offset: u64| (offset - span.start) as usize;
            let cut =
                |place: &Place| (place.clone(), bytes[at(place.1.start)..at(place.1.end)].to_vec());
            let payloads: Vec<_> = places.iter().map(cut).collect();
            locked(&self.fetched).extend(payloads);
        }
    }

    fn file(&self, pack: PackId) -> io::Result<Arc<File>> {
        let open = || File::open_part(&self.path(pack)?, 0, u64::MAX).map(Arc::new);
        self.open.get_or_insert_with(&pack, open)
    }

    /// Where the pack is, or else where it should be.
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

impl Drop for ReadAhead<'_> {
    fn drop(&mut self) {
        for place in &self.fetched {
            locked(&self.packs.fetched).remove(place);
        }
    }
}

fn place(location: &Location, bytes: usize) -> Place {
    (location.pack, location.offset..location.offset.saturating_add(bytes as u64))
}
