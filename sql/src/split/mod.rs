//! Cuts a query's plan in two: a base of ordinary SQL, and a row-wise program that reads payloads.
//!
//! The plan is taken before it is optimised, since the optimiser copies decodes into filters and
//! runs constant calls while it plans.

mod crops;
mod inline;
mod pick_checks;
mod query_split;
mod row_keys;

pub(crate) use query_split::{QuerySplit, Use};

use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;

use self::inline::Inlined;
use crate::error::Result;
use crate::search::draws;

/// Makes a plan ready to run whole, with the draws and crops that a recipe of the same text has.
pub(crate) fn whole(plan: LogicalPlan, state: &SessionState, seed: u64) -> Result<LogicalPlan> {
    if matches!(plan, LogicalPlan::Explain(_) | LogicalPlan::Analyze(_)) {
        return row_keys::bind_plan(plan, state, seed);
    }
    let names: Vec<_> =
        plan.schema().iter().map(|(table, field)| (table.cloned(), field.name().clone())).collect();
    let mut inlined = Inlined::of(plan)?;
    if let Some(row) = row_keys::row_key(&inlined.ids, state, seed)?.filter(|row| !draws(row)) {
        inlined = inlined.map(|expr| row_keys::bind(expr, &row))?;
    }
    let columns = std::mem::take(&mut inlined.columns);
    let named = columns
        .into_iter()
        .zip(names)
        .map(|(expr, (table, name))| expr.alias_qualified(table, name));
    row_keys::bind_plan(inlined.project(named.collect())?, state, seed)
}
