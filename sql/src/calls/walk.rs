//! Walks a query's syntax tree, children first.
//!
//! Each visitor type monomorphises all of sqlparser's traversal, so these helpers use one type.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Select, VisitMut, VisitorMut};

/// Visits expressions until `visit` returns `Some`.
pub(super) fn find_in_exprs<T>(
    node: &mut impl VisitMut,
    mut visit: impl FnMut(&mut Expr) -> Option<T>,
) -> Option<T> {
    let mut found = None;
    let _ = node.visit(&mut Walk::Exprs(&mut |expr| stop_at(visit(expr), &mut found)));
    found
}

/// Visits each `SELECT` until `visit` returns `Some`.
pub(super) fn find_in_selects<T>(
    node: &mut impl VisitMut,
    mut visit: impl FnMut(&mut Select) -> Option<T>,
) -> Option<T> {
    let mut found = None;
    let _ = node.visit(&mut Walk::Selects(&mut |select| stop_at(visit(select), &mut found)));
    found
}

pub(super) fn each_expr(node: &mut impl VisitMut, mut visit: impl FnMut(&mut Expr)) {
    find_in_exprs(node, |expr| {
        visit(expr);
        None::<()>
    });
}

pub(super) fn each_select(node: &mut impl VisitMut, mut visit: impl FnMut(&mut Select)) {
    find_in_selects(node, |select| {
        visit(select);
        None::<()>
    });
}

fn stop_at<T>(result: Option<T>, found: &mut Option<T>) -> ControlFlow<()> {
    *found = result;
    if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

enum Walk<'a> {
    Exprs(&'a mut dyn FnMut(&mut Expr) -> ControlFlow<()>),
    Selects(&'a mut dyn FnMut(&mut Select) -> ControlFlow<()>),
}

impl VisitorMut for Walk<'_> {
    type Break = ();

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Self::Exprs(visit) = self { visit(expr) } else { ControlFlow::Continue(()) }
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        if let Self::Selects(visit) = self { visit(select) } else { ControlFlow::Continue(()) }
    }
}
