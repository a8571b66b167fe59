//! Hashes of values of any Arrow type.

use arrow::array::ArrayRef;
use arrow::error::ArrowError;
use arrow::row::{RowConverter, Rows, SortField};
use rayon::prelude::*;
use wavefeed_tensor::{TENSOR, tensors};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

/// Rows encoded at a time. Changing this changes every stored digest.
const CHUNK: usize = 16_384;

/// A column in Arrow's row format, where equal values have equal bytes.
#[derive(Debug)]
struct RowHasher(Rows);

impl RowHasher {
    /// Encodes a column.
    fn new(column: &ArrayRef) -> Result<Self, ArrowError> {
        let converter = RowConverter::new(vec![SortField::new(column.data_type().clone())])?;
        converter.convert_columns(std::slice::from_ref(column)).map(Self)
    }

    /// The hash of one row's value.
    fn hash(&self, row: usize) -> u128 {
        xxh3_128(self.0.row(row).data())
    }
}

/// The hash of each row's value. A tensor hashes by content, not location; a null tensor gives 0.
pub fn hash_rows(column: &ArrayRef) -> Result<Vec<u128>, ArrowError> {
    let hash_chunk = |(chunk, hashes): (usize, &mut [u128])| -> Result<(), ArrowError> {
        let values = column.slice(chunk * CHUNK, hashes.len());
        if *values.data_type() == TENSOR {
            for (hash, tensor) in hashes.iter_mut().zip(tensors(&values)) {
                *hash = tensor.map_or(0, |tensor| tensor.content_hash());
            }
        } else {
            let hasher = RowHasher::new(&values)?;
            hashes.iter_mut().enumerate().for_each(|(row, hash)| *hash = hasher.hash(row));
        }
        Ok(())
    };
    let mut hashes = vec![0; column.len()];
    hashes.par_chunks_mut(CHUNK).enumerate().try_for_each(hash_chunk)?;
    Ok(hashes)
}

/// The hash of a column's values in order.
pub(crate) fn hash_column(column: &ArrayRef) -> Result<u128, ArrowError> {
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
