//! Moves the check that a row has a row to pick into the base, so that a feed fails early.
//!
//! The base runs for every row, so each check is guarded by the conditions of the `CASE`s around
//! its pick. A row that never reaches its pick needs no candidate. A check whose condition draws
//! in each epoch stays in the program.

use datafusion::common::plan_err;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, lit, when};
use datafusion::scalar::ScalarValue;
use wavefeed_udfs::CallSite;

use crate::search::{find, payload_call};

/// Takes the checks out of a column. `in_base` says which conditions the base can compute.
pub(super) fn take(column: Expr, in_base: &dyn Fn(&Expr) -> bool) -> Result<(Expr, Vec<Expr>)> {
    // A build finds a cell's audio among its inputs, so a pick cannot wait for samples.
    if let Some(function) =
        find(&column, |part| checked_pick(part).and_then(|_| find(part, payload_call)))
    {
        return plan_err!(
            "pick's condition cannot depend on {function}; store its result as a column first"
        );
    }
    let mut checks = Vec::new();
    gather(&column, &lit(true), in_base, &mut checks)?;
    let unchecked = column.transform_up(|part| {
        let bare = checked_pick(&part)
            .filter(|pick| pick.arg("checked").is_some_and(in_base))
            .map(|pick| pick.with([("checked", lit(ScalarValue::Null))]));
        Ok(bare.map_or(Transformed::no(part), Transformed::yes))
    })?;
    Ok((unchecked.data, checks))
}

fn gather(
    expr: &Expr,
    reached: &Expr,
    in_base: &dyn Fn(&Expr) -> bool,
    checks: &mut Vec<Expr>,
) -> Result<()> {
    if find(expr, |part| checked_pick(part).map(drop)).is_none() {
        return Ok(());
    }
    if let Some(check) =
        checked_pick(expr).and_then(|pick| pick.arg("checked")).filter(|check| in_base(check))
    {
        checks.push(when(reached.clone(), check.clone()).end()?);
    }
    let Expr::Case(case) = expr else {
        let gather = |part| gather(part, reached, in_base, checks);
        return expr.apply_children(continuing(gather)).map(drop);
    };
    let mut reached = reached.clone();
    for (test, result) in &case.when_then_expr {
        let test =
            case.expr.iter().fold(*test.clone(), |value, tested| Expr::eq(*tested.clone(), value));
        gather(&test, &reached, in_base, checks)?;
        let known = split_conjunction(&test).into_iter().filter(|term| in_base(term));
        gather(result, &known.cloned().fold(reached.clone(), Expr::and), in_base, checks)?;
        if in_base(&test) {
            reached = reached.and(test.is_not_true());
        }
    }
    case.else_expr.iter().try_for_each(|result| gather(result, &reached, in_base, checks))
}

fn continuing<T>(
    mut visit: impl FnMut(T) -> Result<()>,
) -> impl FnMut(T) -> Result<TreeNodeRecursion> {
    move |part| visit(part).map(|()| TreeNodeRecursion::Continue)
}

fn checked_pick(expr: &Expr) -> Option<CallSite<'_>> {
    CallSite::of(expr).filter(|site| matches!(site.function.name, "__pick_own" | "__pick_where"))
}
