//! Waveforms and features as plain Arrow values, for a file that other programs read.

use std::sync::Arc;

use anyhow::Result;
use arrow::array::{
    ArrayRef, Float32Array, LargeListArray, ListArray, RecordBatch, StringArray, StructArray,
    UInt32Array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, Fields, Int64Type};
use wavefeed_tensor::{Format, Packs, TENSOR, tensors};

/// Stored tensors are read about this many values at a time, to bound memory.
const VALUES_AT_ONCE: usize = 1 << 20;

pub(crate) fn fields() -> Fields {
    let fields = [
        ("values", DataType::new_large_list(DataType::Float32, true)),
        ("shape", DataType::new_list(DataType::Int64, true)),
        ("rate", DataType::UInt32),
        ("hop", DataType::UInt32),
        ("scale", DataType::Utf8),
    ];
    fields.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect()
}

/// How many of a batch's first rows to read together: at least one, if it has any.
pub(crate) fn rows_at_once(batch: &RecordBatch) -> usize {
    let columns = batch.columns().iter().filter(|column| *column.data_type() == TENSOR);
    let mut columns: Vec<_> = columns.map(tensors).collect();
    let (mut rows, mut values) = (0, 0);
    while rows < batch.num_rows() && values < VALUES_AT_ONCE {
        let row = columns.iter_mut().filter_map(|column| column.next().flatten());
        values += row.map(|tensor| tensor.format().values()).sum::<usize>();
        rows += 1;
    }
    rows
}

/// Reads a column of tensors into structs with these [`fields`].
pub(crate) fn read(column: &ArrayRef, packs: &Packs) -> Result<ArrayRef> {
    let (mut values, mut scratch) = (Vec::new(), Vec::new());
    for tensor in tensors(column).flatten() {
        let start = values.len();
        values.resize(start + tensor.format().values(), 0.0);
        tensor.read_into(packs, &mut values[start..], &mut scratch)?;
    }
    let formats: Vec<Option<Format>> =
        tensors(column).map(|tensor| tensor.map(|tensor| *tensor.format())).collect();
    let formats = || formats.iter().map(Option::as_ref);
    let nulls: NullBuffer = formats().map(|format| format.is_some()).collect();
    let values = LargeListArray::try_new(
        Arc::new(Field::new_list_field(DataType::Float32, true)),
        OffsetBuffer::from_lengths(formats().map(|format| format.map_or(0, Format::values))),
        Arc::new(Float32Array::from(values)),
        Some(nulls.clone()),
    )?;
    let shape = |format: &Format| format.shape().into_iter().map(|length| Some(length as i64));
    let columns: Vec<ArrayRef> = vec![
        Arc::new(values),
        Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(
            formats().map(|f| f.map(shape)),
        )),
        Arc::new(formats().map(|format| Some(format?.rate)).collect::<UInt32Array>()),
        Arc::new(formats().map(|format| Some(format?.hop)).collect::<UInt32Array>()),
        Arc::new(formats().map(|format| Some(format?.scale.name())).collect::<StringArray>()),
    ];
    Ok(Arc::new(StructArray::try_new(fields(), columns, Some(nulls))?))
}
