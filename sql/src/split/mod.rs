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
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{Expr, LogicalPlan};
use wavefeed_udfs::Site;

use self::peel::Peeled;
use crate::error::Result;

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

/// Whether any part of a plan needs samples or features.
pub(crate) fn plan_reads_payloads(plan: &LogicalPlan) -> bool {
    find_in_plan(plan, payload_call).is_some()
}

/// A call of one of the session's functions.
fn call(state: &SessionState, name: &str, args: Vec<Expr>) -> Result<Expr> {
    Ok(state.udf(name)?.call(args))
}

pub(crate) fn payload_call(expr: &Expr) -> Option<&'static str> {
    Site::of(expr)
        .filter(|site| site.function.reads_payloads())
        .map(|site| site.function.written_name())
}

pub(crate) fn drawing_call(expr: &Expr) -> Option<&'static str> {
    Site::of(expr).filter(Site::draws).map(|site| site.function.written_name())
}

pub(crate) fn draws(expr: &Expr) -> bool {
    find(expr, drawing_call).is_some()
}

/// What `test` says of the first subexpression that it knows.
pub(crate) fn find<T>(expr: &Expr, test: impl Fn(&Expr) -> Option<T>) -> Option<T> {
    let mut found = None;
    // The closure cannot fail.
    let _ = expr.exists(|part| {
        found = test(part);
        Ok(found.is_some())
    });
    found
}

pub(crate) fn find_in_plan<T>(
    plan: &LogicalPlan,
    test: impl Fn(&Expr) -> Option<T> + Copy,
) -> Option<T> {
    let mut found = None;
    let _ = plan.apply_with_subqueries(|node| {
        found = node.expressions().iter().find_map(|expr| find(expr, test));
        Ok(if found.is_some() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    found
}
