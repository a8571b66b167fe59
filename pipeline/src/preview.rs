//! A dry run: what a build would compute, why, and the space it would take. Nothing is written.

use itertools::{Itertools, chain};
use rayon::prelude::*;
use wavefeed_store::{
    ById, CellKey, IfReadable, Origin, Progress, Snapshot, formula_hash, ids, key_column,
};
use wavefeed_tensor::TENSOR;
use wavefeed_udfs::{Failure, Functions, Output, Program};

use crate::added::AddedColumns;
use crate::commit::Draft;
use crate::compute::Part;
use crate::context::BuildContext;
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
    let plan = BuildPlan::new(&mut context, &added)?;
    let before = context.latest.clone().map(Before::read).transpose()?.flatten();
    let mut forecast = Forecast { is_partial: plan.staged.is_partial, ..Forecast::default() };
    let (mut audio_seconds, mut rows_kept) = (0.0, 0);
    let totals = context.compute(&plan.clips, false, |_, part| {
        audio_seconds += forecast.add(part, before.as_ref(), progress)?;
        let rows = part.done.iter().chain(part.missing.iter().map(|(row, _)| row));
        let ids = rows.map(|&row| part.plan.ids.value(row as usize));
        rows_kept +=
            ids.filter(|id| before.as_ref().is_some_and(|it| it.keys.contains(id))).count();
        Ok(())
    })?;
    let (latest, (_, mut report)) = (context.latest.as_ref(), plan.tally(&totals));
    let summary = latest.map(|latest| latest.record().summary.clone()).unwrap_or_default();
    if before.is_some() && !forecast.is_partial {
        report.removed = summary.rows - rows_kept as u64;
    }

    if !request.max_rejects.allows(report.rejected as usize, plan.all_rows(&totals)) {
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
    /// Adds the missing cells of a part's columns, and returns the seconds of audio in their rows.
    pub(crate) fn add(
        &mut self,
        Part { plan, missing, .. }: &Part,
        before: Option<&Before>,
        progress: &Progress,
    ) -> Result<f64> {
        let (cell_plan, mut audio_seconds) = (&plan.cell_plan, 0f64);
        for column in 0..cell_plan.columns.len() {
            let lacking = missing.iter().filter(|(_, columns)| columns.contains(&column));
            let (rows, output) = (lacking.map(|it| it.0).collect_vec(), cell_plan.output(column));
            let reasons = self.reasons.entry(output.name.clone()).or_default();
            let found = before.map(|before| before.reasons(plan, column, &rows)).transpose()?;
            for reason in found.unwrap_or_else(|| vec!["new".into(); rows.len()]) {
                *reasons.entry(reason).or_default() += 1;
            }
            let tasks = shard::tasks(cell_plan, rows);
            let functions = output.user_calls().iter().map(|it| it.function.name).collect_vec();
            if !functions.is_empty() && !tasks.is_empty() {
                if reasons.values().sum::<u64>() > tasks.len() as u64 {
                    // An earlier part has said it.
                    continue;
                }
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
pub(crate) struct Before {
    version: Snapshot,
    /// Each row's id again, and then its keys.
    keys: ById,
}

impl Before {
    /// `None` if the version is unreadable.
    fn read(version: Snapshot) -> Result<Option<Self>> {
        let columns = version.record().origin.formulas.keys().map(|column| key_column(column));
        let (mut parts, mut keys) =
            (version.parts(&chain(["id".into()], columns).collect_vec()), None);
        while let Some(part) = parts.next().map(IfReadable::if_readable).transpose()? {
            let Some(part) = part else { return Ok(None) };
            let keys = keys.get_or_insert_with(|| ById::new(part.schema().fields.clone()));
            keys.insert(ids(&part), &part)?;
        }
        Ok(keys.map(|keys| Self { version, keys }))
    }

    /// Why each of these rows lacks its cell in a column.
    fn reasons(&self, plan: &RowPlan, column: usize, rows: &[u32]) -> Result<Vec<String>> {
        let (cell_plan, origin) = (&plan.cell_plan, &self.version.record().origin);
        let output = cell_plan.output(column);
        let Some((index, _)) = self.keys.fields.find(&key_column(&output.name)) else {
            return Ok(vec!["new".into(); rows.len()]);
        };
        let change = (origin.formulas.get(&output.name) != Some(&output.formula))
            .then(|| what_changed(origin, output, cell_plan.program.context().functions()));
        let reason = |(old, &row): (Option<CellKey>, &u32)| match (
            old,
            change.as_deref(),
            cell_plan.key(column, row),
        ) {
            (None, ..) => "new",
            (_, Some(change), _) => change,
            (Some(old), _, key) if old == key => "damaged",
            (Some(old), _, key) if old.has_same_audio(key) => "values changed",
            _ => "audio changed",
        };
        let old = self.keys.get(rows.iter().map(|&row| plan.ids.value(row as usize)))?;
        Ok(CellKey::all_in(&old[index]).zip(rows).map(reason).map(str::to_owned).collect())
    }
}
