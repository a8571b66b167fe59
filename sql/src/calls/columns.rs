//! Expands `COLUMNS('pattern')`, so that one query serves tables with different columns.
//!
//! The call matches each column of the main table whose whole name fits the pattern. The select
//! item or `coalesce` argument that contains the call is repeated for each match. As in DuckDB,
//! `\1` in the item's alias is the pattern's first group. A second argument such as `'\1'` names
//! the column to read instead of the matched one.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Function as Call, FunctionArg, FunctionArgExpr, FunctionArguments, Select, SelectItem,
    Statement, VisitMut, VisitorMut, visit_expressions, visit_expressions_mut,
};
use regex::{Captures, Regex};

use super::syntax::{as_text, quoted};
use crate::error::{Result, SqlError, refuse};

/// Expands every call over `names`, the columns of `table`.
pub(crate) fn expand_columns(
    statement: &mut Statement,
    table: &str,
    names: &[String],
) -> Result<()> {
    if let ControlFlow::Break(error) = statement.visit(&mut Expansion { table, names }) {
        return Err(error);
    }
    match visit_expressions(statement, |expr| found(named(expr, "columns").map(drop))) {
        ControlFlow::Break(()) => {
            refuse("COLUMNS can be used only in a selected item or in coalesce")
        }
        ControlFlow::Continue(()) => Ok(()),
    }
}

struct Expansion<'a> {
    table: &'a str,
    names: &'a [String],
}

impl VisitorMut for Expansion<'_> {
    type Break = SqlError;

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<SqlError> {
        found(self.expand_coalesce(expr).err())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<SqlError> {
        found(self.expand_items(&mut select.projection).err())
    }
}

impl Expansion<'_> {
    fn expand_coalesce(&self, expr: &mut Expr) -> Result<()> {
        let is_coalesce = named(expr, "coalesce").is_some();
        let (true, Expr::Function(Call { args: FunctionArguments::List(list), .. })) =
            (is_coalesce, expr)
        else {
            return Ok(());
        };
        let mut patterns = Vec::new();
        for arg in std::mem::take(&mut list.args) {
            let Some((expr, pattern)) =
                unnamed(&arg).and_then(|expr| Some((expr, Pattern::within(expr)?)))
            else {
                list.args.push(arg);
                continue;
            };
            let pattern = pattern?;
            let copies = pattern.matches(self.names).map(|groups| pattern.fill(expr, &groups));
            list.args.extend(copies.map(|copy| FunctionArg::Unnamed(FunctionArgExpr::Expr(copy))));
            patterns.push(pattern.written);
        }
        if list.args.is_empty() && !patterns.is_empty() {
            self.refuse_unmatched(&patterns.join("' or '"))
        } else {
            Ok(())
        }
    }

    fn expand_items(&self, items: &mut Vec<SelectItem>) -> Result<()> {
        for item in std::mem::take(items) {
            let (expr, alias) = match &item {
                SelectItem::UnnamedExpr(expr) => (Some(expr), r"\0"),
                SelectItem::ExprWithAlias { expr, alias } => (Some(expr), alias.value.as_str()),
                _ => (None, ""),
            };
            let Some((expr, pattern)) = expr.and_then(|expr| Some((expr, Pattern::within(expr)?)))
            else {
                items.push(item);
                continue;
            };
            let (pattern, before) = (pattern?, items.len());
            items.extend(pattern.matches(self.names).map(|groups| SelectItem::ExprWithAlias {
                expr: pattern.fill(expr, &groups),
                alias: quoted(&substitute(alias, &groups)),
            }));
            if items.len() == before {
                return self.refuse_unmatched(&pattern.written);
            }
        }
        Ok(())
    }

    fn refuse_unmatched(&self, patterns: &str) -> Result<()> {
        let Self { table, names } = self;
        refuse(format!(
            "the query needs a column named like '{patterns}', and {table} has only {}",
            names.join(", ")
        ))
    }
}

/// The arguments of one `COLUMNS` call.
struct Pattern {
    call: Expr,
    written: String,
    regex: Regex,
    column: String,
}

impl Pattern {
    /// The first call in an expression.
    fn within(expr: &Expr) -> Option<Result<Self>> {
        let parse = |part: &Expr| named(part, "columns").map(|args| Self::parse(part, args));
        visit_expressions(expr, |part| found(parse(part))).break_value()
    }

    fn parse(call: &Expr, args: &[FunctionArg]) -> Result<Self> {
        let texts: Option<Vec<_>> = args.iter().map(|arg| as_text(unnamed(arg)?)).collect();
        let (written, column) = match texts.as_deref() {
            Some(&[written]) => (written, r"\0"),
            Some(&[written, column]) => (written, column),
            _ => {
                return refuse(
                    "write COLUMNS('pattern') or COLUMNS('pattern', 'name'), with literal texts",
                );
            }
        };
        let regex = Regex::new(&format!("^(?:{written})$"))
            .or_else(|error| refuse(format!("COLUMNS needs a regular expression: {error}")))?;
        Ok(Self { call: call.clone(), written: written.into(), regex, column: column.into() })
    }

    fn matches<'a>(&self, names: &'a [String]) -> impl Iterator<Item = Captures<'a>> {
        names.iter().filter_map(|name| self.regex.captures(name))
    }

    /// `expr` with the call replaced by one column.
    fn fill(&self, expr: &Expr, groups: &Captures) -> Expr {
        let mut copy = expr.clone();
        let _ = visit_expressions_mut(&mut copy, |part| {
            if *part == self.call {
                *part = Expr::Identifier(quoted(&substitute(&self.column, groups)));
            }
            ControlFlow::<()>::Continue(())
        });
        copy
    }
}

/// Replaces `\0` to `\9` with the groups of a match.
fn substitute(template: &str, groups: &Captures) -> String {
    (groups.iter().take(10).enumerate()).fold(template.into(), |text: String, (number, group)| {
        text.replace(&format!(r"\{number}"), group.map_or("", |group| group.as_str()))
    })
}

/// The arguments of `expr`, if it is a call of `function`.
fn named<'a>(expr: &'a Expr, function: &str) -> Option<&'a [FunctionArg]> {
    let Expr::Function(Call { name, args: FunctionArguments::List(list), .. }) = expr else {
        return None;
    };
    name.to_string().eq_ignore_ascii_case(function).then_some(&list.args)
}

fn unnamed(arg: &FunctionArg) -> Option<&Expr> {
    if let FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) = arg { Some(expr) } else { None }
}

/// Stops a visitor at the first `Some`.
fn found<T>(thing: Option<T>) -> ControlFlow<T> {
    thing.map_or(ControlFlow::Continue(()), ControlFlow::Break)
}
