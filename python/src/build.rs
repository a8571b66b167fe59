//! Building a dataset, with progress and warnings shown as it goes.

use std::fmt::Display;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use wavefeed::cli::ProgressDisplay;
use wavefeed::{BuildRequest, Progress, Recipe};

use crate::errors::{from_build, from_sql, warn};
use crate::function::{Prepared, register};
use crate::input::{self, Input};
use crate::model::with_models;
use crate::options::to_json;
use crate::process::{enter, watch};

/// Runs a build, and returns its report as JSON.
#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "they are Python's keyword arguments")]
pub(crate) fn build(
    py: Python<'_>,
    dataset: PathBuf,
    sources: Vec<Input>,
    tables: Vec<(String, Input)>,
    recipe: Option<PathBuf>,
    sql: Option<String>,
    add: Vec<String>,
    add_columns: Option<Input>,
    drop: Vec<String>,
    functions: Vec<Prepared>,
    models: Vec<(String, PathBuf)>,
    seed: Option<u64>,
    root: Option<PathBuf>,
    manifest_format: Option<&str>,
    columns: Vec<String>,
    threads: Option<NonZeroUsize>,
    max_rejects: Option<&str>,
    allow_shrink: bool,
    allow_resplit: bool,
    cluster: Option<String>,
    shard: Option<&str>,
    dry_run: bool,
    progress: bool,
) -> PyResult<String> {
    if recipe.is_some() && sql.is_some() {
        return Err(PyTypeError::new_err("give recipe or sql, not both"));
    }
    let recipe = recipe.map(Recipe::find).transpose().map_err(from_sql)?;
    let named = sources.into_iter().zip(1..).map(|(input, n)| input.named(&format!("table {n}")));
    let request = BuildRequest {
        dataset,
        sources: named.collect::<PyResult<_>>()?,
        tables: input::tables(tables)?,
        recipe: recipe.or(sql.map(Recipe::from_sql)),
        add,
        add_columns: add_columns.map(Input::rows).transpose()?,
        drop,
        functions: with_models(py, register(functions)?, models)?,
        seed,
        root,
        manifest_format: parse("manifest_format", manifest_format)?,
        columns: columns
            .iter()
            .filter_map(|column| parse("columns", Some(column)).transpose())
            .collect::<PyResult<_>>()?,
        threads: threads.map(usize::from),
        max_rejects: parse("max_rejects", max_rejects)?.unwrap_or_default(),
        allow_shrink,
        allow_resplit,
        cluster,
        shard: parse("shard", shard)?,
    };
    enter(|| run(py, request, dry_run, progress.then(ProgressDisplay::default)))
}

fn run(
    py: Python<'_>,
    request: BuildRequest,
    dry_run: bool,
    mut display: Option<ProgressDisplay>,
) -> PyResult<String> {
    let action = if dry_run { wavefeed::preview } else { wavefeed::build };
    let commits = !dry_run && request.shard.is_none();
    let progress = Arc::new(Progress::default());
    let shared = Arc::clone(&progress);
    let show = || {
        progress.take_warnings().iter().try_for_each(|warning| warn(py, warning))?;
        display.iter_mut().for_each(|display| display.update(&progress));
        Ok(())
    };
    let report = watch(py, move || Ok(action(&request, &shared)), show)
        .inspect_err(|_| progress.cancel())?
        .map_err(|error| from_build(py, error))?;
    drop(display);

    if let Some(first) = report.reject_examples.first().filter(|_| !dry_run) {
        let listed = if commits { " and are listed in the table `rejects`" } else { "" };
        let message = format!(
            "{} of the rows failed{listed}; the first is {}: {}",
            report.rejected, first.id, first.reason
        );
        warn(py, &message)?;
    }
    to_json(&report)
}

pub(crate) fn parse<T: FromStr<Err: Display>>(
    name: &str,
    text: Option<&str>,
) -> PyResult<Option<T>> {
    let parsed = text.map(str::parse).transpose();
    parsed.map_err(|error| PyValueError::new_err(format!("{name}: {error}")))
}
