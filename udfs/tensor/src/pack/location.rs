//! A payload's location in a pack, and its checksum.

use bytemuck::{Pod, Zeroable};
use uuid::Uuid;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

const EXTENSION: &str = ".blob";

/// The id of a pack. A pack is a file of concatenated payloads, immutable once it is in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct PackId([u8; 16]);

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
    /// The hash of the payload's bytes, or all zeros for a slice of a payload.
    pub checksum: [u8; 16],
}

impl Location {
    /// The checksum of these bytes.
    pub fn checksum_of(bytes: &[u8]) -> [u8; 16] {
        xxh3_128(bytes).to_be_bytes()
    }

    /// Whether this is a whole payload. A slice has no checksum.
    pub(crate) fn is_whole(&self) -> bool {
        self.checksum != [0; 16]
    }
}

/// The bytes of a stored tensor, or of a slice of one.
#[derive(Clone, Copy, Debug)]
pub struct Payload {
    /// Where the bytes start.
    pub location: Location,
    /// The length in bytes.
    pub bytes: usize,
}

/// Computes the checksum of a [`Location`] incrementally.
#[derive(Default)]
pub struct Checksum(Xxh3Default);

impl Checksum {
    /// Adds the next bytes.
    pub fn add(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// The checksum of all the bytes added.
    pub fn finish(&self) -> [u8; 16] {
        self.0.digest128().to_be_bytes()
    }
}
