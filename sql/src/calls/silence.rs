//! Rewrites `split_on_silence` as a call that reads samples inside one that does not. Only the
//! inner result is cached, so it holds no reference, and other lengths decode nothing again.

use datafusion::sql::sqlparser::ast::{Expr, Statement, Value};
use wavefeed_udfs::{Functions, find_function};

use super::syntax::{arg_mut, call, our_call};
use super::walk::find_in_exprs;
use crate::error::{Result, refuse};

const BUILT_IN: &Functions = &Functions::BUILT_IN;

/// The argument `audio` is copied, so its draws must have their names already.
pub(super) fn expand(statement: &mut Statement) -> Result<()> {
    let is_call = |expr: &Expr, name: &str| {
        our_call(BUILT_IN, expr).is_some_and(|(function, _)| function.name == name)
    };
    let nested = find_in_exprs(statement, |expr| {
        is_call(expr, "split_on_silence").then_some(())?;
        // Each level of nesting would double the expression.
        if find_in_exprs(expr, |part| is_call(part, "sound_spans").then_some(())).is_some() {
            return Some("split_on_silence cannot be nested; unnest the inner call in a subquery");
        }
        let spans = with_args_of(expr, "sound_spans")?;
        let mut windows = with_args_of(expr, "split_on_spans")?;
        *arg_mut(BUILT_IN, &mut windows, "spans")? = spans;
        *expr = windows;
        None
    });
    nested.map_or(Ok(()), refuse)
}

/// A call of a function that takes each of its arguments from the one of that name in `written`.
fn with_args_of(written: &mut Expr, function: &str) -> Option<Expr> {
    let args = find_function(function)?.params().map(|param| {
        arg_mut(BUILT_IN, written, param.name).map_or(Expr::value(Value::Null), |arg| arg.clone())
    });
    Some(call(function, args.collect()))
}
