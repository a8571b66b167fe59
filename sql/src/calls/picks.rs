//! Prepares the conditions of `pick`, and makes the picks that share a draw choose alike.

use std::collections::BTreeMap;

use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, CaseWhen, Expr, FunctionArg, FunctionArgExpr, FunctionArguments,
    Ident, Statement, Value,
};
use wavefeed_udfs::Functions;

use super::syntax::{arg_mut, as_text, call, folded, is_null, our_call, text};
use super::walk::{each_expr, find_in_exprs};
use crate::error::{Result, refuse};

const BUILT_IN: &Functions = &Functions::BUILT_IN;

/// What a condition calls the row that it tests.
const CANDIDATE: &str = "picked";

/// One call of `pick`.
pub(crate) struct Pick {
    pub(crate) table: String,
    pub(crate) column: String,
    pub(crate) has_condition: bool,
    draw: String,
}

impl Pick {
    /// `None` for another expression, or if the table or the column is not a literal.
    fn of(expr: &mut Expr) -> Option<Self> {
        our_call(BUILT_IN, expr).filter(|(function, _)| function.name == "pick")?;
        let mut arg = |name| arg_mut(BUILT_IN, expr, name).map(|arg| arg.clone());
        let (table, column) = (arg("table")?, arg("column")?);
        let column = if is_null(&column) { "audio" } else { as_text(&column)? };
        Some(Self {
            table: as_text(&table)?.to_owned(),
            column: column.to_owned(),
            draw: arg("draw")?.to_string(),
            has_condition: arg_mut(BUILT_IN, expr, "where").is_some(),
        })
    }

    /// Equal for the picks that must choose the same row.
    pub(crate) fn group(&self) -> (String, String) {
        (self.table.to_lowercase(), self.draw.clone())
    }

    fn candidates(&self, column: &str) -> Expr {
        call("__picked", vec![text(&self.table.to_lowercase()), text(column)])
    }
}

/// Turns each `picked.column` into a call, and gives a condition to all the picks of its draw.
pub(super) fn share_conditions(statement: &mut Statement) -> Result<()> {
    let mut conditions = BTreeMap::new();
    let conflict = find_in_exprs(statement, |expr| {
        let pick = Pick::of(expr)?;
        let condition = arg_mut(BUILT_IN, expr, "where")?;
        each_expr(condition, |part| refer_to_candidate(part, &pick));
        let known = conditions.entry(pick.group()).or_insert_with(|| condition.clone());
        (known.to_string() != condition.to_string()).then(|| {
            format!(
                "the picks with draw => {} give the same row, so they cannot have different conditions; give the condition once",
                pick.draw
            )
        })
    });
    conflict.map_or(Ok(()), refuse)?;
    each_expr(statement, |expr| {
        let bare = Pick::of(expr).filter(|pick| !pick.has_condition);
        if let Some(condition) = bare.and_then(|pick| conditions.get(&pick.group())) {
            add_term(expr, condition.clone());
        }
    });
    Ok(())
}

/// Every call of `pick`.
pub(crate) fn all_picks(statement: &mut Statement) -> Vec<Pick> {
    let mut picks = Vec::new();
    each_expr(statement, |expr| picks.extend(Pick::of(expr)));
    picks
}

/// Adds to each pick's condition that the `required` columns have a value, and decodes only the
/// picks of audio.
pub(crate) fn complete_picks(
    statement: &mut Statement,
    required: impl Fn(&Pick) -> Vec<String>,
    is_audio: impl Fn(&Pick) -> bool,
) {
    each_expr(statement, |expr| {
        if let Some(pick) = Pick::of(expr) {
            for column in required(&pick) {
                add_term(expr, Expr::IsNotNull(Box::new(pick.candidates(&column))));
            }
        } else if our_call(BUILT_IN, expr).is_some_and(|(it, _)| it.name == "__decode_once")
            && let Some(picked) = arg_mut(BUILT_IN, expr, "audio")
            && Pick::of(picked).is_some_and(|pick| !is_audio(&pick))
        {
            *expr = picked.clone();
        }
    });
}

fn add_term(pick: &mut Expr, term: Expr) {
    if let Some(condition) = arg_mut(BUILT_IN, pick, "where") {
        *condition = match std::mem::replace(condition, Expr::value(Value::Null)) {
            // A lone value keeps its type, so that `pick` itself can refuse one that is no condition.
            result @ (Expr::Function(_) | Expr::Identifier(_) | Expr::CompoundIdentifier(_)) => {
                Expr::Case {
                    case_token: AttachedToken::empty(),
                    end_token: AttachedToken::empty(),
                    operand: None,
                    conditions: vec![CaseWhen { condition: term, result }],
                    else_result: None,
                }
            }
            left => {
                let left = Expr::Nested(left.into()).into();
                Expr::BinaryOp { left, op: BinaryOperator::And, right: term.into() }
            }
        };
    } else if let Expr::Function(call) = pick
        && let FunctionArguments::List(list) = &mut call.args
    {
        list.args.push(FunctionArg::Unnamed(FunctionArgExpr::Expr(term)));
    }
}

fn refer_to_candidate(expr: &mut Expr, pick: &Pick) {
    let field = |name: &Ident| AccessExpr::Dot(Expr::Identifier(name.clone()));
    let chain: Vec<_> = match &*expr {
        Expr::CompoundIdentifier(names) => names.iter().map(field).collect(),
        Expr::CompoundFieldAccess { root, access_chain } => match &**root {
            Expr::Identifier(name) => {
                [field(name)].into_iter().chain(access_chain.clone()).collect()
            }
            _ => return,
        },
        _ => return,
    };
    let name = |access: &AccessExpr| match access {
        AccessExpr::Dot(Expr::Identifier(name)) => Some(folded(name)),
        _ => None,
    };
    let [table, column, rest @ ..] = chain.as_slice() else { return };
    let Some(column) = name(column).filter(|_| name(table).as_deref() == Some(CANDIDATE)) else {
        return;
    };
    // After a call, DataFusion accepts a field's name only as a string.
    let quoted = |access| name(access).map_or(access.clone(), |name| AccessExpr::Dot(text(&name)));
    let (root, access_chain) = (pick.candidates(&column), Vec::from_iter(rest.iter().map(quoted)));
    *expr = match access_chain.is_empty() {
        true => root,
        false => Expr::CompoundFieldAccess { root: Box::new(root), access_chain },
    };
}
