//! Finds the calls that read payloads or make random draws, in an expression or a plan.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{Expr, LogicalPlan};
use wavefeed_udfs::CallSite;

use crate::error::Result;

/// Whether any part of a plan needs samples or features.
pub(crate) fn plan_reads_payloads(plan: &LogicalPlan) -> bool {
    find_in_plan(plan, payload_call).is_some()
}

/// Whether an expression needs samples or features outside its subqueries.
pub(crate) fn reads_payloads(expr: &Expr) -> bool {
    find(expr, payload_call).is_some()
}

pub(crate) fn is_subquery(expr: &Expr) -> bool {
    use Expr::{Exists, InSubquery, ScalarSubquery, SetComparison};
    matches!(expr, Exists(_) | InSubquery(_) | ScalarSubquery(_) | SetComparison(_))
}

pub(crate) fn payload_call(expr: &Expr) -> Option<&'static str> {
    CallSite::of(expr)
        .filter(|site| site.function.reads_payloads())
        .map(|site| site.function.written_name())
}

pub(crate) fn user_call(expr: &Expr) -> Option<&'static str> {
    CallSite::of(expr).filter(CallSite::is_user).map(|site| site.function.name)
}

pub(crate) fn drawing_call(expr: &Expr) -> Option<&'static str> {
    CallSite::of(expr).filter(CallSite::draws).map(|site| site.function.written_name())
}

pub(crate) fn draws(expr: &Expr) -> bool {
    find(expr, drawing_call).is_some()
}

/// The first `Some` that `test` returns for a subexpression.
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

/// A call of one of the session's functions.
pub(crate) fn call(state: &SessionState, name: &str, args: Vec<Expr>) -> Result<Expr> {
    Ok(state.udf(name)?.call(args))
}
