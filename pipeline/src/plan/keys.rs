//! The key of a cell: a hash of its formula and its inputs. Audio is hashed by its content and
//! span, never by its path. Audio that ffmpeg decodes is also hashed by ffmpeg's version.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_array};
use foldhash::HashMap;
use rayon::prelude::*;
use wavefeed_store::{CellKey, hash_rows};
use wavefeed_tensor::{AudioColumn, AudioRef, Lists, TENSOR, holds_leaves, holds_reference};
use wavefeed_udfs::Output;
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
    /// Lists or structs that hold references or tensors.
    Nested {
        /// Everything but the content of the files.
        shapes: Vec<u128>,
        /// The whole value with its paths.
        values: Vec<u128>,
    },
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
        output: &Output,
        row: usize,
        audio_files: &AudioFiles,
    ) -> CellKey {
        let (mut all, mut audio_hash) = (formula, 0);
        for &input in &output.inputs {
            match &self.inputs[&input] {
                Hashes::Values(values) => all = chain(all, values[row]),
                Hashes::Tensors(tensors) => audio_hash = chain(audio_hash, tensors[row]),
                Hashes::Spans(spans) => {
                    let files = audio_files.all_at(input, row);
                    let content = files.map(|file| audio_files.content(file)).reduce(chain);
                    audio_hash =
                        chain(audio_hash, content.map_or(0, |content| chain(content, spans[row])));
                }
                Hashes::Nested { shapes, values } => {
                    let files = audio_files.all_at(input, row);
                    let contents = files.map(|file| audio_files.content(file));
                    audio_hash = contents.fold(chain(audio_hash, shapes[row]), chain);
                    // A cell that holds one of these references must follow its file's path.
                    if holds_reference(&output.data_type) {
                        all = chain(all, values[row]);
                    }
                }
            }
        }
        CellKey((chain(all, audio_hash) << 32 | u128::from(audio_hash as u32)).to_be_bytes())
    }
}

impl Hashes {
    fn of(column: &ArrayRef) -> Result<Self> {
        let hashes = without_paths(column)?;
        Ok(match column.data_type() {
            audio if AudioRef::is_type(audio) => Self::Spans(hashes),
            tensor if *tensor == TENSOR => Self::Tensors(hashes),
            nested if holds_leaves(nested) => {
                Self::Nested { shapes: hashes, values: hash_rows(column)? }
            }
            _ => Self::Values(hashes),
        })
    }
}

/// Hashes each row, with a reference as its span alone and a tensor as its content.
fn without_paths(column: &ArrayRef) -> Result<Vec<u128>> {
    let rows = (0..column.len()).into_par_iter();
    if let Some(audio) = AudioColumn::new(column) {
        return Ok(rows.map(|row| audio.get(row).map_or(0, |audio| hash_span(&audio))).collect());
    }
    let unless_null = |row, hash| if column.is_null(row) { 0 } else { hash };
    match (Lists::new(column), column.as_struct_opt()) {
        (Some(lists), _) if holds_leaves(column.data_type()) => {
            let items = without_paths(&make_array(lists.items().to_data()))?;
            let hash = |row| xxh3_128(bytemuck::cast_slice(&items[lists.range(row)]));
            Ok(rows.map(|row| unless_null(row, hash(row))).collect())
        }
        (_, Some(structs)) if holds_leaves(column.data_type()) => {
            let fields = structs.columns().iter().map(without_paths).collect::<Result<Vec<_>>>()?;
            let hash = |row: usize| fields.iter().map(|field| field[row]).fold(0, chain);
            Ok(rows.map(|row| unless_null(row, hash(row))).collect())
        }
        _ => Ok(hash_rows(column)?),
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
