//! Arrow's row format takes no maps, so they pass through it as lists, which have the same layout.

use std::sync::Arc;

use arrow::array::ArrayData;
use arrow::datatypes::{DataType, FieldRef};
use arrow::error::ArrowError;

/// The type with a list in place of each map.
pub(super) fn as_lists(data_type: &DataType) -> DataType {
    let field =
        |it: &FieldRef| Arc::new(it.as_ref().clone().with_data_type(as_lists(it.data_type())));
    match data_type {
        DataType::Map(item, _) | DataType::List(item) => DataType::List(field(item)),
        DataType::LargeList(item) => DataType::LargeList(field(item)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(field(item), *size),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(field).collect()),
        other => other.clone(),
    }
}

/// The same values as another type, which differs only in what is a map and what is a list.
pub(super) fn retyped(values: ArrayData, to: &DataType) -> Result<ArrayData, ArrowError> {
    use DataType::{FixedSizeList, LargeList, List, Map, Struct};
    let fields = match to {
        Map(item, _) | List(item) | LargeList(item) | FixedSizeList(item, _) => {
            std::slice::from_ref(item)
        }
        Struct(fields) => fields,
        _ => return Ok(values),
    };
    let children = values.child_data().iter().zip(fields);
    let children = children.map(|(child, field)| retyped(child.clone(), field.data_type()));
    let children = children.collect::<Result<_, _>>()?;
    values.into_builder().data_type(to.clone()).child_data(children).build()
}
