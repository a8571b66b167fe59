//! The query split: cuts a plan into a base of plain SQL and a row-wise program over payloads.
//! A recipe whose base would need payloads first gets [`stages`].
//!
//! The plan is split before it is optimised, because the optimiser copies decodes into filters and
//! evaluates constant calls during planning.

mod crops;
mod inline;
mod inputs;
mod pick_checks;
mod query_split;
mod row_keys;
mod stages;
mod types;

pub(crate) use inputs::Use;
pub(crate) use query_split::QuerySplit;
pub(crate) use stages::BaseQuery;
pub use stages::{FilterPlan, StagePlan};

use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;

use self::inline::Inlined;
use crate::error::Result;
use crate::search::draws;

/// Prepares a plan to run unsplit, with the same draws and crops as a recipe with the same text.
pub(crate) fn whole(plan: LogicalPlan, state: &SessionState, seed: u64) -> Result<LogicalPlan> {
    if matches!(plan, LogicalPlan::Explain(_) | LogicalPlan::Analyze(_)) {
        return row_keys::bind_plan(plan, state, seed);
    }
    let names: Vec<_> =
        plan.schema().iter().map(|(table, field)| (table.cloned(), field.name().clone())).collect();
    let mut inlined = Inlined::of(plan)?;
    if let Some(row) = row_keys::row_key(&inlined.ids, state, seed)?.filter(|row| !draws(row)) {
        inlined = inlined.map(|expr| row_keys::bind(expr, &row))?.align_crops(state)?;
    }
    let columns = std::mem::take(&mut inlined.columns);
    let named = columns
        .into_iter()
        .zip(names)
        .map(|(expr, (table, name))| expr.alias_qualified(table, name));
    row_keys::bind_plan(inlined.project(named.collect())?, state, seed)
}
