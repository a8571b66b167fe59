//! Splits each of our aggregates into its row-wise call and the aggregate that merges the rows.

use datafusion::sql::sqlparser::ast::{Expr, Statement};
use wavefeed_udfs::{Functions, Group};

use super::syntax::{call, our_call};
use super::walk::each_expr;

/// Rewrites `f(x) FILTER (…) OVER (…)` as `__f(f(x)) FILTER (…) OVER (…)`.
pub(super) fn split(statement: &mut Statement, functions: &Functions) {
    each_expr(statement, |expr| {
        let Some((function, written)) = our_call(functions, expr) else { return };
        if function.group == Group::Aggregate {
            let mut row_wise = written.clone();
            let (filter, over) = (row_wise.filter.take(), row_wise.over.take());
            *expr = call(&format!("__{}", function.name), vec![Expr::Function(row_wise)]);
            if let Expr::Function(merge) = expr {
                (merge.filter, merge.over) = (filter, over);
            }
        }
    });
}
