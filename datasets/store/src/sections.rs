//! Which parts of a repacked version's packs were once packs of their own.

use std::collections::BTreeMap;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use wavefeed_tensor::{Location, PackId};

/// The offsets at which a further section begins, for each pack that has several. A repack keeps
/// the payloads of a section together and in order, so an order of rows that follows from sections
/// and offsets is the same before and after it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sections(BTreeMap<PackId, Vec<u64>>);

impl Sections {
    /// A payload's pack, and the number of its section there.
    pub fn of(&self, at: &Location) -> (PackId, usize) {
        let starts = self.0.get(&at.pack).map_or(&[][..], Vec::as_slice);
        (at.pack, starts.partition_point(|&start| start <= at.offset))
    }

    /// Adds those of another dataset.
    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.clone());
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn without(&self, packs: &HashSet<PackId>) -> Self {
        Self(self.0.clone().into_iter().filter(|(pack, _)| !packs.contains(pack)).collect())
    }

    /// Begins a section after those that the payload's pack has so far.
    pub(crate) fn begin_at(&mut self, at: &Location) {
        if at.offset > 0 {
            self.0.entry(at.pack).or_default().push(at.offset);
        }
    }
}
