//! Hashes of values of any Arrow type.

use arrow::array::ArrayRef;
use arrow::error::ArrowError;
use arrow::row::{RowConverter, Rows, SortField};
use rayon::prelude::*;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

/// A column as bytes that are equal exactly where its values are.
#[derive(Debug)]
pub struct RowHasher(Rows);

impl RowHasher {
    /// Encodes a column.
    pub fn new(column: &ArrayRef) -> Result<Self, ArrowError> {
        let converter = RowConverter::new(vec![SortField::new(column.data_type().clone())])?;
        converter.convert_columns(std::slice::from_ref(column)).map(Self)
    }

    /// The hash of one row's value.
    pub fn hash(&self, row: usize) -> u128 {
        xxh3_128(self.0.row(row).data())
    }
}

/// The hash of a column's values in order.
pub(super) fn hash_column(column: &ArrayRef) -> Result<u128, ArrowError> {
    const CHUNK: usize = 16_384;
    let hash_chunk = |start: usize| {
        let rows = RowHasher::new(&column.slice(start, CHUNK.min(column.len() - start)))?.0;
        let mut hasher = Xxh3Default::new();
        rows.iter().for_each(|row| hasher.update(row.data()));
        Ok(hasher.digest128())
    };
    let chunks: Result<Vec<u128>, ArrowError> =
        (0..column.len()).into_par_iter().step_by(CHUNK).map(hash_chunk).collect();
    Ok(xxh3_128(bytemuck::cast_slice(&chunks?)))
}
