//! Reads the values of stored payloads, and decides how each read is checked.

use std::collections::HashSet;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use wavefeed_files::locked;

use super::block_reader::{BlockReader, mismatch};
use super::files::Pack;
use super::in_place::Maps;
use super::{
    Checksum, DiskCache, Fetched, InPlace, LargeRead, Location, PackId, Payload, Prefetched,
};
use crate::Fault;

/// A payload is checked this many bytes of values at a time.
const CHECK_CHUNK_BYTES: usize = 4 << 20;

/// The packs of every dataset that a query reads.
#[derive(Debug, Default)]
pub struct Packs {
    blocks: BlockReader,
    maps: Maps,
    verification: Mutex<Verification>,
}

/// Which payloads, by pack and offset, must be verified in full before a slice of them is read.
#[derive(Debug, Default)]
struct Verification {
    distrusts_unindexed: bool,
    distrusted: HashSet<(PackId, u64)>,
    checked: HashSet<(PackId, u64)>,
}

impl Packs {
    /// Whether [`Self::require_checks`] has named any payload.
    pub fn distrusts_some(&self) -> bool {
        !locked(&self.verification).distrusted.is_empty()
    }

    /// Adds a folder to search for packs.
    pub fn add_folder(&self, folder: &Path) {
        self.blocks.files.add_folder(folder);
    }

    /// The folders that are searched for packs.
    pub fn folders(&self) -> Vec<PathBuf> {
        self.blocks.files.folders()
    }

    /// Sets the disk cache for reads from a bucket. Only the first call has an effect.
    pub fn set_disk_cache(&self, cache: DiskCache) {
        self.blocks.files.cache.get_or_init(|| cache);
    }

    /// Requires these payloads, given by pack and offset, to be verified before a slice is used.
    pub fn require_checks(&self, payloads: impl IntoIterator<Item = (PackId, u64)>) {
        locked(&self.verification).distrusted.extend(payloads);
    }

    /// As [`Self::require_checks`], for every payload whose blocks have no checksums. A build does
    /// this because it stores its results.
    pub fn require_all_checks(&self) {
        locked(&self.verification).distrusts_unindexed = true;
    }

    /// Verifies each distrusted payload among these, unless it is already verified.
    pub fn check_required(&self, payloads: impl Iterator<Item = Payload>) -> Result<(), Fault> {
        let unverified: Vec<_> = {
            let Verification { distrusts_unindexed, distrusted, checked } =
                &*locked(&self.verification);
            if !distrusts_unindexed && distrusted.is_empty() {
                return Ok(());
            }
            let needs_check = |Payload { location, .. }: &Payload| {
                (*distrusts_unindexed && !location.has_index()
                    || distrusted.contains(&location.key()))
                    && !checked.contains(&location.key())
            };
            payloads.filter(needs_check).collect()
        };
        unverified.iter().try_for_each(|payload| {
            self.check(payload)?;
            locked(&self.verification).checked.insert(payload.location.key());
            Ok(())
        })
    }

    /// Verifies all of a payload: each of its blocks, and the checksum of its values.
    pub fn check(&self, payload: &Payload) -> Result<(), Fault> {
        let (location, count) = (&payload.location, payload.block_count());
        let step = CHECK_CHUNK_BYTES.div_ceil(payload.codec.block_bytes());
        let (mut checksum, mut values) = (Checksum::default(), Vec::new());
        self.with_pack(location, |pack| {
            for first in (0..count).step_by(step) {
                let numbers = first..count.min(first + step);
                let bytes = payload.values_in(&numbers);
                values.resize(bytes.len(), 0);
                if location.has_index() {
                    let blocks = self.blocks.read(pack, payload, numbers)?;
                    blocks.values_into(payload, bytes.start, &mut values)?;
                } else {
                    self.blocks.files.read(pack, location.range(bytes).start, &mut values)?;
                }
                checksum.add(&values);
            }
            compare(location, checksum.finish())
        })
    }

    /// Prefetches these payloads, so that a slow disk or a bucket has many reads in flight. Errors
    /// are ignored here: the later read tries again and reports them.
    pub fn prefetch(&self, payloads: impl Iterator<Item = Payload>) -> Prefetched<'_> {
        let (mut guard, is_worthwhile) = self.blocks.files.begin_batch();
        if !is_worthwhile {
            return guard;
        }
        let (mut ranges, mut unlocated) = (Vec::new(), Vec::new());
        for payload in payloads {
            let id = payload.location.pack;
            let Ok(pack) = self.blocks.files.open(id) else { continue };
            let Some(numbers) = pack.checked.blocks_to_read(&payload) else {
                ranges.push((id, payload.raw_range()));
                continue;
            };
            let (known, is_all) = self.blocks.foresee(&pack, &payload, &numbers);
            ranges.extend(known.into_iter().flatten().map(|range| (id, range)));
            unlocated.extend((!is_all).then_some((payload, numbers)));
        }
        guard.add(ranges);
        // Compressed blocks can be found only now that their indexes have been requested.
        let locate = |(payload, numbers): &(Payload, Range<usize>)| {
            let pack = self.blocks.files.open(payload.location.pack)?;
            self.blocks.range_of(&pack, payload, numbers).map(|it| (payload.location.pack, it))
        };
        // After one failure the rest are left, since a bucket that is away would delay each in turn.
        guard.add(unlocated.iter().map(locate).map_while(Result::ok).collect());
        guard
    }

    /// The payloads of a large read, in the order of its [batches](LargeRead::batches). An error is
    /// ignored here: the later read tries again and reports it.
    pub fn fetch(&self, read: &LargeRead, is_last_round: bool) -> Option<Vec<Fetched>> {
        read.fetch(&self.blocks.files, is_last_round)
    }

    /// A guard under which reads take their bytes from these.
    pub fn hold(&self, fetched: Vec<Fetched>) -> Prefetched<'_> {
        self.blocks.files.hold(fetched)
    }

    /// Whether all recent reads have found their bytes in the page cache.
    pub fn are_cached(&self) -> bool {
        !self.blocks.files.has_missed_lately()
    }

    /// A faster way to read one batch, if the packs [are cached](Self::are_cached) and maps are safe.
    pub fn in_place(&self) -> Option<InPlace<'_>> {
        self.are_cached().then(|| InPlace::new(&self.blocks.files, &self.maps))?
    }

    pub(crate) fn is_local(&self, pack: PackId) -> bool {
        self.blocks.files.open(pack).is_ok_and(|pack| !pack.is_remote)
    }

    /// Closes every pack. Packs are reopened on demand.
    pub fn close_all(&self) {
        self.blocks.files.close_all();
        self.maps.clear();
    }

    /// Fills `out` with the wanted values, and checks them. With a `checksum`, they are a chunk of
    /// a whole raw payload, and are added to that for the caller to [compare](Self::compare).
    pub(crate) fn read(
        &self,
        payload: &Payload,
        out: &mut [u8],
        checksum: Option<&mut Checksum>,
    ) -> Result<(), Fault> {
        let location = &payload.location;
        self.with_pack(location, |pack| {
            if checksum.is_none()
                && let Some(numbers) = pack.checked.blocks_to_read(payload)
            {
                let blocks = self.blocks.read(pack, payload, numbers.clone())?;
                if !payload.is_compressed() {
                    pack.checked.add(payload, &numbers);
                }
                return blocks.values_into(payload, payload.start, out);
            }
            self.blocks.files.read(pack, payload.raw_range().start, out)?;
            match checksum {
                Some(checksum) => checksum.add(out),
                None if payload.is_whole() => compare(location, Location::checksum_of(out))?,
                None => {}
            }
            Ok(())
        })
    }

    /// The checked bytes of a payload that has an index, as they are in its pack with that index.
    pub(super) fn read_stored(&self, payload: &Payload) -> Result<Vec<u8>, Fault> {
        let read = |pack: &Pack| self.blocks.read(pack, payload, 0..payload.block_count());
        self.with_pack(&payload.location, read).map(|blocks| blocks.bytes)
    }

    /// Fails unless `found` is the checksum of the payload at `location`.
    pub(crate) fn compare(&self, location: &Location, found: [u8; 16]) -> Result<(), Fault> {
        compare(location, found).map_err(|cause| self.blocks.files.fault(location.pack, cause))
    }

    fn with_pack<T>(
        &self,
        location: &Location,
        read: impl FnOnce(&Pack) -> io::Result<T>,
    ) -> Result<T, Fault> {
        let read = self.blocks.files.open(location.pack).and_then(|pack| {
            read(&pack).inspect_err(|error| {
                if error.kind() == io::ErrorKind::InvalidData {
                    self.blocks.forget(&pack, location);
                }
            })
        });
        read.map_err(|cause| self.blocks.files.fault(location.pack, cause))
    }
}

fn compare(location: &Location, found: [u8; 16]) -> io::Result<()> {
    if found == location.checksum { Ok(()) } else { Err(mismatch(location)) }
}
