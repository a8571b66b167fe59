//! The argument `models=`, which makes runs SQL functions.

use std::path::PathBuf;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use wavefeed::Functions;
use wavefeed::trainer::Model;

use crate::errors::{raise, warn};
use crate::process::{enter, interruptibly};

/// Loads each run, and adds it to the functions under its name.
pub(crate) fn with_models(
    py: Python<'_>,
    functions: Functions,
    models: Vec<(String, PathBuf)>,
) -> PyResult<Functions> {
    models.into_iter().try_fold(functions, |functions, (name, run)| {
        let open = move || Model::open(&name, run).map_err(raise::<PyValueError>);
        let model = enter(|| interruptibly(py, open))?;
        model.warning().into_iter().try_for_each(|warning| warn(py, warning))?;
        functions.with(model).map_err(raise::<PyValueError>)
    })
}
