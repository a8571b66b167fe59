//! The package's exceptions, and the mapping from the engine's errors to them.

use std::ffi::CString;
use std::fmt::Display;

use pyo3::exceptions::{PyException, PyUserWarning};
use pyo3::prelude::*;
use pyo3::{PyTypeInfo, create_exception};
use wavefeed::SqlError;

use crate::function::Raised;

create_exception!(wavefeed, Error, PyException, "The base of wavefeed's exceptions.");
create_exception!(wavefeed, BuildError, Error, "A build failed, and committed nothing.");
create_exception!(wavefeed, DatasetError, Error, "A dataset is missing, damaged or busy.");
create_exception!(wavefeed, ExportError, Error, "An export failed, and left nothing behind.");
create_exception!(wavefeed, FeedError, Error, "A feed could not start, resume or make a batch.");
create_exception!(wavefeed, ForkError, Error, "wavefeed was used both before and after a fork.");
create_exception!(wavefeed, QueryError, Error, "A query or a recipe is wrong, or failed to run.");
create_exception!(wavefeed, SourceError, Error, "A manifest or another source cannot be read.");
create_exception!(wavefeed, Reject, PyException, "Raise it in a function to reject the row.");

pub(crate) fn raise<E: PyTypeInfo>(error: impl Display) -> PyErr {
    PyErr::new::<E, _>(error.to_string())
}

pub(crate) fn from_sql(error: SqlError) -> PyErr {
    match error {
        SqlError::Store(_)
        | SqlError::TableVersionGone { .. }
        | SqlError::Mix { .. }
        | SqlError::Replaced { .. }
        | SqlError::Row { .. } => raise::<DatasetError>(error),
        SqlError::Feed(_) => raise::<FeedError>(error),
        SqlError::Manifest(_) | SqlError::SourceGone(_) | SqlError::SourceInMemory => {
            raise::<SourceError>(error)
        }
        _ => raise::<QueryError>(error),
    }
}

pub(crate) fn from_build(py: Python<'_>, error: wavefeed::BuildError) -> PyErr {
    match error {
        wavefeed::BuildError::Function { cause: Some(ref cause), .. } => {
            let (stopped, raised) = (raise::<BuildError>(&error), cause.downcast_ref::<Raised>());
            stopped.set_cause(py, raised.map(|raised| raised.exception.clone_ref(py)));
            stopped
        }
        wavefeed::BuildError::Sql(error) => from_sql(error),
        wavefeed::BuildError::Store(_) => raise::<DatasetError>(error),
        _ => raise::<BuildError>(error),
    }
}

/// Issues a `UserWarning` at the user's line, one frame above the package's Python wrapper.
pub(crate) fn warn(py: Python<'_>, message: &str) -> PyResult<()> {
    let message = CString::new(message.replace('\0', "\\0"))?;
    PyErr::warn(py, &py.get_type::<PyUserWarning>(), &message, 2)
}
