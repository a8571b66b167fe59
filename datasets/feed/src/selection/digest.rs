//! Hashes the rows that a feed selects or may pick. The hash does not change when their files move.
//!
//! Saved states fix its definition: the hash of every value's hash, column after column. Rows come a
//! part at a time, so those hashes wait in a temporary file until the last part has come.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringArray};
use arrow::compute::{cast, is_null};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use itertools::Itertools;
use tempfile::SpooledTempFile;
use wavefeed_spool::part_bytes;
use wavefeed_store::hash_rows;
use wavefeed_tensor::{AudioRef, Extension};
use xxhash_rust::xxh3::Xxh3Default;

use crate::error::{FeedError, Result};

/// Hashes that are read back at a time.
const CHUNK: usize = 1 << 14;

pub(super) struct Digest {
    columns: Vec<Node>,
    waiting: SpooledTempFile,
}

/// A column, or a piece of a nested one. It has either runs or pieces.
#[derive(Default)]
struct Node {
    has_value: bool,
    runs: Vec<Run>,
    pieces: Vec<Node>,
}

/// The hashes of one part's values.
enum Run {
    Equal { hash: u128, count: usize },
    Waiting { offset: u64, count: usize },
}

impl Digest {
    pub(super) fn new() -> Self {
        Self { columns: Vec::new(), waiting: SpooledTempFile::new(part_bytes() / 2) }
    }

    /// Adds the next rows.
    pub(super) fn add(&mut self, columns: &[ArrayRef]) -> Result<()> {
        add(&mut self.columns, columns, &mut self.waiting)
    }

    /// The hash of the rows, and then of the candidates of picks.
    pub(super) fn finish(mut self, choices: &[ArrayRef]) -> Result<String> {
        let (mut hasher, mut picked) = (Xxh3Default::new(), Vec::new());
        add(&mut picked, choices, &mut self.waiting)?;
        for column in self.columns.iter().chain(&picked) {
            column.replay(&mut hasher, &mut self.waiting).map_err(FeedError::scratch)?;
        }
        Ok(format!("{:032x}", hasher.digest128()))
    }
}

fn add(nodes: &mut Vec<Node>, columns: &[ArrayRef], waiting: &mut SpooledTempFile) -> Result<()> {
    nodes.resize_with(columns.len(), Node::default);
    for (node, column) in nodes.iter_mut().zip(columns) {
        let (count, has_value) = (column.len(), column.null_count() < column.len());
        node.has_value |= has_value;
        if let Some(pieces) = pieces(column)? {
            add(&mut node.pieces, &pieces, waiting)?;
            continue;
        }
        let hashes = hash_rows(&column.slice(0, if has_value { count } else { count.min(1) }))?;
        node.runs.push(match hashes.iter().all_equal_value() {
            Ok(&hash) => Run::Equal { hash, count },
            Err(_) => {
                let offset = waiting.stream_position().map_err(FeedError::scratch)?;
                waiting.write_all(bytemuck::cast_slice(&hashes)).map_err(FeedError::scratch)?;
                Run::Waiting { offset, count }
            }
        });
    }
    Ok(())
}

impl Node {
    fn replay(&self, hasher: &mut Xxh3Default, waiting: &mut SpooledTempFile) -> io::Result<()> {
        let mut hashes = Vec::<u128>::new();
        for run in &self.runs {
            let (&Run::Equal { count, .. } | &Run::Waiting { count, .. }) = run;
            for start in (0..count).step_by(CHUNK) {
                hashes.resize(CHUNK.min(count - start), 0);
                match *run {
                    Run::Equal { hash, .. } => hashes.fill(hash),
                    Run::Waiting { offset, .. } => {
                        waiting
                            .seek(SeekFrom::Start(offset + (start * size_of::<u128>()) as u64))?;
                        waiting.read_exact(bytemuck::cast_slice_mut(&mut hashes))?;
                    }
                }
                hasher.update(bytemuck::cast_slice(&hashes));
            }
        }
        // A piece that is null in every row is left out.
        let mut pieces = self.pieces.iter().filter(|piece| piece.has_value);
        pieces.try_for_each(|piece| piece.replay(hasher, waiting))
    }
}

/// Takes a nested column apart, since it may hold tensors or references.
fn pieces(column: &ArrayRef) -> Result<Option<Vec<ArrayRef>>, ArrowError> {
    let mut pieces: Vec<ArrayRef> = match column.data_type() {
        DataType::Struct(_) => column.as_struct().columns().to_vec(),
        DataType::List(_) => {
            let list = column.as_list::<i32>();
            items(list.offsets(), list.values())
        }
        DataType::Map(..) => {
            let map = column.as_map();
            items(map.offsets(), map.entries())
        }
        DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            return pieces(&cast(column, &DataType::List(Arc::clone(item)))?);
        }
        _ => return Ok(None),
    };
    if AudioRef::is_type(column.data_type()) {
        let paths = pieces[0].as_string::<i32>().iter();
        pieces[0] = Arc::new(StringArray::from_iter(
            paths.map(|path| path.map(Extension::without_folders)),
        ));
    }
    pieces.push(Arc::new(is_null(column)?));
    Ok(Some(pieces))
}

/// The length of each list, and the flattened items.
fn items(offsets: &[i32], values: &dyn Array) -> Vec<ArrayRef> {
    let lengths = offsets.windows(2).map(|ends| i64::from(ends[1] - ends[0]));
    let (first, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    vec![Arc::new(Int64Array::from_iter_values(lengths)), values.slice(first, end - first)]
}
