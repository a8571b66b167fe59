//! A dry run: what a build would compute, why, and the space it would take. Nothing is written.

use std::collections::HashMap;

use arrow::array::{Array, AsArray};
use itertools::Itertools;
use rayon::prelude::*;
use wavefeed_files::try_concurrently;
use wavefeed_store::{CellKey, Checkpoint, Contents, IfReadable, Progress, Snapshot, Store};
use wavefeed_tensor::TENSOR;
use wavefeed_udfs::Failure;

use crate::error::{BuildError, Result};
use crate::plan::{BuildPlan, CellIndex, CellPlan, ResolvedRequest, recorded_functions};
use crate::run::{ShardStats, Task, payloads, shard};
use crate::{BuildReport, BuildRequest, Forecast, function_rejects, guards};

/// How many rows of each column are computed in memory to estimate its size.
const SAMPLE: usize = 32;

/// Reports what [`build`](crate::build) would do. New and modified files are read to hash them.
pub fn preview(request: &BuildRequest, progress: &Progress) -> Result<BuildReport> {
    if request.shard.is_some() {
        return Err(BuildError::Request(
            "a dry run is of the whole build; leave the shard out".into(),
        ));
    }
    let store = Store::find(&request.dataset)?;
    let latest = store.as_ref().map(Store::latest).transpose()?.flatten();
    let plan = BuildPlan::new(
        &ResolvedRequest::new(request, latest.as_ref(), progress)?,
        store.as_ref(),
        progress,
    )?;
    let cell_plan = &plan.cell_plan;
    let load = |store| CellIndex::load(store, &Checkpoint::read_all(store)?);
    let cells = store.as_ref().map(load).transpose()?.unwrap_or_default();

    let missing = |&row: &u32| {
        progress.check_cancelled()?;
        Ok::<_, BuildError>((row, cell_plan.missing(row, |key| cells.has(key))?))
    };
    let mut rows = plan.rows_to_check(&cells);
    let known_rejects = function_rejects::take_known(&plan, latest.as_ref(), &mut rows)?;
    let mut needs = try_concurrently(&rows, cell_plan.audio_files.are_remote(), missing)?;
    needs.retain(|(_, columns)| !columns.is_empty());
    let is_gone = |row| cell_plan.audio_files.of_row(row).any(|file| file.size().is_none());
    let (mut gone, needs): (Vec<_>, Vec<_>) = needs.into_iter().partition(|(row, _)| is_gone(*row));
    gone.extend(known_rejects.into_iter().map(|(row, _)| (row, Vec::new())));

    let contents = latest.as_ref().map(Snapshot::contents).transpose().if_readable()?.flatten();
    let before = latest
        .as_ref()
        .zip(contents.as_ref())
        .map(|(version, contents)| Before::new(version, contents));
    let mut forecast = Forecast::default();
    let mut audio_seconds = 0f64;
    for column in 0..cell_plan.columns.len() {
        let rows: Vec<_> = needs
            .iter()
            .filter(|(_, columns)| columns.contains(&column))
            .map(|(row, _)| *row)
            .collect();
        let output = cell_plan.output(column);
        let reasons = forecast.reasons.entry(output.name.clone()).or_default();
        let change = before.as_ref().and_then(|before| before.change(cell_plan, column));
        for &row in &rows {
            let reason = before.as_ref().map(|it| it.reason(&plan, column, row, change.as_deref()));
            *reasons.entry(reason.unwrap_or("new").to_owned()).or_default() += 1;
        }
        let tasks = shard::tasks(cell_plan, rows);
        let functions = output.user_calls().iter().map(|call| call.function.name).collect_vec();
        if !functions.is_empty() && !tasks.is_empty() {
            let given = cell_plan.program.context().functions();
            if let Some(name) = functions.iter().find(|name| given.is_absent(name)) {
                progress.warn(format!(
                    "the column `{}` lacks cells, so the build will need the function {name}",
                    output.name
                ));
            }
            forecast
                .not_estimated
                .extend((output.data_type == TENSOR).then(|| output.name.clone()));
            continue;
        }
        let (bytes, seconds) = estimate(cell_plan, column, &tasks)?;
        forecast.bytes_to_write += bytes as u64;
        audio_seconds = audio_seconds.max(seconds);
    }

    let was_there = |row: &u32| {
        before
            .as_ref()
            .is_some_and(|before| before.rows.contains_key(plan.ids.value(*row as usize)))
    };
    let staying = plan.rows.iter().filter(|row| was_there(row)).count()
        - gone.iter().filter(|(row, _)| was_there(row)).count();
    let summary = latest.as_ref().map(|latest| latest.record().summary.clone()).unwrap_or_default();
    let mut stats = ShardStats::default();
    needs.iter().for_each(|(_, columns)| stats.count(cell_plan, columns, 1));
    let mut report = BuildReport {
        version: latest.as_ref().map_or(0, Snapshot::version),
        removed: summary.rows - staying as u64,
        rejected: (plan.unreadable.len() + gone.len()) as u64,
        ..BuildReport::new(cell_plan, &stats, plan.rows.len() - gone.len(), &[])
    };

    if !request.max_rejects.allows(report.rejected as usize, plan.all_rows) {
        progress.warn(
            "so many rows would fail that the build would commit nothing; see --max-rejects".into(),
        );
    } else if !request.allow_shrink && guards::check_shrink(latest.as_ref(), report.rows).is_err() {
        progress.warn(
            "so few rows would be left that the build would commit nothing; see --allow-shrink"
                .into(),
        );
    }
    // Reused rows are assumed to have the average size of the newest version's rows.
    let reused_fraction = report.reused as f64 / summary.rows.max(1) as f64;
    report.audio_seconds = audio_seconds + summary.seconds * reused_fraction;
    report.bytes = forecast.bytes_to_write + (summary.bytes as f64 * reused_fraction) as u64;
    Ok(BuildReport { dry_run: Some(forecast), ..report })
}

/// Estimates the bytes and the seconds of audio of a column's cells from a sample of them.
fn estimate(cell_plan: &CellPlan, column: usize, tasks: &[Task]) -> Result<(f64, f64)> {
    let measure = |task: &Task| {
        let format = match payloads::measure(cell_plan, *task, column) {
            Ok(format) => format,
            Err(Failure::Row(_)) => return Ok([0.0; 3]),
            Err(Failure::Job(error)) => return Err(error),
        };
        let (bytes, seconds) = format.map_or((0, 0.0), |format| (format.bytes(), format.seconds()));
        Ok([f64::from(task.cost), bytes as f64, seconds])
    };
    let sample = tasks.par_iter().step_by(tasks.len().div_ceil(SAMPLE).max(1)).map(measure);
    let [cost, bytes, seconds] =
        sample.try_reduce(|| [0.0; 3], |a, b| Ok([a[0] + b[0], a[1] + b[1], a[2] + b[2]]))?;
    let scale = if cost > 0.0 { shard::total_cost(tasks) / cost } else { 0.0 };
    Ok((bytes * scale, seconds * scale))
}

/// The newest version, used to explain why a cell is missing.
struct Before<'a> {
    version: &'a Snapshot,
    contents: &'a Contents,
    rows: HashMap<&'a str, usize>,
}

impl<'a> Before<'a> {
    fn new(version: &'a Snapshot, contents: &'a Contents) -> Self {
        Self { version, contents, rows: contents.ids().zip(0..).collect() }
    }

    /// Why a column's formula differs from this version's, if it does.
    fn change(&self, cell_plan: &CellPlan, column: usize) -> Option<String> {
        let (origin, output) = (&self.version.record().origin, cell_plan.output(column));
        let (calls, now) = (output.user_calls(), cell_plan.program.context().functions());
        let changed = recorded_functions(origin)
            .filter(|old| calls.iter().any(|call| call.function.name == old.name()))
            .filter(|old| now.record(old.name()).as_ref() != Some(old))
            .map(|old| old.name().to_owned())
            .collect_vec();
        match changed.as_slice() {
            _ if origin.formulas.get(&output.name) == Some(&output.formula) => None,
            [] => Some("expression changed".into()),
            [name] => Some(format!("function {name} changed")),
            names => Some(format!("functions {} changed", names.join(" and "))),
        }
    }

    fn reason<'c>(
        &self,
        plan: &BuildPlan,
        column: usize,
        row: u32,
        change: Option<&'c str>,
    ) -> &'c str {
        let (output, key) = (plan.cell_plan.output(column), plan.cell_plan.key(column, row));
        let keys = self
            .contents
            .keys
            .iter()
            .find(|(name, _)| *name == output.name)
            .and_then(|(_, keys)| keys.as_fixed_size_binary_opt());
        let old_row = self.rows.get(plan.ids.value(row as usize));
        let Some(old) = keys
            .zip(old_row)
            .filter(|(keys, row)| keys.is_valid(**row))
            .and_then(|(keys, &row)| CellKey::from_bytes(keys.value(row)))
        else {
            return "new";
        };
        match change {
            Some(change) => change,
            _ if old == key => "damaged",
            _ if old.has_same_audio(key) => "values changed",
            _ => "audio changed",
        }
    }
}
