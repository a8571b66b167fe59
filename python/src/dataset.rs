//! Opening a dataset, reading its rows, querying it and starting its feeds.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow_pyarrow::{IntoPyArrow, Table, ToPyArrow};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use wavefeed::function::Value;
use wavefeed::{
    ClipReader, FeedOptions, FeedSpec, Progress, Recipe, Rows, Scope, Session, SqlError,
};

use crate::columns::{Columns, to_lists};
use crate::errors::{DatasetError, QueryError, from_sql, raise, warn};
use crate::feed::Feed;
use crate::function::{Prepared, from_python, register, to_python};
use crate::input::{self, Input};
use crate::model::with_models;
use crate::opened::{Address, Opened};
use crate::options;
use crate::process::{TICK, Unforked, check_interrupts, enter, interruptibly};

/// The values of a query's parameters, by name.
type Parameters<'py> = Vec<(String, Bound<'py, PyAny>)>;

#[pyclass(frozen, module = "wavefeed._wavefeed")]
pub(crate) struct Dataset {
    opened: Unforked<Opened>,
    reader: Unforked<OnceLock<Arc<ClipReader>>>,
}

impl Dataset {
    /// Runs `work` on a new session, until it ends or Ctrl-C is pressed.
    fn in_session<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(Session) -> PyResult<T> + Send + 'static,
    ) -> PyResult<T> {
        let opened = self.opened.get()?.clone();
        enter(|| interruptibly(py, move || work(opened.session()?)))
    }

    fn reader(&self, py: Python<'_>) -> PyResult<Arc<ClipReader>> {
        let kept = self.reader.get()?;
        if let Some(reader) = kept.get() {
            return Ok(Arc::clone(reader));
        }
        let reader = self.in_session(py, |session| ClipReader::new(session).map_err(from_sql))?;
        Ok(Arc::clone(kept.get_or_init(|| Arc::new(reader))))
    }

    fn start(
        &self,
        py: Python<'_>,
        query: String,
        parameters: Parameters<'_>,
    ) -> PyResult<(Rows, Session)> {
        let parameters = values(parameters)?;
        self.in_session(py, move |mut session| {
            Ok((session.sql_with(&query, &parameters).map_err(from_sql)?, session))
        })
    }
}

#[pymethods]
impl Dataset {
    #[new]
    fn open(
        py: Python<'_>,
        address: Address,
        tables: Vec<(String, Input)>,
        functions: Vec<Prepared>,
        models: Vec<(String, PathBuf)>,
    ) -> PyResult<Self> {
        let (tables, functions) = (input::tables(tables)?, register(functions)?);
        let functions = with_models(py, functions, models)?;
        let (opened, warnings) =
            enter(|| interruptibly(py, move || Opened::new(address, tables, functions)))?;
        warnings.iter().try_for_each(|warning| warn(py, warning))?;
        Ok(Self { opened: Unforked::new(opened), reader: Unforked::new(OnceLock::new()) })
    }

    #[getter]
    fn version(&self) -> PyResult<Option<u64>> {
        Ok(self.opened.get()?.stored().ok().map(|dataset| dataset.version()))
    }

    #[getter]
    fn identity(&self) -> PyResult<String> {
        self.opened.get()?.identity()
    }

    #[getter]
    fn rows(&self) -> PyResult<u64> {
        Ok(self.opened.get()?.rows())
    }

    fn schema<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let opened = self.opened.get()?;
        enter(|| py.detach(|| opened.schema())?.to_pyarrow(py))
    }

    /// Ctrl-C waits for this call, so give it few rows. A thread to watch it would cost more than
    /// reading a row does.
    fn take<'py>(&self, py: Python<'py>, positions: Vec<usize>) -> PyResult<Columns<'py>> {
        let reader = self.reader(py)?;
        enter(|| to_lists(py, py.detach(|| reader.take(&positions)).map_err(from_sql)?))
    }

    fn position(&self, py: Python<'_>, id: String) -> PyResult<Option<usize>> {
        let reader = self.reader(py)?;
        enter(|| interruptibly(py, move || reader.position(&id).map_err(from_sql)))
    }

    /// The waveform that a row refers to, as `(values, rate, hop)`.
    fn decode<'py>(
        &self,
        py: Python<'py>,
        position: usize,
        column: String,
    ) -> PyResult<Bound<'py, PyAny>> {
        let reader = self.reader(py)?;
        enter(|| {
            let wave =
                interruptibly(py, move || reader.decode(position, &column).map_err(from_sql))?;
            to_python(py, wave.map_or(Value::Null, Value::Tensor))
        })
    }

    fn sql<'py>(
        &self,
        py: Python<'py>,
        query: String,
        parameters: Parameters<'py>,
    ) -> PyResult<Bound<'py, PyAny>> {
        enter(|| {
            let (mut rows, _session) = self.start(py, query, parameters)?;
            let batches = drain(py, &mut rows, Rows::next)?;
            Table::try_new(batches, rows.schema().clone())
                .map_err(raise::<QueryError>)?
                .into_pyarrow(py)
        })
    }

    fn export(&self, py: Python<'_>, options: crate::export::Options) -> PyResult<String> {
        let opened = self.opened.get()?.clone();
        crate::export::run(py, options, move || opened.session())
    }

    /// A query's rows with the values of their tensors, in one part or more.
    fn sql_arrays<'py>(
        &self,
        py: Python<'py>,
        query: String,
        parameters: Parameters<'py>,
    ) -> PyResult<Vec<Columns<'py>>> {
        const PART_ROWS: usize = 64;
        enter(|| {
            let (mut rows, session) = self.start(py, query, parameters)?;
            let batches = drain(py, &mut rows, Rows::next_with_tensors)?;
            let parts = batches.into_iter().flat_map(|batch| {
                let count = batch.num_rows();
                let firsts = (0..count).step_by(PART_ROWS);
                firsts.map(move |first| batch.slice(first, PART_ROWS.min(count - first)))
            });
            let load = |part: RecordBatch| {
                check_interrupts(py)?;
                to_lists(py, py.detach(|| session.load_columns(&part)).map_err(from_sql)?)
            };
            parts.chain([RecordBatch::new_empty(Arc::clone(rows.schema()))]).map(load).collect()
        })
    }

    /// The total, the histogram and, with `by`, the groups; and the JSON of a mix's shares.
    fn stats<'py>(
        &self,
        py: Python<'py>,
        by: Option<String>,
        filter: Option<String>,
    ) -> PyResult<(Vec<Bound<'py, PyAny>>, String)> {
        let (all, warning) = self.in_session(py, move |mut session| {
            let all = session.statistics(&Scope { by, filter }).map_err(from_sql)?;
            Ok((all, session.unreadable_warning()))
        })?;
        warning.iter().try_for_each(|warning| warn(py, warning))?;
        let tables = [all.total, all.histogram].into_iter().chain(all.groups);
        let tables = tables.map(|table| table.to_pyarrow(py)).collect::<PyResult<_>>()?;
        Ok((tables, options::to_json(&all.datasets)?))
    }

    fn tag(&self, py: Python<'_>, name: String, delete: bool) -> PyResult<()> {
        let dataset = self.opened.get()?.stored()?;
        let action = if delete { wavefeed::Dataset::untag } else { wavefeed::Dataset::tag };
        let progress = Arc::new(Progress::default());
        let shared = Arc::clone(&progress);
        enter(|| interruptibly(py, move || action(&dataset, &name, &shared).map_err(from_sql)))
            .inspect_err(|_| progress.cancel())
    }

    fn html(&self, py: Python<'_>, title: String) -> PyResult<String> {
        self.in_session(py, move |mut session| {
            wavefeed::report::head(&mut session, &title).map_err(raise::<DatasetError>)
        })
    }

    fn feed(
        &self,
        py: Python<'_>,
        sql: Option<String>,
        parameters: Parameters<'_>,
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
        let (parameters, tail) = (values(parameters)?, spec.options.tail);
        self.in_session(py, move |session| {
            session.feed(&spec.sql, &parameters, &spec.options).map_err(from_sql)
        })
        .map(|feed| Feed::new(feed, tail))
    }
}

fn values(parameters: Parameters<'_>) -> PyResult<Vec<(String, Value)>> {
    parameters.into_iter().map(|(name, value)| Ok((name, from_python(&value)?))).collect()
}

/// Takes a query's batches with `next` until the query ends, and issues its warning.
fn drain(
    py: Python<'_>,
    rows: &mut Rows,
    next: fn(&mut Rows) -> Option<Result<RecordBatch, SqlError>>,
) -> PyResult<Vec<RecordBatch>> {
    let mut batches = Vec::new();
    loop {
        match py.detach(|| rows.wait(TICK).then(|| next(rows))) {
            Some(Some(batch)) => batches.push(batch.map_err(from_sql)?),
            Some(None) => break,
            None => {}
        }
        check_interrupts(py)?;
    }
    rows.warning().iter().try_for_each(|warning| warn(py, warning))?;
    Ok(batches)
}
