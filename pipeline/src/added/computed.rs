//! Computes added columns from a version's other columns.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::compute::take;
use foldhash::HashMap;
use itertools::Itertools;
use wavefeed_sql::{RecipePlan, Session, SqlError, printable};
use wavefeed_store::AddedColumn;
use wavefeed_udfs::Functions;

use super::{OWNER, check_free};
use crate::commit::Draft;
use crate::context::BuildContext;
use crate::error::{BuildError, Result};
use crate::plan::{RowPlan, check_columns, recorded_functions};
use crate::stages::{Staged, user_functions};

/// Plans the query that gives `id` and then these columns.
pub(super) fn plan(
    columns: &[AddedColumn],
    clips: &RecordBatch,
    functions: &Functions,
    seed: u64,
) -> Result<RecipePlan> {
    columns.iter().try_for_each(|column| check_free(clips, &column.name))?;
    let selected = columns.iter().filter_map(|column| column.sql.as_ref()).join(", ");
    let mut session = Session::over_clips(clips.clone().into(), functions.clone())?;
    let planned = session.plan_recipe(&format!("SELECT id, {selected} FROM clips"), seed);
    let query = planned.map_err(|cause| refusal(columns, &cause))?;
    check_columns(query.program.outputs()).map(|()| query)
}

/// The values of these columns for the draft's rows, or `None` if a dry run or a slice lacks some.
/// A row that fails gets nulls, since rejecting it would lose its other columns.
pub(super) fn compute(
    columns: &[AddedColumn],
    functions: &Functions,
    draft: &mut Draft,
    context: &mut BuildContext<'_>,
) -> Result<Option<Vec<ArrayRef>>> {
    let Draft { contents, origin, report, hashes } = draft;
    let query = plan(columns, &contents.rows, functions, origin.seed)?;
    let packs = query.program.context().packs();
    context.store.iter().try_for_each(|store| store.register_packs(packs))?;
    let owner = format!("{OWNER} {}", columns[0].name);
    let (mut staged, inputs) = Staged::run(&query, &owner, context)?;
    let mut plan = RowPlan::of_clips(Arc::clone(&query.program), inputs).map_err(|_| {
        refusal(columns, &SqlError::Query("an added column has one value for each row".into()))
    })?;
    let outcome = context.compute(&mut plan, false)?;
    report.add(&staged, &plan.cell_plan, &outcome.stats);
    if let Some(forecast) = &mut report.dry_run {
        forecast.add(&plan, &outcome, None, context.progress)?;
    }
    let failures = &outcome.stats.failures;
    if staged.is_partial || outcome.done.len() + failures.len() < plan.rows.len() {
        return Ok(None);
    }

    staged.rejects.extend(failures.iter().map(|(row, why)| plan.reject(*row, why.clone())));
    staged.rejects.sort();
    context.request.max_rejects.check(&staged.rejects, contents.rows.num_rows())?;
    if let Some(first) = staged.rejects.first() {
        context.progress.warn(
            printable(&format!(
                "{} is null in {} of the rows, for which it failed; the first is {}: {}",
                names(columns),
                staged.rejects.len(),
                first.id,
                first.reason
            ))
            .into_owned(),
        );
    }

    // A window may have put the rows in another order.
    let ids = outcome.done.iter().map(|&row| plan.ids.value(row as usize));
    let positions: HashMap<_, u32> = ids.zip(0..).collect();
    let order: UInt32Array = contents.ids().map(|id| positions.get(id).copied()).collect();
    let mut values = Vec::new();
    for column in plan.assemble(&outcome.done, context.cells()?)?.into_iter().skip(1) {
        if let Some(keys) = column.keys {
            contents.keys.push((column.output.name.clone(), take(&keys, &order, None)?));
            origin.formulas.insert(column.output.name.clone(), column.output.formula.clone());
        }
        values.push(take(&column.values, &order, None)?);
    }
    contents.attachments.append(&mut staged.attachments);
    if let Some(hashes) = hashes {
        hashes.extend(staged.hashes.into_iter().chain(plan.cell_plan.audio_files.cache_entries()));
    }
    let functions = user_functions(&query).into_iter().chain(recorded_functions(origin));
    let functions = functions.unique_by(|it| it.name().to_owned());
    let sorted = functions.sorted_by(|a, b| a.name().cmp(b.name()));
    origin.functions = sorted.map(|function| serde_json::json!(function)).collect();
    Ok(Some(values))
}

fn refusal(columns: &[AddedColumn], cause: &SqlError) -> BuildError {
    BuildError::Recipe(format!(
        "{cause}\nThat is in the added column {}; if it was added earlier, --add replaces it and --drop removes it",
        printable(&names(columns))
    ))
}

fn names(columns: &[AddedColumn]) -> String {
    columns.iter().map(|column| format!("`{}`", column.name)).join(" or ")
}
