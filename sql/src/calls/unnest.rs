//! Refuses an `unnest` in `FROM` over another table's columns. DataFusion cannot run it, and its
//! own errors do not say what to write instead.

use datafusion::sql::sqlparser::ast::{Expr, Select, Statement, TableFactor};

use super::walk::{each_expr, find_in_selects};
use crate::error::{Result, refuse};

pub(super) fn refuse_lateral(statement: &mut Statement) -> Result<()> {
    find_in_selects(statement, lateral).map_or(Ok(()), |()| {
        refuse("unnest in FROM cannot use another table's columns; move it to the SELECT list, as in SELECT id, unnest(windows(audio, 10)) AS part FROM manifest")
    })
}

fn lateral(select: &mut Select) -> Option<()> {
    let tables = select.from.iter_mut().flat_map(|table| {
        [&mut table.relation].into_iter().chain(table.joins.iter_mut().map(|it| &mut it.relation))
    });
    tables.skip(1).find_map(|table| match table {
        TableFactor::UNNEST { array_exprs, .. } => names_columns(array_exprs).then_some(()),
        TableFactor::Function { name, .. } => {
            name.to_string().eq_ignore_ascii_case("unnest").then_some(())
        }
        _ => None,
    })
}

/// A name inside a subquery or a lambda may be its own.
fn names_columns(lists: &mut Vec<Expr>) -> bool {
    let (mut has_names, mut has_scope) = (false, false);
    each_expr(lists, |expr| {
        has_names |= matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_));
        has_scope |= matches!(expr, Expr::Subquery(_) | Expr::Lambda(_));
    });
    has_names && !has_scope
}
