//! Reads payloads where they lie in the page cache, which saves a system call and a copy for each.
//!
//! This is only a short cut. It reports no error and checks no block for the first time, and leaves
//! such payloads to the ordinary read.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use wavefeed_files::{MapGuard, Mapped, locked};

use super::checked::Checked;
use super::files::PackFiles;
use super::{Location, PackId, Payload};

/// A larger read would not stay in the processor's cache until its turn.
const MAX_PREFETCH_BYTES: usize = 64 << 10;

/// The map of each pack that has been asked for, or `None` if it has none. Making a map costs as
/// much as hundreds of reads, so none is evicted.
#[derive(Debug, Default)]
pub(super) struct Maps(Mutex<HashMap<PackId, Option<Arc<MappedPack>>>>);

#[derive(Debug)]
struct MappedPack {
    map: Mapped,
    checked: Arc<Checked>,
}

/// One thread's access to the mapped packs, for one batch.
#[derive(Debug)]
pub struct InPlace<'a> {
    files: &'a PackFiles,
    maps: &'a Maps,
    guard: MapGuard,
    /// The packs of this batch, so that threads do not share a lock for every row.
    packs: BTreeMap<u128, Option<Arc<MappedPack>>>,
}

impl Maps {
    pub(super) fn clear(&self) {
        locked(&self.0).clear();
    }

    fn of(&self, id: PackId, files: &PackFiles) -> Option<Arc<MappedPack>> {
        if let Some(known) = locked(&self.0).get(&id) {
            return known.clone();
        }
        let pack = files.open(id).ok()?;
        let checked = Arc::clone(&pack.checked);
        let made = pack.map().map(|map| Arc::new(MappedPack { map, checked }));
        locked(&self.0).entry(id).or_insert(made).clone()
    }
}

impl<'a> InPlace<'a> {
    pub(super) fn new(files: &'a PackFiles, maps: &'a Maps) -> Option<Self> {
        Some(Self { files, maps, guard: MapGuard::new()?, packs: BTreeMap::new() })
    }

    /// Gives `read` the payload's wanted bytes, and the address of the `next` ones to prefetch.
    /// After `None`, the caller must undo whatever `read` did.
    pub(crate) fn read<T>(
        &mut self,
        payload: &Payload,
        next: Option<&Payload>,
        read: impl FnOnce(&[u8], Option<*const u8>) -> T,
    ) -> Option<T> {
        for Payload { location, .. } in [payload].into_iter().chain(next) {
            let find = || self.maps.of(location.pack, self.files);
            self.packs.entry(key(location)).or_insert_with(find);
        }
        let pack_of = |payload: &Payload| self.packs.get(&key(&payload.location))?.as_deref();
        let pack =
            pack_of(payload).filter(|pack| pack.checked.blocks_to_read(payload).is_none())?;
        let next = next.filter(|next| next.len <= MAX_PREFETCH_BYTES);
        let next = next.and_then(|next| pack_of(next)?.map.prefetch(next.raw_range()));
        let checked = |bytes: &[u8]| {
            let is_intact = || Location::checksum_of(bytes) == payload.location.checksum;
            (!payload.is_whole() || is_intact()).then(|| read(bytes, next))
        };
        pack.map.read(&self.guard, payload.raw_range(), checked)?
    }
}

impl Drop for InPlace<'_> {
    /// A map waits for one page at a time, so a disk is better read in the ordinary way.
    fn drop(&mut self) {
        if self.guard.has_waited() {
            self.files.note_miss();
        }
    }
}

fn key(location: &Location) -> u128 {
    u128::from_ne_bytes(location.pack.to_bytes())
}
