//! A payload's location in a pack, and its checksum.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;
use uuid::Uuid;
use xxhash_rust::xxh3::Xxh3Default;

const EXTENSION: &str = ".blob";

/// The id of a pack. A pack is a file of concatenated payloads, immutable once it is in use.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable, Serialize, Deserialize,
)]
#[serde(into = "String", try_from = "String")]
#[repr(transparent)]
pub struct PackId([u8; 16]);

impl From<PackId> for String {
    fn from(id: PackId) -> Self {
        id.file_name()
    }
}

impl TryFrom<String> for PackId {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        Self::from_file_name(&name).ok_or("this is not the name of a pack")
    }
}

impl PackId {
    /// A new id that is unique across all datasets.
    pub fn random() -> Self {
        Self(Uuid::new_v4().into_bytes())
    }

    /// The pack with these bytes as its UUID.
    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(bytes)
    }

    /// The bytes of its UUID.
    pub fn to_bytes(self) -> [u8; 16] {
        self.0
    }

    /// Parses the id from a pack's file name.
    pub fn from_file_name(name: &str) -> Option<Self> {
        Uuid::try_parse(name.strip_suffix(EXTENSION)?).ok().map(|id| Self(id.into_bytes()))
    }

    /// The name of its file.
    pub fn file_name(self) -> String {
        format!("{}{EXTENSION}", Uuid::from_bytes(self.0))
    }
}

/// Where a stored tensor's values are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Location {
    /// The pack that holds them.
    pub pack: PackId,
    /// The byte offset in the pack.
    pub offset: u64,
    /// The hash of the bytes of the values, before any compression.
    pub checksum: [u8; 16],
    /// The bytes of the payload.
    pub size: u32,
    /// The bytes of the index that follows the payload. A payload of format 1 has none.
    pub index_size: u32,
}

impl Location {
    /// The checksum of these bytes.
    pub(crate) fn checksum_of(bytes: &[u8]) -> [u8; 16] {
        // This library picks vector instructions at run time. Its call with a seed is the one that
        // is compiled here, and so optimised.
        XxHash3_128::oneshot_with_seed(0, bytes).to_be_bytes()
    }

    /// The pack and the offset, which identify the payload.
    pub fn key(&self) -> (PackId, u64) {
        (self.pack, self.offset)
    }

    /// The bytes that the payload and its index take in the pack.
    pub fn stored_bytes(&self) -> u64 {
        u64::from(self.size) + u64::from(self.index_size)
    }

    /// The range of the pack that holds the payload and its index.
    pub fn extent(&self) -> Range<u64> {
        self.range(0..self.stored_bytes() as usize)
    }

    pub(crate) fn has_index(&self) -> bool {
        self.index_size > 0
    }

    /// The range of the pack that holds these bytes of the payload.
    pub(super) fn range(&self, bytes: Range<usize>) -> Range<u64> {
        self.offset.saturating_add(bytes.start as u64)..self.offset.saturating_add(bytes.end as u64)
    }

    /// The range of the pack that holds these bytes of the index.
    pub(super) fn index_range(&self, bytes: Range<usize>) -> Range<u64> {
        self.range(self.size as usize + bytes.start..self.size as usize + bytes.end)
    }
}

/// Computes the checksum of a [`Location`] incrementally.
#[derive(Default)]
pub(crate) struct Checksum(Xxh3Default);

impl Checksum {
    /// Adds the next bytes.
    pub(crate) fn add(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// The checksum of all the bytes added.
    pub(crate) fn finish(&self) -> [u8; 16] {
        self.0.digest128().to_be_bytes()
    }
}
