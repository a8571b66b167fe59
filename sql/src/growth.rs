//! Keeps a plan's expressions from growing exponentially when they are optimised.
//!
//! The optimiser inlines a column's definition wherever a filter uses it, rewrites `coalesce(x, y)`
//! as a `CASE` that has `x` twice, and flattens the terms of a condition into one chain.

use std::collections::{HashMap, HashSet};

use datafusion::common::plan_err;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::nullif;
use datafusion::functions_nested::expr_fn::{array_any_value, make_array};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::{split_binary, split_binary_owned};
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, binary_expr, lit};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use crate::calls::{MAX_DEPTH, too_deep};

/// The most nodes that inlining columns may add to an expression. Each step that uses the previous
/// step's column twice doubles the count.
pub(crate) const MAX_INLINED: usize = 200_000;

pub(crate) const TOO_MUCH_INLINED: &str = "the query stacks too many steps that each use the last one twice; store an early step as a column";

/// How many nested levels of `coalesce` may be rewritten as `CASE`, doubling each time. Outer
/// levels evaluate all their arguments once instead.
const MAX_DOUBLINGS: usize = 5;

/// The longest chain of `AND` or `OR` that the optimiser is allowed to flatten.
const MAX_TERMS: usize = 256;

/// The size of an expression with the definitions of its columns inlined.
#[derive(Clone, Copy, Default)]
struct Size {
    written: usize,
    /// The nodes added by inlining a definition more than once.
    copied: usize,
    depth: usize,
    doublings: usize,
}

/// The sizes of a plan's computed columns, by name.
type Sizes = HashMap<String, Size>;

pub(crate) fn bound(plan: LogicalPlan) -> Result<LogicalPlan> {
    Ok(bound_node(plan)?.0)
}

fn bound_node(plan: LogicalPlan) -> Result<(LogicalPlan, Sizes)> {
    let mut sizes = Sizes::new();
    let plan = plan.map_subqueries(|subquery| bound(subquery).map(Transformed::yes))?.data;
    let plan = plan.map_children(|input| {
        let (input, below) = bound_node(input)?;
        sizes.extend(below);
        Ok(Transformed::yes(input))
    })?;
    let is_filter = matches!(plan.data, LogicalPlan::Filter(_) | LogicalPlan::Join(_));
    let (names, mut columns) = (NamePreserver::new(&plan.data), Vec::new());
    let plan = plan.data.map_expressions(|expr| {
        let name = names.save(&expr);
        let (expr, size) = measure(wrap_long_chains(expr)?, &sizes, &mut HashSet::new())?;
        if size.depth > MAX_DEPTH {
            return plan_err!("{}", too_deep());
        }
        if is_filter && size.copied > MAX_INLINED {
            return plan_err!("{TOO_MUCH_INLINED}");
        }
        columns.push(size);
        Ok(Transformed::yes(name.restore(expr)))
    })?;
    if let LogicalPlan::Projection(projection) = &plan.data {
        let names = projection.schema.fields().iter().map(|field| field.name().clone());
        sizes = names.zip(columns).collect();
    }
    Ok((plan.data, sizes))
}

/// Measures an expression, and rewrites each `coalesce` in it that exceeds [`MAX_DOUBLINGS`].
fn measure(expr: Expr, sizes: &Sizes, used: &mut HashSet<String>) -> Result<(Expr, Size)> {
    if let Expr::Column(column) = &expr {
        let mut size = sizes.get(&column.name).copied().unwrap_or_default();
        if !used.insert(column.name.clone()) {
            size.copied = size.copied.saturating_add(std::mem::take(&mut size.written));
        }
        return Ok((expr, size));
    }
    let mut parts = Vec::new();
    let expr = expr.map_children(|child| {
        let (child, size) = measure(child, sizes, used)?;
        parts.push(size);
        Ok(Transformed::yes(child))
    })?;
    let own = usize::from(!matches!(expr.data, Expr::Alias(_)) && !parts.is_empty());
    let sum = |of: fn(&Size) -> usize| parts.iter().map(of).fold(0, usize::saturating_add);
    let mut size = Size {
        written: sum(|part| part.written).saturating_add(own),
        copied: sum(|part| part.copied),
        depth: parts.iter().map(|part| part.depth).max().unwrap_or(0) + own,
        doublings: parts.iter().map(|part| part.doublings).max().unwrap_or(0),
    };
    match expr.data {
        Expr::ScalarFunction(call) if matches!(call.name(), "coalesce" | "nvl") => {
            let doubled = parts.iter().rev().skip(1).map(|part| part.doublings + 1).max();
            if doubled > Some(MAX_DOUBLINGS) {
                size.depth += 1;
                return Ok((array_any_value(make_array(call.args)), size));
            }
            size.doublings = size.doublings.max(doubled.unwrap_or(0));
            Ok((Expr::ScalarFunction(call), size))
        }
        other => Ok((other, size)),
    }
}

/// Wraps each long chain in `nullif(chain, NULL)`, which keeps its value and hides it from the
/// optimiser.
fn wrap_long_chains(expr: Expr) -> Result<Expr> {
    let wrapped = expr.transform_down(|part| {
        let Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) = part
        else {
            return Ok(Transformed::no(part));
        };
        if split_binary(&part, op).len() <= MAX_TERMS {
            return Ok(Transformed::no(part));
        }
        let (mut open, mut closed) = (Vec::new(), Vec::new());
        for term in split_binary_owned(part, op) {
            let is_open = open.len() < MAX_TERMS && may_join(&term);
            if is_open { &mut open } else { &mut closed }.push(wrap_long_chains(term)?);
        }
        let join = |left, right| binary_expr(left, op, right);
        let unknown = || lit(ScalarValue::Boolean(None));
        let closed = closed.into_iter().tree_reduce(join).map(|chain| nullif(chain, unknown()));
        let whole = open.into_iter().chain(closed).tree_reduce(join).unwrap_or_else(unknown);
        Ok(Transformed::new(whole, true, TreeNodeRecursion::Jump))
    })?;
    Ok(wrapped.data)
}

/// Whether the optimiser may need to see a term to turn it into a join.
fn may_join(term: &Expr) -> bool {
    match term {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) => {
            term.contains_outer() || (left.any_column_refs() && right.any_column_refs())
        }
        _ => matches!(term, Expr::Exists(_) | Expr::InSubquery(_)),
    }
}
