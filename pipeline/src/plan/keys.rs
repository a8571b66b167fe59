//! The key of a cell: a hash of its formula and its inputs. Audio is hashed by its content and
//! span, never by its path. Audio that ffmpeg decodes is also hashed by ffmpeg's version.

use arrow::array::{ArrayRef, RecordBatch};
use foldhash::HashMap;
use rayon::prelude::*;
use wavefeed_store::{CellKey, hash_rows};
use wavefeed_tensor::{AudioColumn, AudioRef, TENSOR};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::AudioFiles;
use crate::error::Result;

/// Makes the keys of a build's cells.
#[derive(Debug)]
pub(crate) struct KeyHasher {
    inputs: HashMap<usize, Hashes>,
}

/// A hash for each row of an input.
#[derive(Debug)]
enum Hashes {
    Values(Vec<u128>),
    Tensors(Vec<u128>),
    /// The span of each reference. The file's content is hashed later, when a key is needed.
    Spans(Vec<u128>),
}

impl KeyHasher {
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
        audio_files: &AudioFiles,
    ) -> CellKey {
        let (mut all, mut audio_hash) = (formula, 0);
        for &input in inputs {
            match &self.inputs[&input] {
                Hashes::Values(values) => all = chain(all, values[row]),
                Hashes::Tensors(tensors) => audio_hash = chain(audio_hash, tensors[row]),
                Hashes::Spans(spans) => {
                    let files = audio_files.all_at(input, row);
                    let content = files.map(|file| audio_files.content(file)).reduce(chain);
                    audio_hash =
                        chain(audio_hash, content.map_or(0, |content| chain(content, spans[row])));
                }
            }
        }
        CellKey((chain(all, audio_hash) << 32 | u128::from(audio_hash as u32)).to_be_bytes())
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
        // An archive member has its own content hash. Audio embedded in a table has the table's, so
        // its row and column are hashed here.
        audio.row.unwrap_or(u64::MAX),
        audio.row.and(audio.member).map_or(0, |column| xxh3_64(column.as_bytes())),
    ];
    let span = xxh3_128(bytemuck::cast_slice(&span));
    audio.extension.without_paths().map_or(span, |text| chain(span, xxh3_128(text.as_bytes())))
}

pub(crate) fn chain(first: u128, second: u128) -> u128 {
    xxh3_128(bytemuck::cast_slice(&[first, second]))
}
