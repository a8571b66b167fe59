//! Rows as a list for each column, with a NumPy array for each tensor.

use pyo3::prelude::*;
use pyo3::types::PyList;
use wavefeed::LoadedColumn;
use wavefeed::function::{TensorValue, Value};

use crate::batch::to_list;
use crate::function::to_python;

/// Each column's name, its values, and whether they are references to audio.
pub(crate) type Columns<'py> = Vec<(String, Bound<'py, PyAny>, bool)>;

pub(crate) fn to_lists(
    py: Python<'_>,
    columns: Vec<(String, LoadedColumn)>,
) -> PyResult<Columns<'_>> {
    let array = |tensor: Option<TensorValue>| {
        tensor.map(|tensor| to_python(py, Value::Tensor(tensor))?.get_item(0)).transpose()
    };
    let convert = |(name, column)| {
        Ok(match column {
            LoadedColumn::Tensors(tensors) => {
                let arrays = tensors.into_iter().map(array).collect::<PyResult<Vec<_>>>()?;
                (name, PyList::new(py, arrays)?.into_any(), false)
            }
            LoadedColumn::References(references) => (name, to_list(py, &references)?, true),
            LoadedColumn::Plain(values) => (name, to_list(py, &values)?, false),
        })
    };
    columns.into_iter().map(convert).collect()
}
