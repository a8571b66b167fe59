//! The key of a cell: a hash of its formula and its inputs. Values count by value, and sound by
//! content and span, never by path.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use foldhash::HashMap;
use wavefeed_datasets::store::RowHasher;
use wavefeed_udfs::{AudioColumn, AudioRef, TENSOR, Tensor};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::error::Result;
use crate::recordings::Recordings;

/// A cell's key. Its low 32 bits hash the cell's sound alone, so that a dry run can tell a changed
/// file from a changed value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key(u128);

impl Key {
    pub(crate) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Some(Self(u128::from_be_bytes(bytes.try_into().ok()?)))
    }

    /// The keys in a column of them, with none for a null.
    pub(crate) fn all_in(keys: &ArrayRef) -> impl Iterator<Item = Option<Self>> {
        keys.as_fixed_size_binary_opt().into_iter().flatten().map(|key| Self::from_bytes(key?))
    }

    pub(crate) fn to_bytes(self) -> [u8; 16] {
        self.0.to_be_bytes()
    }

    pub(crate) fn has_same_sound(self, other: Self) -> bool {
        self.0 as u32 == other.0 as u32
    }
}

/// Makes the keys of a build's cells.
#[derive(Debug)]
pub(crate) struct Keys {
    inputs: RecordBatch,
    plain: HashMap<usize, RowHasher>,
    pub(crate) recordings: Recordings,
}

impl Keys {
    /// Prepares the `used` columns of `inputs`. No recording is read yet.
    pub(crate) fn new(inputs: &RecordBatch, used: &[usize]) -> Result<Self> {
        let is_plain = |input: &&usize| {
            let data_type = inputs.column(**input).data_type();
            *data_type != TENSOR && !AudioRef::is_type(data_type)
        };
        let plain = used
            .iter()
            .filter(is_plain)
            .map(|&input| Ok((input, RowHasher::new(inputs.column(input))?)));
        Ok(Self {
            inputs: inputs.clone(),
            plain: plain.collect::<Result<_>>()?,
            recordings: Recordings::find(inputs, used),
        })
    }

    pub(crate) fn key(&self, formula: u128, inputs: &[usize], row: usize) -> Key {
        let (mut all, mut sound) = (formula, 0);
        for &input in inputs {
            match self.plain.get(&input) {
                Some(values) => all = chain(all, values.hash(row)),
                None => sound = chain(sound, self.sound(input, row).unwrap_or(0)),
            }
        }
        Key(chain(all, sound) << 32 | u128::from(sound as u32))
    }

    fn sound(&self, input: usize, row: usize) -> Option<u128> {
        let column = self.inputs.column(input);
        if let Some(stored) = column.as_binary_view_opt() {
            return Tensor::parse(stored.is_valid(row).then(|| stored.value(row))?)
                .ok()
                .map(|tensor| tensor.content_hash());
        }
        let audio = AudioColumn::new(column)?.get(row)?;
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
        let content = self.recordings.content(self.recordings.at(input, row)?);
        Some(chain(content, xxh3_128(bytemuck::cast_slice(&span))))
    }
}

fn chain(first: u128, second: u128) -> u128 {
    xxh3_128(bytemuck::cast_slice(&[first, second]))
}
