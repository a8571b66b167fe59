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

pub(crate) fn to_dict(py: Python<'_>, batch: Batch) -> PyResult<Bound<'_, PyDict>> {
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
            Column::Plain(array) => insert(&name, plain(py, &name, &array)?)?,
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
/// the type that torch requires for labels.
fn plain<'py>(py: Python<'py>, name: &str, array: &ArrayRef) -> PyResult<Bound<'py, PyAny>> {
    let cast = |to: &DataType| {
        cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
            .map_err(|error| FeedError::new_err(format!("the column `{name}`: {error}")))
    };
    let without_nulls = |to: &DataType| match array.logical_null_count() {
        0 => cast(to),
        _ => Err(FeedError::new_err(format!(
            "the column `{name}` holds a null, which an array cannot; give it a value with \
             coalesce, or leave the row out with WHERE"
        ))),
    };
    let kind = match array.data_type() {
        DataType::Dictionary(_, values) => values,
        kind => kind,
    };
    Ok(match kind {
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => {
            PyList::new(py, cast(&DataType::Utf8)?.as_string::<i32>())?.into_any()
        }
        DataType::Boolean => {
            PyArray1::from_iter(py, without_nulls(kind)?.as_boolean().values()).into_any()
        }
        DataType::Float16 | DataType::Float32 => {
            numbers::<Float32Type>(py, &without_nulls(&DataType::Float32)?)
        }
        _ if kind.is_integer() => numbers::<Int64Type>(py, &without_nulls(&DataType::Int64)?),
        _ if kind.is_numeric() => numbers::<Float64Type>(py, &without_nulls(&DataType::Float64)?),
        _ => array.to_data().to_pyarrow(py)?.call_method0("to_pylist")?,
    })
}

fn numbers<'py, T: ArrowPrimitiveType<Native: Element>>(
    py: Python<'py>,
    array: &ArrayRef,
) -> Bound<'py, PyAny> {
    PyArray1::from_slice(py, array.as_primitive::<T>().values()).into_any()
}
