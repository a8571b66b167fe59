//! Builds and inspects the nodes of a query's syntax tree.

use datafusion::sql::sqlparser::ast::{
    Expr, Function as Call, FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments,
    Ident, ObjectName, Value,
};
use wavefeed_udfs::{Definition, Functions};

/// A quoted identifier, which may contain any character.
pub(crate) fn quoted(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

/// An identifier as DataFusion normalises it: in lower case unless it is quoted.
pub(super) fn folded(name: &Ident) -> String {
    if name.quote_style.is_some() { name.value.clone() } else { name.value.to_lowercase() }
}

pub(super) fn our_call<'a>(
    functions: &Functions,
    expr: &'a Expr,
) -> Option<(&'static Definition, &'a Call)> {
    let Expr::Function(call) = expr else { return None };
    let [name] = call.name.0.as_slice() else { return None };
    Some((functions.find(&folded(name.as_ident()?))?, call))
}

/// A call's argument by name. The arguments must already have been put in order.
pub(super) fn arg_mut<'a>(
    functions: &Functions,
    expr: &'a mut Expr,
    name: &str,
) -> Option<&'a mut Expr> {
    let position = our_call(functions, expr)?.0.params().position(|param| param.name == name)?;
    let Expr::Function(Call { args: FunctionArguments::List(list), .. }) = expr else {
        return None;
    };
    match list.args.get_mut(position)? {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(arg)) => Some(arg),
        _ => None,
    }
}

pub(super) fn call(name: &str, args: Vec<Expr>) -> Expr {
    let args =
        args.into_iter().map(|arg| FunctionArg::Unnamed(FunctionArgExpr::Expr(arg))).collect();
    Expr::Function(Call {
        name: ObjectName::from(vec![Ident::new(name)]),
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        parameters: FunctionArguments::None,
        uses_odbc_syntax: false,
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

pub(super) fn number(value: impl ToString) -> Expr {
    Expr::value(Value::Number(value.to_string(), false))
}

pub(super) fn text(value: &str) -> Expr {
    Expr::value(Value::SingleQuotedString(value.to_owned()))
}

pub(super) fn is_null(expr: &Expr) -> bool {
    matches!(expr, Expr::Value(value) if value.value == Value::Null)
}

pub(super) fn as_text(expr: &Expr) -> Option<&str> {
    let Expr::Value(value) = expr else { return None };
    if let Value::SingleQuotedString(text) = &value.value { Some(text) } else { None }
}
