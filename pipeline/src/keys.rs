//! The key of a cell: a hash of its formula and its inputs. Values count by value, and sound by
//! content and span, never by path.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, FixedSizeBinaryArray, RecordBatch};
use arrow::buffer::Buffer;
use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;
use rayon::prelude::*;
use wavefeed_datasets::store::hash_rows;
use wavefeed_udfs::{AudioColumn, AudioRef, TENSOR};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::error::Result;
use crate::recordings::Recordings;

/// A cell's key, as it is stored. Its last four bytes hash the cell's sound alone, so that a dry
/// run can tell a changed file from a changed value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub(crate) struct Key([u8; 16]);

impl Key {
    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok().map(Self)
    }

    /// The keys in a column of them, with none for a null.
    pub(crate) fn all_in(keys: &ArrayRef) -> impl Iterator<Item = Option<Self>> {
        keys.as_fixed_size_binary_opt().into_iter().flatten().map(|key| Self::from_bytes(key?))
    }

    pub(crate) fn column(keys: &[Self]) -> ArrayRef {
        let bytes: &[u8] = bytemuck::cast_slice(keys);
        Arc::new(FixedSizeBinaryArray::new(16, Buffer::from_slice_ref(bytes), None))
    }

    pub(crate) fn to_bytes(self) -> [u8; 16] {
        self.0
    }

    pub(crate) fn has_same_sound(self, other: Self) -> bool {
        self.0[12..] == other.0[12..]
    }
}

/// Makes the keys of a build's cells.
#[derive(Debug)]
pub(crate) struct Keys {
    inputs: HashMap<usize, Hashes>,
}

/// A hash for each row of an input.
#[derive(Debug)]
enum Hashes {
    Values(Vec<u128>),
    Tensors(Vec<u128>),
    /// Of the part of a recording that is meant. Its content may not have been read yet.
    Spans(Vec<u128>),
}

impl Keys {
    /// Hashes the `used` columns of `inputs`.
    pub(crate) fn new(inputs: &RecordBatch, used: &[usize]) -> Result<Self> {
        let mut hashes = HashMap::default();
        for &input in used {
            hashes.insert(input, Hashes::of(inputs.column(input))?);
        }
        Ok(Self { inputs: hashes })
    }

    pub(crate) fn key(
        &self,
        formula: u128,
        inputs: &[usize],
        row: usize,
        recordings: &Recordings,
    ) -> Key {
        let (mut all, mut sound) = (formula, 0);
        for &input in inputs {
            match &self.inputs[&input] {
                Hashes::Values(values) => all = chain(all, values[row]),
                Hashes::Tensors(tensors) => sound = chain(sound, tensors[row]),
                Hashes::Spans(spans) => {
                    let content = recordings.at(input, row).map(|file| recordings.content(file));
                    sound = chain(sound, content.map_or(0, |content| chain(content, spans[row])));
                }
            }
        }
        Key((chain(all, sound) << 32 | u128::from(sound as u32)).to_be_bytes())
    }
}

impl Hashes {
    fn of(column: &ArrayRef) -> Result<Self> {
        Ok(match AudioColumn::new(column) {
            Some(audio) => {
                let span = |row: usize| audio.get(row).map_or(0, |audio| hash_span(&audio));
                Self::Spans((0..column.len()).into_par_iter().map(span).collect())
            }
            None if *column.data_type() == TENSOR => Self::Tensors(hash_rows(column)?),
            None => Self::Values(hash_rows(column)?),
        })
    }
}

pub(crate) fn hash_span(audio: &AudioRef<'_>) -> u128 {
    let number = |number: Option<u32>| number.map_or(u64::MAX, u64::from);
    let span = [
        audio.start.map_or(u64::MAX, f64::to_bits),
        audio.duration.map_or(u64::MAX, f64::to_bits),
        number(audio.channel),
        number(audio.stream),
        number(audio.rate),
        audio.mono.into(),
        // A member of an archive is hashed on its own; one embedded in a table, by its place there.
        audio.row.unwrap_or(u64::MAX),
        audio.row.and(audio.member).map_or(0, |column| xxh3_64(column.as_bytes())),
    ];
    xxh3_128(bytemuck::cast_slice(&span))
}

pub(crate) fn chain(first: u128, second: u128) -> u128 {
    xxh3_128(bytemuck::cast_slice(&[first, second]))
}
