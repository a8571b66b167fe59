//! Rewrites named arguments as positional ones, because DataFusion can omit only trailing ones.

use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    CaseWhen, Expr, Function as Call, FunctionArg, FunctionArgExpr, FunctionArguments, Ident,
    Spanned, Statement, Value,
};
use wavefeed_udfs::{Definition, Functions, Group};

use super::syntax::{as_text, call, folded, number, our_call};
use super::walk::find_in_exprs;
use crate::error::{Result, refuse};
use crate::message::suggestion;

pub(super) fn order(statement: &mut Statement, functions: &Functions) -> Result<()> {
    let mistake = find_in_exprs(statement, |expr| {
        let (function, written) = our_call(functions, expr)?;
        let start = written.name.span().start;
        let problem = rewrite(function, written).map(|ordered| *expr = ordered).err()?;
        Some(format!(
            "{} at line {}, column {}: {problem}",
            function.name, start.line, start.column
        ))
    });
    mistake.map_or(Ok(()), refuse)
}

fn rewrite(function: &'static Definition, written: &Call) -> Result<Expr, String> {
    if function.group == Group::Internal {
        return Err("only the planner calls this".into());
    }
    if function.group == Group::Aggregate {
        return rewrite_aggregate(function, written);
    }
    if function.name == "bin_pack" {
        return in_window(function, written);
    }
    let (mut positional, mut named) = read_args(written)?;
    if function.is_variadic() {
        let first = function.params().next().map(|param| param.name);
        let by_name = named.extract_if(.., |(name, _)| Some(folded(name).as_str()) == first);
        positional.extend(by_name.map(|(_, value)| value));
        refuse_comparisons(function, &positional)?;
        positional = Vec::from_iter((!positional.is_empty()).then(|| parts(positional)));
    }
    let candidates =
        if function.name == "choice" { std::mem::take(&mut positional) } else { Vec::new() };
    let mut args = in_order(function, positional, named)?;
    let ordered = |args| ordered(function, args);
    match function.name {
        "choice" if candidates.is_empty() => {
            Err("list the values to choose among, as in choice(0.9, 1.0, 1.1)".into())
        }
        "choice" => {
            let count =
                function.params().position(|param| param.name == "count").unwrap_or_default();
            args[count] = Some(number(candidates.len()));
            Ok(switch(ordered(args), candidates))
        }
        "pick" => {
            // A pick without a condition has the text that stored versions have hashed.
            args.pop_if(|condition| condition.is_none());
            Ok(call("__decode_once", vec![ordered(args)]))
        }
        _ => Ok(ordered(args)),
    }
}

fn ordered(function: &Definition, args: Vec<Option<Expr>>) -> Expr {
    let args = args.into_iter().map(|arg| arg.unwrap_or(Expr::value(Value::Null)));
    call(function.name, args.collect())
}

/// One struct of a variadic function's arguments, which may differ in type.
fn parts(args: Vec<Expr>) -> Expr {
    let part = |arg| if as_text(&arg).is_some() { call("__audio_file", vec![arg]) } else { arg };
    call("struct", args.into_iter().map(part).collect())
}

/// Moves the `OVER` of `bin_pack` to the window function that adds up its results.
fn in_window(function: &Definition, written: &Call) -> Result<Expr, String> {
    if written.over.is_none() || written.filter.is_some() {
        return Err("it needs OVER (PARTITION BY … ORDER BY …), and takes no FILTER".into());
    }
    let (positional, named) = read_args(&Call { over: None, ..written.clone() })?;
    let fraction = ordered(function, in_order(function, positional, named)?);
    let mut window = call("__next_fit", vec![fraction]);
    if let Expr::Function(window) = &mut window {
        window.over.clone_from(&written.over);
    }
    Ok(window)
}

/// An aggregate keeps its `FILTER` and `OVER`. All its parameters are required.
fn rewrite_aggregate(function: &Definition, written: &Call) -> Result<Expr, String> {
    if matches!(&written.args, FunctionArguments::List(list) if list.duplicate_treatment.is_some())
    {
        return Err("it takes no DISTINCT; select distinct rows in a subquery".into());
    }
    let (positional, named) = read_args(&Call { filter: None, over: None, ..written.clone() })?;
    let args = in_order(function, positional, named)?;
    let mut ordered = call(function.name, args.into_iter().flatten().collect());
    if let Expr::Function(call) = &mut ordered {
        (call.filter, call.over) = (written.filter.clone(), written.over.clone());
    }
    Ok(ordered)
}

type Named = Vec<(Ident, Expr)>;

fn read_args(written: &Call) -> Result<(Vec<Expr>, Named), String> {
    let (FunctionArguments::List(list), None, None) =
        (&written.args, &written.over, &written.filter)
    else {
        return Err("it takes a list of arguments, and no OVER or FILTER".into());
    };
    let (mut positional, mut named) = (Vec::new(), Vec::new());
    for arg in &list.args {
        match arg {
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. }
            | FunctionArg::ExprNamed {
                name: Expr::Identifier(name),
                arg: FunctionArgExpr::Expr(value),
                ..
            } => {
                named.push((name.clone(), value.clone()));
            }
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) if named.is_empty() => {
                positional.push(value.clone())
            }
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => {
                return Err(format!(
                    "`{value}` follows a named argument, so it needs a name too: `name => value`"
                ));
            }
            other => return Err(format!("`{other}` is not a value")),
        }
    }
    Ok((positional, named))
}

fn in_order(
    function: &Definition,
    positional: Vec<Expr>,
    named: Named,
) -> Result<Vec<Option<Expr>>, String> {
    let (params, signature): (Vec<_>, _) = (function.params().collect(), function.signature());
    let by_position =
        params.iter().take_while(|param| !param.hidden && param.name != "draw").count();
    if positional.len() > by_position {
        if function.name == "pick" {
            return Err("give a condition as `where => …`, and a draw as `draw => …`".into());
        }
        return Err(format!("{} arguments are too many for {signature}", positional.len()));
    }
    refuse_comparisons(function, &positional)?;
    let mut args: Vec<_> = positional.into_iter().map(Some).collect();
    args.resize(params.len(), None);
    for (name, value) in named {
        let name = folded(&name);
        let Some(position) = params.iter().position(|param| param.name == name && !param.hidden)
        else {
            let shown = params.iter().filter(|param| !param.hidden);
            let guess = suggestion(&name, shown.map(|param| param.name));
            return Err(format!("there is no argument `{name}`; {guess}it takes {signature}"));
        };
        if args[position].replace(value).is_some() {
            return Err(format!("`{name}` is given twice; it takes {signature}"));
        }
    }
    match params.iter().zip(&args).find(|(param, arg)| param.required && arg.is_none()) {
        Some((missing, _)) => Err(format!("`{}` is missing; it takes {signature}", missing.name)),
        None => Ok(args),
    }
}

/// `n_mels = 80` is a comparison in SQL, and would otherwise be reported as an unknown column.
fn refuse_comparisons(function: &Definition, positional: &[Expr]) -> Result<(), String> {
    for value in positional {
        if let Expr::BinaryOp { left, op, right } = value
            && op.to_string() == "="
            && function.params().any(|param| !param.required && param.name == left.to_string())
        {
            return Err(format!("write `{left} => {right}`, with an arrow"));
        }
    }
    Ok(())
}

/// `CASE index WHEN 0 THEN first … ELSE last END`.
fn switch(index: Expr, mut candidates: Vec<Expr>) -> Expr {
    let mut last = candidates.last().cloned().map(Box::new);
    // A single candidate appears in both THEN and ELSE, so nested `choice` calls would double at
    // each level. Drop the ELSE in that case.
    if let [only] = candidates.as_mut_slice()
        && find_in_exprs(only, |part| {
            our_call(&Functions::BUILT_IN, part).filter(|(f, _)| f.name == "choice").map(drop)
        })
        .is_some()
    {
        last = None;
    }
    candidates.truncate((candidates.len() - 1).max(1));
    let branch = |(position, result)| CaseWhen { condition: number(position), result };
    Expr::Case {
        case_token: AttachedToken::empty(),
        end_token: AttachedToken::empty(),
        operand: Some(Box::new(index)),
        conditions: candidates.into_iter().enumerate().map(branch).collect(),
        else_result: last,
    }
}
