//! Hashes the rows that a feed selects or may pick. The hash does not change when their files move.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringArray};
use arrow::compute::{cast, is_null};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use wavefeed_store::hash_rows;
use wavefeed_tensor::{AudioRef, Extension};
use xxhash_rust::xxh3::Xxh3Default;

use crate::Selection;

pub(crate) fn digest(selection: &Selection) -> Result<String, ArrowError> {
    let Selection { program, inputs, ids, lengths, weights, groups, .. } = selection;
    let mut hasher = Xxh3Default::new();
    let (options, choices) = ([ids, lengths, weights, groups], program.context().choices());
    for column in inputs.columns().iter().chain(options.into_iter().flatten()).chain(&choices) {
        add(&mut hasher, column)?;
    }
    Ok(format!("{:032x}", hasher.digest128()))
}

/// Hashes a column, recursing into nested values since they may hold tensors or references.
fn add(hasher: &mut Xxh3Default, column: &ArrayRef) -> Result<(), ArrowError> {
    let mut parts: Vec<ArrayRef> = match column.data_type() {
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
            return add(hasher, &cast(column, &DataType::List(Arc::clone(item)))?);
        }
        _ => {
            hasher.update(bytemuck::cast_slice(&hash_rows(column)?));
            return Ok(());
        }
    };
    if AudioRef::is_type(column.data_type()) {
        let paths = parts[0].as_string::<i32>().iter();
        parts[0] = Arc::new(StringArray::from_iter(
            paths.map(|path| path.map(Extension::without_folders)),
        ));
    }
    parts.push(Arc::new(is_null(column)?));
    parts
        .iter()
        .filter(|part| part.null_count() < part.len())
        .try_for_each(|part| add(hasher, part))
}

/// The length of each list, and the flattened items.
fn items(offsets: &[i32], values: &dyn Array) -> Vec<ArrayRef> {
    let lengths = offsets.windows(2).map(|ends| i64::from(ends[1] - ends[0]));
    let (first, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    vec![Arc::new(Int64Array::from_iter_values(lengths)), values.slice(first, end - first)]
}
