//! The pass over a query's syntax that prepares calls of our functions for DataFusion.

mod aggregates;
mod arguments;
mod columns;
mod depth;
mod draws;
mod lookups;
mod named;
mod parameters;
mod picks;
mod silence;
mod syntax;
mod unnest;
mod walk;

pub(crate) use columns::expand_columns;

use datafusion::sql::sqlparser::ast::{
    AccessExpr, Expr, Select, SelectFlavor, SelectItem, Statement, Value, VisitMut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;
use wavefeed_udfs::Functions;

use self::syntax::{folded, our_call};
use self::walk::{each_expr, each_select, find_in_exprs};
use crate::error::{Result, SqlError, refuse};
use crate::stack::with_large_stack;

pub(crate) use depth::{MAX_DEPTH, bound_aliases, too_deep};
pub(crate) use draws::SHARED_BY_CROPS;
pub(crate) use lookups::{next_axes_probe, picked_columns, set_next_axes};
pub use named::named_expressions;
pub(crate) use parameters::bind;
pub(crate) use picks::{Pick, all_picks, complete_picks};
pub(crate) use syntax::quoted;

/// The stack needed to drop a chain such as `1+1+1`, per byte of its text, with a margin.
const STACK_BYTES_PER_BYTE: usize = 128;

/// Parses one read-only statement.
pub(crate) fn parse(sql: &str) -> Result<Statement> {
    let mut statements =
        parse_shallow(sql, || Parser::parse_sql(&GenericDialect, sql).map_err(syntax_error))?;
    match (statements.pop(), statements.len()) {
        (None, _) => refuse("the query is empty"),
        (_, 1..) => refuse("give one statement at a time; use WITH to name the steps of a query"),
        (Some(statement), 0) => match statement {
            Statement::Query(_)
            | Statement::Explain { .. }
            | Statement::ExplainTable { .. }
            | Statement::ShowTables { .. }
            | Statement::ShowColumns { .. } => Ok(statement),
            _ => refuse(
                "a query can only read: use SELECT, and `wavefeed build` to change a dataset",
            ),
        },
    }
}

/// Parses one expression, such as an option's. `what` names it in an error.
pub(crate) fn parse_expr(sql: &str, what: &str) -> Result<Expr> {
    let parse = || {
        let mut parser = Parser::new(&GenericDialect).try_with_sql(sql)?;
        let expr = parser.parse_expr()?;
        parser.expect_token(&Token::EOF).map(|_| expr)
    };
    parse_shallow(sql, || parse().map_err(syntax_error))
        .or_else(|error| refuse(format!("{what} must be one SQL expression: {error}")))
}

/// Parses on a stack large enough to drop the longest chain that the text could hold, and bounds
/// the depth of the result.
fn parse_shallow<T: VisitMut>(sql: &str, parse: impl FnOnce() -> Result<T>) -> Result<T> {
    with_large_stack(sql.len() * STACK_BYTES_PER_BYTE, || {
        let mut parsed = parse()?;
        depth::bound(&mut parsed)?;
        Ok(parsed)
    })
}

fn syntax_error(error: ParserError) -> SqlError {
    SqlError::Query(match error {
        ParserError::TokenizerError(problem) | ParserError::ParserError(problem) => {
            format!("the SQL does not parse: {problem}")
        }
        ParserError::RecursionLimitExceeded => {
            "the SQL nests calls, parentheses and subqueries deeper than the limit of 50 levels; name its steps with WITH".into()
        }
    })
}

/// Gives every call of our functions all its arguments, in order, and names every draw.
pub(crate) fn prepare(statement: &mut Statement, functions: &Functions) -> Result<()> {
    unnest::refuse_lateral(statement)?;
    each_select(statement, select_all_by_default);
    each_select(statement, |select| name_columns(select, functions));
    each_expr(statement, quote_fields);
    arguments::order(statement, functions)?;
    draws::mark(statement, functions);
    aggregates::split(statement, functions);
    picks::share_conditions(statement)?;
    silence::expand(statement)
}

/// Treats `FROM clips` as `SELECT * FROM clips`. DataFusion would return rows without columns.
fn select_all_by_default(select: &mut Select) {
    if select.flavor == SelectFlavor::FromFirstNoSelect {
        select.flavor = SelectFlavor::Standard;
        select.projection.push(SelectItem::Wildcard(Default::default()));
    }
}

/// After a subscript or a call, as in `parts[1].audio` or `f(x).score`, DataFusion accepts a field's
/// name only as a string.
fn quote_fields(expr: &mut Expr) {
    let Expr::CompoundFieldAccess { root, access_chain } = expr else { return };
    let is_name = !matches!(**root, Expr::Function(_) | Expr::Nested(_));
    for access in
        access_chain.iter_mut().skip_while(|it| is_name && matches!(it, AccessExpr::Dot(_)))
    {
        if let AccessExpr::Dot(Expr::Identifier(name)) = access {
            *access = AccessExpr::Dot(Expr::value(Value::SingleQuotedString(folded(name))));
        }
    }
}

/// Names unnamed columns as they were written, since their calls are about to be rewritten.
fn name_columns(select: &mut Select, functions: &Functions) {
    for item in &mut select.projection {
        if let SelectItem::UnnamedExpr(expr) = item
            && find_in_exprs(expr, |part| our_call(functions, part).map(drop)).is_some()
        {
            *item =
                SelectItem::ExprWithAlias { alias: quoted(&expr.to_string()), expr: expr.clone() };
        }
    }
}
