//! Cuts a query's plan in two: a base of ordinary SQL, and a row-wise program that reads payloads.
//!
//! The plan is taken before it is optimised, since the optimiser copies decodes into filters and
//! runs constant calls while it plans.

mod chance;
mod crops;
mod cut;
mod peel;
mod pick_checks;

pub(crate) use cut::{Split, Use};

use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;

use self::peel::Peeled;
use crate::error::Result;
use crate::search::draws;

/// Makes a plan ready to run whole, with the draws and crops that a recipe of the same text has.
pub(crate) fn whole(plan: LogicalPlan, state: &SessionState, seed: u64) -> Result<LogicalPlan> {
    if matches!(plan, LogicalPlan::Explain(_) | LogicalPlan::Analyze(_)) {
        return chance::bind_plan(plan, state, seed);
    }
    let names: Vec<_> =
        plan.schema().iter().map(|(table, field)| (table.cloned(), field.name().clone())).collect();
    let mut peeled = Peeled::of(plan)?;
    if let Some(row) = chance::row_key(&peeled.ids, state, seed)?.filter(|row| !draws(row)) {
        peeled = peeled.map(|expr| chance::bind(expr, &row))?;
    }
    let columns = std::mem::take(&mut peeled.columns);
    let named = columns
        .into_iter()
        .zip(names)
        .map(|(expr, (table, name))| expr.alias_qualified(table, name));
    chance::bind_plan(peeled.project(named.collect())?, state, seed)
}
