//! Opening a dataset, querying it and starting its feeds.

use std::path::PathBuf;

use arrow_pyarrow::{IntoPyArrow, Table};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use wavefeed::{FeedOptions, FeedSpec, Recipe};

use crate::errors::{QueryError, from_sql, raise, warn};
use crate::feed::Feed;
use crate::function::{Prepared, register};
use crate::input::{self, Input};
use crate::options;
use crate::process::{TICK, Unforked, check_interrupts, enter, interruptibly};

#[pyclass(frozen, module = "wavefeed._wavefeed")]
pub(crate) struct Dataset(Unforked<wavefeed::Dataset>);

#[pymethods]
impl Dataset {
    #[new]
    fn open(
        py: Python<'_>,
        path: PathBuf,
        at: Option<String>,
        tables: Vec<(String, Input)>,
        functions: Vec<Prepared>,
    ) -> PyResult<Self> {
        let (tables, functions) = (input::tables(tables)?, register(functions)?);
        let bare = enter(|| {
            interruptibly(py, move || {
                wavefeed::Dataset::open(path, at.as_deref()).map_err(from_sql)
            })
        })?;
        let dataset =
            tables.into_iter().fold(bare, |dataset, (name, input)| dataset.with_table(name, input));
        Ok(Self(Unforked::new(dataset.with_functions(functions))))
    }

    #[getter]
    fn version(&self) -> PyResult<u64> {
        Ok(self.0.get()?.version())
    }

    fn sql<'py>(&self, py: Python<'py>, query: String) -> PyResult<Bound<'py, PyAny>> {
        enter(|| {
            let dataset = self.0.get()?.clone();
            let mut rows = interruptibly(py, move || dataset.sql(&query).map_err(from_sql))?;
            let mut batches = Vec::new();
            loop {
                match py.detach(|| rows.wait(TICK).then(|| rows.next())) {
                    Some(Some(batch)) => batches.push(batch.map_err(from_sql)?),
                    Some(None) => break,
                    None => {}
                }
                check_interrupts(py)?;
            }
            rows.warning().iter().try_for_each(|warning| warn(py, warning))?;
            Table::try_new(batches, rows.schema().clone())
                .map_err(raise::<QueryError>)?
                .into_pyarrow(py)
        })
    }

    fn export(&self, py: Python<'_>, options: crate::export::Options) -> PyResult<String> {
        let dataset = self.0.get()?.clone();
        crate::export::run(py, options, move || dataset.session().map_err(from_sql))
    }

    fn feed(
        &self,
        py: Python<'_>,
        sql: Option<String>,
        recipe: Option<PathBuf>,
        split: Option<&str>,
        options: &Bound<'_, PyDict>,
    ) -> PyResult<Feed> {
        let mut spec = match (sql, recipe, split) {
            (Some(sql), None, None) => FeedSpec { sql, options: FeedOptions::default() },
            (None, Some(recipe), split) => Recipe::find(recipe)
                .and_then(|recipe| recipe.feed(split.unwrap_or("train")))
                .map_err(from_sql)?,
            _ => return Err(PyTypeError::new_err("give either sql, or recipe and perhaps split")),
        };
        options::overlay(&mut spec.options, options)?;
        let dataset = self.0.get()?.clone();
        enter(|| {
            interruptibly(py, move || dataset.feed(&spec.sql, &spec.options).map_err(from_sql))
        })
        .map(Feed::new)
    }
}
