//! Builds and edits columns of audio references field by field, without copying their buffers.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Float64Array, StringArray, StructArray, new_null_array,
};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use wavefeed_tensor::AudioRef;

/// References to whole files. A null path gives a null reference.
pub(crate) fn to_files(paths: StringArray) -> ArrayRef {
    let DataType::Struct(fields) = AudioRef::data_type() else {
        unreachable!("a reference is a struct")
    };
    let mut empty = HashMap::new();
    let mut column = |name: &str, data_type: &DataType| -> ArrayRef {
        match name {
            "path" => Arc::new(paths.clone()),
            _ => empty
                .entry(data_type.clone())
                .or_insert_with(|| new_null_array(data_type, paths.len()))
                .clone(),
        }
    };
    let columns = fields.iter().map(|field| column(field.name(), field.data_type())).collect();
    Arc::new(StructArray::new(fields, columns, paths.nulls().cloned()))
}

/// The references with one field replaced.
pub(crate) fn with(
    references: &ArrayRef,
    field: &str,
    values: ArrayRef,
) -> Result<ArrayRef, ArrowError> {
    let (fields, mut columns, nulls) = references.as_struct().clone().into_parts();
    if let Some((index, _)) = fields.find(field) {
        columns[index] = values;
    }
    Ok(Arc::new(StructArray::try_new(fields, columns, nulls)?))
}

/// The references with their start and duration replaced.
pub(crate) fn with_times(
    references: &ArrayRef,
    start: Float64Array,
    duration: Float64Array,
) -> Result<ArrayRef, ArrowError> {
    with(&with(references, "start", Arc::new(start))?, "duration", Arc::new(duration))
}

/// One field of a column of references.
pub(crate) fn field<'a>(references: &'a ArrayRef, name: &str) -> &'a ArrayRef {
    &references.as_struct()[name]
}
