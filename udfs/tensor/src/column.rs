//! Reads the tensors in an Arrow column.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;

use crate::nested::holds;
use crate::{Leaf, Leaves, Payload, TENSOR, Tensor};

/// The tensors of a column, with `None` for a null. A column of another type yields nothing.
pub fn tensors(column: &ArrayRef) -> impl Iterator<Item = Option<Tensor<'_>>> {
    column.as_binary_view_opt().into_iter().flatten().map(|bytes| Tensor::parse(bytes?).ok())
}

/// The tensor in one row, or `None` if the row is null or not a tensor.
pub fn tensor_at(column: &ArrayRef, row: usize) -> Option<Tensor<'_>> {
    let values = column.as_binary_view_opt().filter(|values| values.is_valid(row))?;
    Tensor::parse(values.value(row)).ok()
}

/// The payloads of a column's stored tensors, including those inside lists and structs.
pub fn payloads(column: &ArrayRef) -> impl Iterator<Item = Payload> {
    let leaves = nests_tensor(column.data_type()).then(|| Leaves::new(column)).flatten();
    let nested = leaves
        .into_iter()
        .flat_map(|leaves| (0..column.len()).flat_map(move |row| leaves.of_row(row)))
        .map(|leaf| if let Leaf::Tensor(tensor) = leaf { Some(tensor) } else { None });
    tensors(column).chain(nested).filter_map(|tensor| tensor?.payload())
}

/// Whether a type has a tensor inside a list or struct, which cannot be stored, batched or shown.
pub fn nests_tensor(data_type: &DataType) -> bool {
    *data_type != TENSOR && holds_tensor(data_type)
}

/// Whether a type is [`TENSOR`], or a nested type that contains it.
pub fn holds_tensor(data_type: &DataType) -> bool {
    holds(data_type, |it| *it == TENSOR)
}
