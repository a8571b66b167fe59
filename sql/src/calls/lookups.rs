//! Finds what must be looked up in the data before a query can be planned.

use std::collections::BTreeSet;

use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, LimitClause, Offset, OffsetRows, Query, SelectItem, SetExpr, Statement,
    VisitMut,
};
use wavefeed_udfs::Functions;

use super::syntax::{arg_mut, as_text, call, is_null, number, our_call};
use super::walk::{find_in_exprs, find_in_selects};
use crate::error::{Result, refuse};

/// `pick` and `to_list` are built in, and no user's function can take their names.
const BUILT_IN: &Functions = &Functions::BUILT_IN;

/// The tables and columns that `pick` chooses from, or that its conditions test.
pub(crate) fn picked_columns(statement: &mut Statement) -> Result<BTreeSet<(String, String)>> {
    let mut picked = BTreeSet::new();
    let unnamed = find_in_exprs(statement, |expr| {
        (is_call(expr, "pick") || is_call(expr, "__picked")).then_some(())?;
        let mut text = |name| {
            arg_mut(BUILT_IN, expr, name).and_then(|arg| {
                if is_null(arg) { Some("audio") } else { as_text(arg) }.map(str::to_owned)
            })
        };
        let names = text("table").zip(text("column"));
        picked.extend(names.clone());
        names.is_none().then_some("pick takes names in quotes, as in pick('noise', 'audio')")
    });
    unnamed.map_or(Ok(picked), refuse)
}

/// A probe query that returns the number of axes of the `row`-th value passed to the next `to_list`
/// without `axes`.
pub(crate) fn next_axes_probe(statement: &Statement, row: usize) -> Option<Statement> {
    let Statement::Query(query) = statement else { return None };
    let mut probe = query.as_ref().clone();
    let (listed, mut select) =
        find_in_selects(&mut probe, |select| Some((open_list(select)?, select.clone())))?;
    if open_list(&mut select.selection).is_some() {
        select.selection = None;
    }

    let axes = call("__axes", vec![listed]);
    select.projection = vec![SelectItem::UnnamedExpr(axes)];
    (select.distinct, select.having, select.qualify) = (None, None, None);
    select.group_by = GroupByExpr::Expressions(Vec::new(), Vec::new());
    let offset = Some(Offset { value: number(row), rows: OffsetRows::None });
    let limit_clause =
        Some(LimitClause::LimitOffset { limit: Some(number(1)), offset, limit_by: Vec::new() });
    // `WITH` steps from this call onward cannot be planned yet, and are not needed.
    let with = probe.with.take().map(|mut with| {
        let closed = with
            .cte_tables
            .iter_mut()
            .map_while(|step| open_list(&mut step.query).is_none().then_some(()))
            .count();
        with.cte_tables.truncate(closed);
        with
    });
    let body = Box::new(SetExpr::Select(Box::new(select)));
    Some(Statement::Query(Box::new(Query {
        with,
        body,
        order_by: None,
        limit_clause,
        fetch: None,
        ..probe
    })))
}

/// Sets `axes` on the call that [`next_axes_probe`] probed.
pub(crate) fn set_next_axes(statement: &mut Statement, axes: i64) {
    let close = |list: &mut Expr| arg_mut(BUILT_IN, list, "axes").map(|open| *open = number(axes));
    find_in_selects(statement, |select| with_open_list(select, close));
}

fn is_call(expr: &Expr, name: &str) -> bool {
    our_call(BUILT_IN, expr).is_some_and(|(function, _)| function.name == name)
}

/// Applies `action` to the first `to_list` under a node that has no `axes` yet.
fn with_open_list<T>(
    node: &mut impl VisitMut,
    mut action: impl FnMut(&mut Expr) -> Option<T>,
) -> Option<T> {
    find_in_exprs(node, |expr| {
        let is_open = is_call(expr, "to_list")
            && arg_mut(BUILT_IN, expr, "axes").is_some_and(|axes| is_null(axes));
        is_open.then(|| action(expr)).flatten()
    })
}

/// The argument of the first `to_list` without `axes`.
fn open_list(node: &mut impl VisitMut) -> Option<Expr> {
    with_open_list(node, |list| arg_mut(BUILT_IN, list, "x").cloned())
}
