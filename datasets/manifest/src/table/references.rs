//! Builds and edits columns of audio references field by field, without copying their buffers.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, StructArray, new_null_array};
use arrow::datatypes::DataType;
use wavefeed_tensor::AudioRef;

use crate::parted::{Column, Numbers, Parted, Texts};

/// A column whose parts are arrays of references.
pub(crate) fn column(values: Parted<ArrayRef>) -> Column {
    Column::new(AudioRef::data_type(), values)
}

/// References to whole files. A null path gives a null reference.
pub(crate) fn to_files(paths: &Texts) -> Column {
    let no_time = Numbers::nulls(paths.parts());
    with_times(&column(paths.map(part_to_files)), no_time.clone(), no_time)
}

fn part_to_files(paths: StringArray) -> ArrayRef {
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
pub(crate) fn with(references: &Column, name: &'static str, field: impl Into<Column>) -> Column {
    let field = field.into();
    let values = references.zip(&field).try_map(move |(references, field)| {
        let (fields, mut columns, nulls) = references.as_struct().clone().into_parts();
        if let Some((index, _)) = fields.find(name) {
            columns[index] = field;
        }
        Ok(Arc::new(StructArray::try_new(fields, columns, nulls)?) as ArrayRef)
    });
    references.with_field(name, field, values)
}

/// The references with their start and duration replaced.
pub(crate) fn with_times(references: &Column, start: Numbers, duration: Numbers) -> Column {
    with(&with(references, "start", start), "duration", duration)
}
