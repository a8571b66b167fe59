//! Binds each random draw to the key of its row.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, cast, lit};
use datafusion::scalar::ScalarValue;
use wavefeed_udfs::CallSite;

use super::crops;
use crate::error::{Result, refuse};
use crate::search::{call, find};

/// The key that seeds all of a row's draws, or `None` without an id. A joined row has several ids.
pub(super) fn row_key(ids: &[Expr], state: &SessionState, seed: u64) -> Result<Option<Expr>> {
    let id = match ids {
        [] => return Ok(None),
        [id] => id.clone(),
        // `concat` skips the null id of an outer join.
        _ => {
            let parts = ids.iter().flat_map(|id| [cast(id.clone(), DataType::Utf8), lit("\u{1f}")]);
            call(state, "concat", parts.collect())?
        }
    };
    call(state, "__row_key", vec![id, lit(seed)]).map(Some)
}

/// Passes the row key to every random call that has none yet.
pub(super) fn bind(expr: Expr, row: &Expr) -> Result<Expr> {
    let bound = expr.transform_up(|part| {
        Ok(match CallSite::of(&part).filter(is_unbound) {
            Some(site) => Transformed::yes(site.with([("row", row.clone())])),
            None => Transformed::no(part),
        })
    })?;
    Ok(bound.data)
}

/// Binds the draws that are left, as under a join or an aggregate, to every `id` in scope there,
/// and aligns each node's crops.
pub(super) fn bind_plan(plan: LogicalPlan, state: &SessionState, seed: u64) -> Result<LogicalPlan> {
    let bind_node = |node: LogicalPlan| -> Result<Transformed<LogicalPlan>> {
        let written = node.expressions();
        let mut exprs = written.clone();
        if let Some(function) = exprs.iter().find_map(|expr| find(expr, unbound_call)) {
            let columns = node.inputs().into_iter().flat_map(|input| input.schema().columns());
            let ids: Vec<_> =
                columns.filter(|column| column.name == "id").map(Expr::Column).collect();
            let Some(row) = row_key(&ids, state, seed)? else {
                return refuse(format!(
                    "{function} draws for each row's `id`, and the rows have none here; select `id` in the subquery"
                ));
            };
            exprs = exprs.into_iter().map(|expr| bind(expr, &row)).collect::<Result<_>>()?;
        }
        let exprs = crops::align(exprs, state)?;
        let names = NamePreserver::new(&node);
        Ok(node.map_expressions(|expr| {
            Ok(
                match written
                    .iter()
                    .position(|known| *known == expr)
                    .filter(|&index| exprs[index] != expr)
                {
                    Some(index) => {
                        Transformed::yes(names.save(&expr).restore(exprs[index].clone()))
                    }
                    None => Transformed::no(expr),
                },
            )
        })?)
    };
    Ok(plan.transform_up_with_subqueries(|node| Ok(bind_node(node)?))?.data)
}

/// Removes the draw name from calls that turn out not to be random, so that it is not in their key.
pub(super) fn forget_unused_names(expr: Expr) -> Result<Expr> {
    let cleared = expr.transform_up(|part| {
        Ok(match CallSite::of(&part).filter(|site| !site.draws() && site.arg("draw").is_some()) {
            Some(site) => Transformed::yes(site.with([("draw", lit(ScalarValue::Null))])),
            None => Transformed::no(part),
        })
    })?;
    Ok(cleared.data)
}

fn is_unbound(site: &CallSite<'_>) -> bool {
    site.draws() && !site.has("row")
}

fn unbound_call(expr: &Expr) -> Option<&'static str> {
    CallSite::of(expr).filter(is_unbound).map(|site| site.function.written_name())
}
