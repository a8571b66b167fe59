//! A dry run: what a build would compute, why, and the space it would take. Nothing is written.

use std::collections::HashMap;

use arrow::array::{Array, AsArray};
use itertools::Itertools;
use rayon::prelude::*;
use wavefeed_store::{CellKey, Contents, IfReadable, Origin, Progress, Snapshot, formula_hash};
use wavefeed_tensor::TENSOR;
use wavefeed_udfs::{Failure, Functions, Output, Program};

use crate::added::AddedColumns;
use crate::commit::Draft;
use crate::context::{BuildContext, Outcome};
use crate::error::{BuildError, Result};
use crate::plan::{BuildPlan, CellPlan, RowPlan, recorded_functions};
use crate::run::{Task, payloads, shard};
use crate::{BuildReport, BuildRequest, Forecast, guards};

/// How many rows of each column are computed in memory to estimate its size.
const SAMPLE: usize = 32;

/// Reports what [`build`](crate::build) would do. New and modified files are read to hash them.
pub fn preview(request: &BuildRequest, progress: &Progress) -> Result<BuildReport> {
    if request.shard.is_some() {
        return Err(BuildError::Request(
            "a dry run is of the whole build; leave the shard out".into(),
        ));
    }
    let mut context = BuildContext::open(request, None, progress)?;
    let added = AddedColumns::new(&context)?;
    if let Some(mut draft) = Draft::stored(&context)? {
        draft.report.dry_run = Some(Forecast::default());
        added.append_to(&mut draft, &mut context)?;
        return Ok(BuildReport { version: context.version(), ..draft.report });
    }
    let mut plan = BuildPlan::new(&mut context, &added)?;
    let outcome = context.compute(&mut plan.clips, false)?;
    let (_, mut report) = plan.tally(&outcome);

    let latest = context.latest.as_ref();
    let contents = latest.map(Snapshot::contents).transpose().if_readable()?.flatten();
    let before = latest.zip(contents.as_ref()).map(|(version, rows)| Before::new(version, rows));
    let mut forecast = Forecast { is_partial: plan.staged.is_partial, ..Forecast::default() };
    let audio_seconds = forecast.add(&plan.clips, &outcome, before.as_ref(), progress)?;
    let summary = latest.map(|latest| latest.record().summary.clone()).unwrap_or_default();
    if let Some(before) = before.filter(|_| !forecast.is_partial) {
        let rows = outcome.done.iter().chain(outcome.missing.iter().map(|(row, _)| row));
        let was_there = |row: &&u32| before.rows.contains_key(plan.clips.ids.value(**row as usize));
        report.removed = summary.rows - rows.filter(was_there).count() as u64;
    }

    if !request.max_rejects.allows(report.rejected as usize, plan.all_rows) {
        progress.warn(
            "so many rows would fail that the build would commit nothing; see --max-rejects".into(),
        );
    } else if !(request.allow_shrink || forecast.is_partial)
        && guards::check_shrink(latest, report.rows).is_err()
    {
        progress.warn(
            "so few rows would be left that the build would commit nothing; see --allow-shrink"
                .into(),
        );
    }
    // Reused rows are assumed to have the average size of the newest version's rows.
    let reused_fraction = report.reused as f64 / summary.rows.max(1) as f64;
    report.audio_seconds = audio_seconds + summary.seconds * reused_fraction;
    report.bytes = forecast.bytes_to_write + (summary.bytes as f64 * reused_fraction) as u64;
    Ok(BuildReport { version: context.version(), dry_run: Some(forecast), ..report })
}

impl Forecast {
    /// Adds the missing cells of a plan's columns, and returns the seconds of audio in their rows.
    pub(crate) fn add(
        &mut self,
        plan: &RowPlan,
        outcome: &Outcome,
        before: Option<&Before<'_>>,
        progress: &Progress,
    ) -> Result<f64> {
        let (cell_plan, mut audio_seconds) = (&plan.cell_plan, 0f64);
        for column in 0..cell_plan.columns.len() {
            let lacking = outcome.missing.iter().filter(|(_, columns)| columns.contains(&column));
            let (rows, output) = (lacking.map(|it| it.0).collect_vec(), cell_plan.output(column));
            let reasons = self.reasons.entry(output.name.clone()).or_default();
            let change = before.and_then(|before| before.change(cell_plan, column));
            for &row in &rows {
                let reason = before.map(|it| it.reason(plan, column, row, change.as_deref()));
                *reasons.entry(reason.unwrap_or("new").to_owned()).or_default() += 1;
            }
            let tasks = shard::tasks(cell_plan, rows);
            let functions = output.user_calls().iter().map(|it| it.function.name).collect_vec();
            if !functions.is_empty() && !tasks.is_empty() {
                let given = cell_plan.program.context().functions();
                if let Some(name) = functions.iter().find(|name| given.is_absent(name)) {
                    progress.warn(format!(
                        "the column `{}` lacks cells, so the build will need the function {name}",
                        output.name
                    ));
                }
                self.not_estimated
                    .extend((output.data_type == TENSOR).then(|| output.name.clone()));
                continue;
            }
            let (bytes, seconds) = estimate(cell_plan, column, &tasks)?;
            self.bytes_to_write += bytes as u64;
            audio_seconds = audio_seconds.max(seconds);
        }
        Ok(audio_seconds)
    }
}

/// Why a stage lacks cells. Warns if the build would need a function that it was not given.
pub(crate) fn why_missing(program: &Program, context: &BuildContext<'_>) -> String {
    let given = program.context().functions();
    for function in program.user_functions().iter().filter(|it| given.is_absent(it.name())) {
        let name = function.name();
        (context.progress)
            .warn(format!("a stage lacks cells, so the build will need the function {name}"));
    }
    let Some(latest) = &context.latest else { return "new".into() };
    let origin = &latest.record().origin;
    let columns = origin.formulas.values().map(|formula| formula_hash(formula));
    let known = latest.stage_formulas().chain(columns).collect_vec();
    match program.outputs().iter().find(|it| !known.contains(&formula_hash(&it.formula))) {
        Some(output) => what_changed(origin, output, given),
        None => "new".into(),
    }
}

/// Why a version lacks an output's formula.
fn what_changed(origin: &Origin, output: &Output, now: &Functions) -> String {
    let calls = output.user_calls();
    let changed = recorded_functions(origin)
        .filter(|old| calls.iter().any(|call| call.function.name == old.name()))
        .filter(|old| now.record(old.name()).as_ref() != Some(old))
        .map(|old| old.name().to_owned())
        .collect_vec();
    match changed.as_slice() {
        [] => "expression changed".into(),
        [name] => format!("function {name} changed"),
        names => format!("functions {} changed", names.join(" and ")),
    }
}

/// Estimates the bytes and the seconds of audio of a column's cells from a sample of them.
fn estimate(cell_plan: &CellPlan, column: usize, tasks: &[Task]) -> Result<(f64, f64)> {
    let measure = |task: &Task| {
        let stored = match payloads::measure(cell_plan, *task, column) {
            Ok(stored) => stored,
            Err(Failure::Row(_)) => return Ok([0.0; 3]),
            Err(Failure::Job(error)) => return Err(error),
        };
        let (bytes, seconds) = stored.map_or((0, 0.0), |(bytes, format)| (bytes, format.seconds()));
        Ok([f64::from(task.cost), bytes as f64, seconds])
    };
    let sample = tasks.par_iter().step_by(tasks.len().div_ceil(SAMPLE).max(1)).map(measure);
    let [cost, bytes, seconds] =
        sample.try_reduce(|| [0.0; 3], |a, b| Ok([a[0] + b[0], a[1] + b[1], a[2] + b[2]]))?;
    let scale = if cost > 0.0 { shard::total_cost(tasks) / cost } else { 0.0 };
    Ok((bytes * scale, seconds * scale))
}

/// The newest version, used to explain why a cell is missing.
pub(crate) struct Before<'a> {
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
        let is_same = origin.formulas.get(&output.name) == Some(&output.formula);
        (!is_same).then(|| what_changed(origin, output, cell_plan.program.context().functions()))
    }

    fn reason<'c>(
        &self,
        plan: &RowPlan,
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
