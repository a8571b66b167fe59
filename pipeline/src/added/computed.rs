//! Computes added columns from a version's other columns.

use std::sync::Arc;

use itertools::Itertools;
use wavefeed_spool::Spool;
use wavefeed_sql::{RecipePlan, Session, SqlError, printable};
use wavefeed_store::{AddedColumn, ById, ids};
use wavefeed_udfs::Functions;

use super::{OWNER, check_free};
use crate::commit::Draft;
use crate::context::BuildContext;
use crate::error::{BuildError, Result};
use crate::plan::{QueryRows, check_columns, is_cell, recorded_functions, stored_fields};
use crate::stages::{Staged, user_functions};

/// Plans the query that gives `id` and then these columns.
pub(super) fn plan(
    columns: &[AddedColumn],
    clips: Spool,
    functions: &Functions,
    seed: u64,
) -> Result<RecipePlan> {
    columns.iter().try_for_each(|column| check_free(clips.schema(), &column.name))?;
    let selected = columns.iter().filter_map(|column| column.sql.as_ref()).join(", ");
    let mut session = Session::over_clips(clips.clone(), functions.clone())?;
    let planned = session.plan_recipe(&format!("SELECT id, {selected} FROM clips"), seed);
    if planned.is_err() && columns.len() > 1 {
        // Alone, the column that is at fault fails with its own name.
        columns
            .chunks(1)
            .try_for_each(|one| plan(one, clips.clone(), functions, seed).map(drop))?;
    }
    let query = planned.map_err(|cause| refusal(columns, &cause))?;
    check_columns(query.program.outputs()).map(|()| query)
}

/// The values and keys of these columns for the draft's rows, or `None` if a dry run or a slice lacks some.
/// A row that fails gets nulls, since rejecting it would lose its other columns.
pub(super) fn compute(
    columns: &[AddedColumn],
    functions: &Functions,
    draft: &mut Draft,
    context: &mut BuildContext<'_>,
) -> Result<Option<ById>> {
    let Draft { contents, origin, report, .. } = draft;
    let query = plan(columns, contents.visible()?, functions, origin.seed)?;
    let (outputs, packs) = (&query.program.outputs()[1..], query.program.context().packs());
    context.store.iter().try_for_each(|store| store.register_packs(packs))?;
    let owner = format!("{OWNER} {}", columns[0].name);
    let (mut staged, inputs) = Staged::run(&query, &owner, context)?;
    let rows =
        QueryRows::of_clips(Arc::clone(&query.program), inputs).map_err(|error| match error {
            BuildError::Recipe(_) => refusal(
                columns,
                &SqlError::Query("an added column has one value for each row".into()),
            ),
            other => other,
        })?;
    // The rows are found by their ids, since a window may have put them in another order.
    let mut values = ById::new(stored_fields(outputs));
    let totals = context.compute(&rows, false, |context, part| {
        if let Some(forecast) = &mut report.dry_run {
            forecast.add(part, None, context.progress)?;
        }
        let done = part.plan.assemble(&part.done, context.cells()?)?;
        Ok(values.insert(ids(&done), &done.project(&Vec::from_iter(1..done.num_columns()))?)?)
    })?;
    report.add(&staged, &query.program, &totals.stats);
    if staged.is_partial || totals.is_partial() {
        return Ok(None);
    }

    staged.rejects.extend(totals.rejects);
    staged.rejects.sort();
    context.request.max_rejects.check(&staged.rejects, contents.rows.rows())?;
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

    let cells = outputs.iter().filter(|output| is_cell(output));
    origin.formulas.extend(cells.map(|output| (output.name.clone(), output.formula.clone())));
    contents.attachments.append(&mut staged.attachments);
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
