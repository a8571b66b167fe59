//! A source as Python passes it: a path or an Arrow table.

use std::path::PathBuf;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow_pyarrow::{PyArrowType, Table};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use wavefeed::Source;

use crate::errors::{SourceError, raise};

#[derive(FromPyObject)]
pub(crate) enum Input {
    /// A path and its split.
    Path(PathBuf, Option<String>),
    Table(PyArrowType<Table>),
}

impl Input {
    /// `name` identifies an in-memory table in messages and in the column `source`.
    pub(crate) fn named(self, name: &str) -> PyResult<wavefeed::Input> {
        Ok(match self {
            Self::Path(path, split) => wavefeed::Input::Path(Source { path, split }),
            table => wavefeed::Input::Table { name: name.into(), rows: table.rows()? },
        })
    }

    pub(crate) fn rows(self) -> PyResult<RecordBatch> {
        let Self::Table(PyArrowType(table)) = self else {
            return Err(PyTypeError::new_err("give a pyarrow, pandas or Polars table, not a path"));
        };
        concat_batches(&table.schema(), table.record_batches()).map_err(raise::<SourceError>)
    }
}

pub(crate) fn tables(given: Vec<(String, Input)>) -> PyResult<Vec<(String, wavefeed::Input)>> {
    given.into_iter().map(|(name, input)| input.named(&name).map(|input| (name, input))).collect()
}
