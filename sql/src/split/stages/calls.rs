//! Finds the calls in an expression that a stage must compute, and the rows that reach each.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator};
use wavefeed_tensor::{TENSOR, holds_tensor};

use crate::search::reads_payloads;

/// A subexpression that reads payloads.
#[derive(Clone, Debug)]
pub(super) struct Call {
    pub(super) expr: Expr,
    /// The conditions under which its value matters. In `coalesce(text, transcribe(wave))`, only
    /// the rows without a text are transcribed.
    pub(super) guard: Vec<Expr>,
}

/// Which subexpressions to find.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// The smallest that give a plain value, so that a threshold is no part of what is cached.
    Values,
    /// The largest that give a tensor, which must then be stored.
    Tensors,
}

/// The calls in these expressions, each after those that its guard needs.
pub(super) fn find(exprs: &[Expr], kind: Kind, schema: &DFSchema) -> Result<Vec<Call>> {
    let mut found = Vec::new();
    exprs.iter().try_for_each(|expr| gather(expr, &[], kind, schema, &mut found))?;
    Ok(found)
}

fn gather(
    expr: &Expr,
    guard: &[Expr],
    kind: Kind,
    schema: &DFSchema,
    found: &mut Vec<Call>,
) -> Result<()> {
    if !reads_payloads(expr) {
        return Ok(());
    }
    let call = || Call { expr: expr.clone(), guard: guard.to_vec() };
    if kind == Kind::Tensors && is_row_wise(expr) && expr.get_type(schema)? == TENSOR {
        found.push(call());
        return Ok(());
    }
    let (before, mut guards) = (found.len(), guards_of_children(expr).into_iter());
    expr.apply_children(|child| {
        let guard = [guard, &guards.next().unwrap_or_default()].concat();
        gather(child, &guard, kind, schema, found).map(|()| TreeNodeRecursion::Continue)
    })?;
    let is_smallest = kind == Kind::Values && found.len() == before && is_row_wise(expr);
    if is_smallest && !holds_tensor(&expr.get_type(schema)?) {
        found.push(call());
    }
    Ok(())
}

/// Replaces each call that has been staged with its lookup, wherever the call's guard holds.
pub(super) fn replace(mut expr: Expr, staged: &[(Call, Expr)]) -> Result<Expr> {
    // A lookup can complete a larger call or a guard, so each is replaced in the order of staging.
    for (call, lookup) in staged {
        expr = replace_one(expr, &[], call, lookup)?;
    }
    Ok(expr)
}

fn replace_one(expr: Expr, guard: &[Expr], call: &Call, lookup: &Expr) -> Result<Expr> {
    if expr == call.expr && call.guard.iter().all(|term| guard.contains(term)) {
        return Ok(lookup.clone());
    }
    if !reads_payloads(&expr) {
        return Ok(expr);
    }
    let mut guards = guards_of_children(&expr).into_iter();
    let replaced = expr.map_children(|child| {
        let guard = [guard, &guards.next().unwrap_or_default()].concat();
        replace_one(child, &guard, call, lookup).map(Transformed::yes)
    })?;
    Ok(replaced.data)
}

/// For each child in order, the conditions under which its value can change the expression's.
fn guards_of_children(expr: &Expr) -> Vec<Vec<Expr>> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
            let undecided = |other: &Expr| match op {
                Operator::And => vec![other.clone().is_not_false()],
                _ => vec![other.clone().is_not_true()],
            };
            match reads_payloads(right) {
                true => vec![Vec::new(), undecided(left)],
                false => vec![undecided(right)],
            }
        }
        Expr::Case(case) => {
            let mut guards = Vec::from_iter(case.expr.iter().map(|_| Vec::new()));
            let mut failed = Vec::new();
            for (test, _) in &case.when_then_expr {
                let test = match &case.expr {
                    Some(tested) => Expr::eq(*tested.clone(), *test.clone()),
                    None => *test.clone(),
                };
                guards.push(failed.clone());
                guards.push([failed.as_slice(), &[test.clone().is_true()]].concat());
                failed.push(test.is_not_true());
            }
            guards.push(failed);
            guards
        }
        Expr::ScalarFunction(call) if matches!(call.name(), "coalesce" | "nvl") => {
            let all_null = |count| call.args[..count].iter().cloned().map(Expr::is_null).collect();
            (0..call.args.len()).map(all_null).collect()
        }
        Expr::AggregateFunction(call) => {
            let filter = call.params.filter.iter().filter(|filter| !reads_payloads(filter));
            vec![filter.map(|filter| filter.clone().is_true()).collect(); call.params.args.len()]
        }
        _ => Vec::new(),
    }
}

/// Whether a program could compute the expression from the values of its children.
fn is_row_wise(expr: &Expr) -> bool {
    use Expr::{AggregateFunction, Alias, GroupingSet, WindowFunction};
    !matches!(expr, AggregateFunction(_) | Alias(_) | GroupingSet(_) | WindowFunction(_))
}
