//! A cell's key as it is stored. The pipeline computes keys.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, FixedSizeBinaryArray};
use arrow::buffer::Buffer;
use arrow::datatypes::DataType;
use bytemuck::{Pod, Zeroable};
use xxhash_rust::xxh3::xxh3_128;

/// The Arrow type of a cell's key.
pub const KEY: DataType = DataType::FixedSizeBinary(16);

/// The hash that stands for a formula in a key.
pub fn formula_hash(formula: &str) -> u128 {
    xxh3_128(formula.as_bytes())
}

/// The key of a row's id in a [`SpoolMap`](wavefeed_spool::SpoolMap).
pub(crate) fn key_of(id: &str) -> wavefeed_spool::Key {
    xxh3_128(id.as_bytes()).to_le_bytes()
}

/// A cell's key, as it is stored. Its last four bytes hash only the cell's audio, so that a dry run
/// can distinguish a changed file from a changed value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct CellKey(pub [u8; 16]);

impl CellKey {
    /// The key with these 16 bytes.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok().map(Self)
    }

    /// The keys in a key column, with `None` for a null.
    pub fn all_in(keys: &ArrayRef) -> impl Iterator<Item = Option<Self>> {
        keys.as_fixed_size_binary_opt().into_iter().flatten().map(|key| Self::from_bytes(key?))
    }

    /// These keys as a column of the type [`KEY`].
    pub fn column(keys: &[Self]) -> ArrayRef {
        let bytes: &[u8] = bytemuck::cast_slice(keys);
        Arc::new(FixedSizeBinaryArray::new(16, Buffer::from_slice_ref(bytes), None))
    }

    /// Whether the two cells were computed from the same audio.
    pub fn has_same_audio(self, other: Self) -> bool {
        self.0[12..] == other.0[12..]
    }
}
