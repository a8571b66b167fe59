//! Where a payload lies in a pack, and the checksum that it must match.

use bytemuck::{Pod, Zeroable};
use uuid::Uuid;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

const EXTENSION: &str = ".blob";

/// The name of a pack: a file of payloads laid end to end, never changed once it is in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct PackId([u8; 16]);

impl PackId {
    /// A name that no other pack has, in any dataset.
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

    /// The pack that a file is named for.
    pub fn from_file_name(name: &str) -> Option<Self> {
        Uuid::try_parse(name.strip_suffix(EXTENSION)?).ok().map(|id| Self(id.into_bytes()))
    }

    /// The name of its file.
    pub fn file_name(self) -> String {
        format!("{}{EXTENSION}", Uuid::from_bytes(self.0))
    }
}

/// Where a stored tensor's values lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Location {
    /// The pack that holds them.
    pub pack: PackId,
    /// Their first byte in it.
    pub offset: u64,
    /// The hash of their bytes; all zero for a part of what was stored.
    pub checksum: [u8; 16],
}

impl Location {
    /// The checksum of these bytes.
    pub fn checksum_of(bytes: &[u8]) -> [u8; 16] {
        xxh3_128(bytes).to_be_bytes()
    }

    /// Whether this is a whole payload. A part of one has no checksum.
    pub(crate) fn is_whole(&self) -> bool {
        self.checksum != [0; 16]
    }
}

/// The bytes of a stored tensor, or of a slice of one.
#[derive(Clone, Copy, Debug)]
pub struct Payload {
    /// Where they start.
    pub location: Location,
    /// How many they are.
    pub bytes: usize,
}

/// The checksum of a [`Location`], from bytes that may come in pieces.
#[derive(Default)]
pub struct Checksum(Xxh3Default);

impl Checksum {
    /// Takes in the next bytes.
    pub fn add(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    /// The checksum of them all.
    pub fn finish(&self) -> [u8; 16] {
        self.0.digest128().to_be_bytes()
    }
}
