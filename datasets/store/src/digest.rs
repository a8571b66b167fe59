//! Hashes of values of any Arrow type.

use arrow::array::ArrayRef;
use arrow::error::ArrowError;
use arrow::row::{RowConverter, Rows, SortField};
use rayon::prelude::*;
use wavefeed_tensor::{TENSOR, tensors};
use xxhash_rust::xxh3::xxh3_128;

/// Rows encoded at a time.
const CHUNK: usize = 16_384;

/// A column in Arrow's row format, where equal values have equal bytes.
pub(crate) fn encode(column: &ArrayRef) -> Result<Rows, ArrowError> {
    let converter = RowConverter::new(vec![SortField::new(column.data_type().clone())])?;
    converter.convert_columns(std::slice::from_ref(column))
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
            for (hash, row) in hashes.iter_mut().zip(&encode(&values)?) {
                *hash = xxh3_128(row.data());
            }
        }
        Ok(())
    };
    let mut hashes = vec![0; column.len()];
    hashes.par_chunks_mut(CHUNK).enumerate().try_for_each(hash_chunk)?;
    Ok(hashes)
}
