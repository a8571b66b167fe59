//! Hidden columns that carry the id of each row of the main table up through a plan.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::functions::string::expr_fn::concat;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, lit};

/// The prefix of the hidden columns' names.
pub(super) const HIDDEN: &str = "\0own row ";

/// The ids of the main table's rows that a row of these inputs came from, each after a separator.
pub(super) fn own_ids(inputs: &[&LogicalPlan]) -> Expr {
    concat(inputs.iter().flat_map(|input| hidden(input)).chain([lit("")]).collect())
}

pub(super) fn hidden(plan: &LogicalPlan) -> Vec<Expr> {
    columns(plan, true)
}

pub(super) fn project(
    input: LogicalPlan,
    columns: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    Projection::try_new(Vec::from_iter(columns), Arc::new(input)).map(LogicalPlan::Projection)
}

pub(super) fn visible(plan: &LogicalPlan) -> Vec<Expr> {
    columns(plan, false)
}

pub(super) fn without_hidden(plan: LogicalPlan) -> Result<LogicalPlan> {
    let columns = visible(&plan);
    if hidden(&plan).is_empty() { Ok(plan) } else { project(plan, columns) }
}

fn columns(plan: &LogicalPlan, are_hidden: bool) -> Vec<Expr> {
    let all = plan.schema().columns().into_iter();
    all.filter(|column| column.name.starts_with(HIDDEN) == are_hidden).map(Expr::Column).collect()
}
