//! Names each random draw after its column and its order within that column, as in `mel#2`.
//!
//! A draw is then the same whatever other columns the query has, and wherever planning copies it.

use std::collections::HashMap;

use datafusion::sql::sqlparser::ast::{Expr, Select, SelectItem, Statement, Value, VisitMut};
use wavefeed_udfs::Functions;

use super::syntax::{arg_mut, folded, is_null, our_call};
use super::walk::{each_expr, each_select};

/// The draw name that all of a row's crops use, so that they are aligned.
pub(crate) const SHARED_BY_CROPS: &str = "crop";

pub(super) fn mark(statement: &mut Statement, functions: &Functions) {
    let mut names = DrawNames { functions, counts: HashMap::new() };
    each_select(statement, |select| names.mark_select(select));
    names.mark(statement, "");
}

/// The number of draws so far for each column name. A subquery's column often has the same name as
/// the outer column that transforms it, so the count continues through the whole query.
struct DrawNames<'a> {
    functions: &'a Functions,
    counts: HashMap<String, usize>,
}

impl DrawNames<'_> {
    fn mark(&mut self, node: &mut impl VisitMut, column: &str) {
        each_expr(node, |expr| {
            let is_crop =
                our_call(self.functions, expr).is_some_and(|(function, _)| function.name == "crop");
            if let Some(draw) = arg_mut(self.functions, expr, "draw").filter(|draw| is_null(draw)) {
                let name = if is_crop { SHARED_BY_CROPS.to_owned() } else { self.next(column) };
                *draw = Expr::value(Value::SingleQuotedString(name));
            }
        });
    }

    fn next(&mut self, column: &str) -> String {
        let count = self.counts.entry(column.to_owned()).or_default();
        *count += 1;
        format!("{column}#{count}")
    }

    fn mark_select(&mut self, select: &mut Select) {
        for item in &mut select.projection {
            match item {
                SelectItem::ExprWithAlias { expr, alias } => self.mark(expr, &folded(alias)),
                SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => {
                    for replaced in
                        options.opt_replace.iter_mut().flat_map(|replace| &mut replace.items)
                    {
                        self.mark(&mut replaced.expr, &folded(&replaced.column_name));
                    }
                }
                _ => {}
            }
        }
        self.mark(select, "");
    }
}
