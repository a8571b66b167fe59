//! Keeps a query's syntax tree shallow enough to walk, clone and drop without a stack overflow.
//!
//! The parser bounds its own recursion, but builds chains such as `a OR b OR c` in a loop, and each
//! operator of a chain adds a level to the tree.

use std::collections::HashMap;
use std::mem::replace;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::logical_expr::ScalarUDF;
use datafusion::sql::sqlparser::ast::{
    ArrayElemTypeDef, BinaryOperator, DataType, Expr, Ident, Query, Select, SetExpr, Statement,
    TableFactor, Value, VisitMut, VisitorMut, visit_relations,
};

use super::syntax::folded;
use super::walk::each_expr;
use crate::error::{Result, refuse};

/// The most levels in an expression.
pub(crate) const MAX_DEPTH: usize = 500;

/// The most `WITH` steps, joins and set operations in a query.
const MAX_STEPS: usize = 1000;

/// The most table scans in a `WITH` step, including those of the earlier steps that it reads.
const MAX_READS: usize = 10_000;

/// A chain of `AND` or `OR` up to this length keeps its shape, which is part of a cell's key.
const MAX_CHAIN: usize = 256;

/// The most function aliases, such as `ifnull`, that are kept in one call and its arguments.
const MAX_ALIASES: usize = 6;

/// Balances long chains of `AND` and `OR`, and refuses whatever else is too deep.
pub(super) fn bound(node: &mut impl VisitMut) -> Result<()> {
    node.visit(&mut Bound::default()).break_value().map_or(Ok(()), refuse)
}

/// Replaces aliases such as `ifnull` with the function's own name where many of them nest.
/// DataFusion labels an aliased call with the text of its arguments, which doubles at each level.
pub(crate) fn bound_aliases(
    statement: &mut Statement,
    functions: &HashMap<String, Arc<ScalarUDF>>,
) {
    let own_name = |expr: &Expr| {
        let Expr::Function(call) = expr else { return None };
        let written = call.name.to_string().to_lowercase();
        Some(functions.get(&written)?.name()).filter(|name| *name != written)
    };
    each_expr(statement, |expr| {
        let Some(name) = own_name(expr) else { return };
        let mut aliases = 0;
        each_expr(expr, |part| aliases += usize::from(own_name(part).is_some()));
        if let (Expr::Function(call), true) = (expr, aliases > MAX_ALIASES) {
            call.name = vec![Ident::new(name)].into();
        }
    });
}

#[derive(Default)]
struct Bound {
    depth: usize,
    steps: usize,
    reads: HashMap<String, usize>,
}

impl Bound {
    fn descend(&mut self, levels: usize) -> ControlFlow<String> {
        self.depth += levels;
        stop_if(self.depth > MAX_DEPTH, too_deep)
    }

    fn add_steps(&mut self, steps: usize) -> ControlFlow<String> {
        self.steps += steps;
        stop_if(self.steps > MAX_STEPS, || {
            format!(
                "the query has more than {MAX_STEPS} unions, joins and WITH steps, which is the limit; \
                 list rows with VALUES, or give them as a table"
            )
        })
    }
}

impl VisitorMut for Bound {
    type Break = String;

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<String> {
        balance(expr);
        self.descend(levels(expr))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<String> {
        self.depth -= levels(expr);
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, _: &mut TableFactor) -> ControlFlow<String> {
        self.descend(1)
    }

    fn post_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<String> {
        self.depth -= 1;
        match table {
            TableFactor::NestedJoin { table_with_joins, .. } => {
                self.add_steps(table_with_joins.joins.len())
            }
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<String> {
        let tables: usize = select.from.iter().map(|table| 1 + table.joins.len()).sum();
        self.add_steps(tables.saturating_sub(1))
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<String> {
        self.add_steps(query.pipe_operators.len())?;
        let mut sets = vec![query.body.as_ref()];
        while let Some(set) = sets.pop() {
            if let SetExpr::SetOperation { left, right, .. } = set {
                self.add_steps(1)?;
                sets.extend([left.as_ref(), right.as_ref()]);
            }
        }
        // DataFusion plans a step again at each reference to it.
        for step in query.with.iter().flat_map(|with| &with.cte_tables) {
            self.add_steps(1)?;
            let mut reads = 0;
            let _ = visit_relations(&step.query, |table| {
                let name = table.0.last().and_then(|name| name.as_ident()).map(folded);
                reads += name.and_then(|name| self.reads.get(&name)).map_or(1, |reads| *reads);
                ControlFlow::<()>::Continue(())
            });
            stop_if(reads > MAX_READS, || {
                format!(
                    "the step {} reads tables more than {MAX_READS} times through the steps before it, \
                     which is the limit; store an early step as a dataset",
                    step.alias.name
                )
            })?;
            self.reads.insert(folded(&step.alias.name), reads.max(1));
        }
        ControlFlow::Continue(())
    }
}

pub(crate) fn too_deep() -> String {
    format!(
        "an expression is more than {MAX_DEPTH} operations deep, which is the limit; \
         group a long chain in parentheses, or use a list or concat(…)"
    )
}

fn stop_if(is_over: bool, message: impl FnOnce() -> String) -> ControlFlow<String> {
    if is_over { ControlFlow::Break(message()) } else { ControlFlow::Continue(()) }
}

/// How many levels one node counts as: `x[1][2]` and `x::INT[][]` count as three.
fn levels(expr: &Expr) -> usize {
    match expr {
        Expr::CompoundFieldAccess { access_chain, .. } => 1 + access_chain.len(),
        Expr::Cast { data_type, .. } => {
            let nested = std::iter::successors(Some(data_type), |list| match list {
                DataType::Array(ArrayElemTypeDef::SquareBracket(item, _)) => Some(item),
                _ => None,
            });
            nested.count()
        }
        _ => 1,
    }
}

/// Regroups a long chain as a balanced tree, which has the same value and prints as the same text.
fn balance(expr: &mut Expr) {
    let Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } = expr else {
        return;
    };
    let chained = op.clone();
    let links = std::iter::successors(Some(&*expr), |link| match link {
        Expr::BinaryOp { left, op, .. } if *op == chained => Some(left),
        _ => None,
    });
    if links.count() <= MAX_CHAIN {
        return;
    }
    let (mut terms, mut rest) = (Vec::new(), replace(expr, Expr::value(Value::Null)));
    loop {
        match rest {
            Expr::BinaryOp { left, op, right } if op == chained => {
                terms.push(*right);
                rest = *left;
            }
            first => break terms.push(first),
        }
    }
    let join = |left, right| Expr::BinaryOp {
        left: Box::new(left),
        op: chained.clone(),
        right: Box::new(right),
    };
    if let Some(tree) = itertools::Itertools::tree_reduce(terms.into_iter().rev(), join) {
        *expr = tree;
    }
}
