//! Reads the tensors in an Arrow column.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;

use crate::{Payload, TENSOR, Tensor};

/// The tensors of a column, with `None` for a null. A column of another type yields nothing.
pub fn tensors(column: &ArrayRef) -> impl Iterator<Item = Option<Tensor<'_>>> {
    column.as_binary_view_opt().into_iter().flatten().map(|bytes| Tensor::parse(bytes?).ok())
}

/// The tensor in one row, or `None` if the row is null or not a tensor.
pub fn tensor_at(column: &ArrayRef, row: usize) -> Option<Tensor<'_>> {
    let values = column.as_binary_view_opt().filter(|values| values.is_valid(row))?;
    Tensor::parse(values.value(row)).ok()
}

/// The payloads of a column's stored tensors.
pub fn payloads(column: &ArrayRef) -> impl Iterator<Item = Payload> {
    tensors(column).filter_map(|tensor| tensor?.payload())
}

/// Whether a type has a tensor inside a list or struct, which cannot be stored, batched or shown.
pub fn nests_tensor(data_type: &DataType) -> bool {
    *data_type != TENSOR && holds_tensor(data_type)
}

/// Whether a type is [`TENSOR`], or a nested type that contains it.
pub fn holds_tensor(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::Map(item, _) => holds_tensor(item.data_type()),
        DataType::Struct(fields) => fields.iter().any(|field| holds_tensor(field.data_type())),
        other => *other == TENSOR,
    }
}
