//! A batch as a `dict` of NumPy arrays and lists.

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Float32Type, Float64Type, Int64Type};
use arrow_pyarrow::ToPyArrow;
use numpy::{Element, PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use wavefeed::{Batch, Column, Padded, Values};

use crate::errors::FeedError;

/// The columns in `with_nulls` have a null in some batch, and get the same type in all batches.
pub(crate) fn to_dict<'py>(
    py: Python<'py>,
    batch: Batch,
    with_nulls: &[String],
) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    let insert = |name: &str, value| {
        if dict.contains(name)? {
            let message = format!("a batch would hold `{name}` twice; rename a column with AS");
            return Err(FeedError::new_err(message));
        }
        dict.set_item(name, value)
    };
    for (name, column) in batch.columns {
        match column {
            Column::Padded(Padded { values, shape, lengths, .. }) => {
                let array = match values {
                    Values::F32(values) => into_numpy(py, values, shape),
                    Values::F16(values) => into_numpy(py, values, shape),
                    Values::I16(values) => into_numpy(py, values, shape),
                    Values::I64(values) => into_numpy(py, values, shape),
                };
                insert(&name, array?)?;
                insert(&format!("{name}_lengths"), PyArray1::from_vec(py, lengths).into_any())?;
            }
            Column::Plain(array) => {
                let has_nulls = with_nulls.contains(&name) || array.logical_null_count() > 0;
                insert(&name, plain(py, &name, &array, has_nulls)?)?;
            }
        }
    }
    Ok(dict)
}

/// Passes ownership of the values to NumPy, without a copy.
fn into_numpy<T: Element>(
    py: Python<'_>,
    values: Vec<T>,
    shape: Vec<usize>,
) -> PyResult<Bound<'_, PyAny>> {
    Ok(PyArray1::from_vec(py, values).reshape(shape)?.into_any())
}

/// Numbers and booleans become arrays, and other types become lists. Integers are widened to int64,
/// the type that torch requires for labels. A null float is NaN. Integers and booleans have no value
/// to spare for a null, so a column of them that `has_nulls` is a list.
fn plain<'py>(
    py: Python<'py>,
    name: &str,
    array: &ArrayRef,
    has_nulls: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let cast = |to: &DataType| {
        cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
            .map_err(|error| FeedError::new_err(format!("the column `{name}`: {error}")))
    };
    let kind = match array.data_type() {
        DataType::Dictionary(_, values) => values,
        kind => kind,
    };
    Ok(match kind {
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => {
            PyList::new(py, cast(&DataType::Utf8)?.as_string::<i32>())?.into_any()
        }
        _ if has_nulls && (kind.is_integer() || *kind == DataType::Boolean) => to_list(py, array)?,
        DataType::Boolean => PyArray1::from_iter(py, cast(kind)?.as_boolean().values()).into_any(),
        DataType::Float16 | DataType::Float32 => {
            numbers::<Float32Type>(py, &cast(&DataType::Float32)?, f32::NAN)
        }
        _ if kind.is_integer() => numbers::<Int64Type>(py, &cast(&DataType::Int64)?, 0),
        _ if kind.is_numeric() => numbers::<Float64Type>(py, &cast(&DataType::Float64)?, f64::NAN),
        _ => to_list(py, array)?,
    })
}

pub(crate) fn to_list<'py>(py: Python<'py>, array: &ArrayRef) -> PyResult<Bound<'py, PyAny>> {
    array.to_data().to_pyarrow(py)?.call_method0("to_pylist")
}

fn numbers<'py, T: ArrowPrimitiveType<Native: Element>>(
    py: Python<'py>,
    array: &ArrayRef,
    null: T::Native,
) -> Bound<'py, PyAny> {
    let values = array.as_primitive::<T>().iter();
    PyArray1::from_iter(py, values.map(|value| value.unwrap_or(null))).into_any()
}
