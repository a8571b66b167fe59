//! The files and payloads that a set of versions and checkpoints refers to.

use std::ops::Range;
use std::path::{Path, PathBuf};

use arrow::array::ArrayRef;
use foldhash::{HashMap, HashSet};
use wavefeed_tensor::{PackId, payloads};

use super::tensor_columns;
use crate::error::Result;
use crate::{IfReadable, Snapshot, Store};

#[derive(Default)]
pub(super) struct FilesInUse {
    packs: HashMap<PackId, Extents>,
    files: HashSet<PathBuf>,
    /// The hashes of the fragments that have been read, which later versions may share.
    fragments: HashSet<u128>,
}

impl FilesInUse {
    pub(super) fn add_cells<'a>(&mut self, columns: impl IntoIterator<Item = &'a ArrayRef>) {
        for location in columns.into_iter().flat_map(payloads).map(|payload| payload.location) {
            self.packs.entry(location.pack).or_default().add(location.extent());
        }
    }

    pub(super) fn add_version(&mut self, version: &Snapshot) -> Result<()> {
        self.files.extend(version.files());
        let columns = tensor_columns(version);
        if !columns.is_empty() {
            for part in version.parts_apart(&columns, &self.fragments) {
                self.add_cells(part?.columns());
            }
            self.fragments.extend(version.fragment_hashes());
        }
        for cells in version.stage_cells(|_| true) {
            self.add_cells([&cells?.values]);
        }
        Ok(())
    }

    /// Adds a version if it exists. Returns false if the version is unreadable.
    pub(super) fn add_number(&mut self, store: &Store, number: u64) -> Result<bool> {
        let add = |version: Option<Snapshot>| version.map_or(Ok(()), |it| self.add_version(&it));
        Ok(store.version(number).and_then(add).if_readable()?.is_some())
    }

    pub(super) fn has(&self, path: &Path) -> bool {
        self.files.contains(path) || pack_at(path).is_some_and(|it| self.packs.contains_key(&it))
    }

    pub(super) fn bytes_in(&mut self, pack: PackId) -> u64 {
        self.packs.get_mut(&pack).map_or(0, Extents::bytes)
    }

    pub(super) fn payload_bytes(&mut self) -> u64 {
        self.packs.values_mut().map(Extents::bytes).sum()
    }
}

pub(super) fn pack_at(path: &Path) -> Option<PackId> {
    PackId::from_file_name(path.file_name()?.to_str()?)
}

/// The ranges of a pack that are in use. Neighbours are joined, so a whole pack is one range.
#[derive(Default)]
struct Extents(Vec<Range<u64>>);

impl Extents {
    fn add(&mut self, extent: Range<u64>) {
        if self.0.len() == self.0.capacity() {
            self.join();
            self.0.reserve(self.0.len());
        }
        self.0.push(extent);
    }

    fn join(&mut self) {
        self.0.sort_unstable_by_key(|extent| extent.start);
        self.0.dedup_by(|next, last| {
            let touches = next.start <= last.end;
            last.end = if touches { last.end.max(next.end) } else { last.end };
            touches
        });
    }

    fn bytes(&mut self) -> u64 {
        self.join();
        self.0.iter().map(|extent| extent.end - extent.start).sum()
    }
}
