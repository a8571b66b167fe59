//! Exporting a dataset, with progress and warnings shown as it goes.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use wavefeed::cli::ProgressDisplay;
use wavefeed::{ExportError as Failure, ExportRequest, Progress, Session};

use crate::errors::{ExportError, from_sql, raise, warn};
use crate::options::to_json;
use crate::process::{enter, watch};

/// How long Ctrl-C waits for the unfinished export to be removed.
const GRACE: Duration = Duration::from_secs(30);

/// The arguments of `Dataset.export`, by name.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Options {
    out: PathBuf,
    format: String,
    sql: Option<String>,
    codec: String,
    shard_bytes: Option<u64>,
    progress: bool,
}

/// Runs an export in the session that `open` gives, and returns its report as JSON.
pub(crate) fn run(
    py: Python<'_>,
    options: Options,
    open: impl FnOnce() -> PyResult<Session> + Send + 'static,
) -> PyResult<String> {
    let invalid = |name| move |advice| PyValueError::new_err(format!("{name}: {advice}"));
    let request = ExportRequest {
        out: options.out,
        format: options.format.parse().map_err(invalid("format"))?,
        sql: options.sql,
        codec: options.codec.parse().map_err(invalid("codec"))?,
        shard_bytes: options.shard_bytes.unwrap_or(ExportRequest::SHARD_BYTES),
    };
    let progress = Arc::new(Progress::default());
    let (shared, (running, ended)) = (Arc::clone(&progress), mpsc::channel::<()>());
    let work = move || {
        let _running = running;
        wavefeed::export(&mut open()?, &request, &shared).map_err(|error| match error {
            Failure::Sql(error) => from_sql(error),
            other => raise::<ExportError>(other),
        })
    };
    let mut display = options.progress.then(ProgressDisplay::default);
    let show = || {
        progress.take_warnings().iter().try_for_each(|warning| warn(py, warning))?;
        display.iter_mut().for_each(|display| display.update(&progress));
        Ok(())
    };
    let report = enter(|| {
        watch(py, work, show).inspect_err(|_| {
            progress.cancel();
            let _ = py.detach(move || ended.recv_timeout(GRACE));
        })
    })?;
    to_json(&report)
}
