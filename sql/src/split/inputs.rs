//! Separates expressions into a program and its inputs: their largest payload-free parts.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, plan_err};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, ExprSchemable, ident};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use itertools::Itertools;
use wavefeed_udfs::{CallSite, Context, Program};

use super::stages::is_lookup;
use super::{pick_checks, row_keys};
use crate::error::Result;
use crate::search::{draws, find, is_subquery, payload_call, reads_payloads};

/// What a query is split for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Use {
    /// Draws are made once, so those that read no payload belong to the base.
    Recipe,
    /// Draws are made in every epoch. The query's last `options` columns are the feed's options.
    Feed { options: usize },
}

/// A program, and what a base must compute for it.
pub(super) struct Separated {
    pub(super) program: Program,
    pub(super) inputs: Vec<Expr>,
    /// Expressions that fail for a row whose `pick` has no candidate.
    pub(super) checks: Vec<Expr>,
}

/// Compiles named expressions over the columns of `schema`.
pub(super) fn separate(
    columns: Vec<(String, Expr)>,
    schema: &DFSchema,
    purpose: Use,
    state: &SessionState,
    context: &Arc<Context>,
) -> Result<Separated> {
    let in_base = |expr: &Expr| !reads_payloads(expr) && (purpose == Use::Recipe || !draws(expr));
    let (mut inputs, mut checks) = (Vec::new(), Vec::new());
    let mut add = |input| ident(input_name(position_in(&mut inputs, input)));
    let (mut names, mut outputs) = (Vec::new(), Vec::new());
    for (name, column) in columns {
        let (column, own_checks) = pick_checks::take(column, &in_base)?;
        checks.extend(own_checks);
        let column = paths_to_references(row_keys::forget_unused_names(column)?, schema, state)?;
        names.push(name);
        outputs.push(match in_base(&column) {
            true => add(column),
            false => replace_inputs(column, &in_base, &mut add)?,
        });
    }
    let field = |(index, input): (usize, &Expr)| {
        Ok(Field::new(input_name(index), input.get_type(schema)?, true))
    };
    let fields = inputs.iter().enumerate().map(field).collect::<Result<Vec<_>>>()?;
    let schema = Arc::new(Schema::new(fields));
    let outputs = names.into_iter().zip(simplify(outputs, &schema)?).collect();
    let program = Program::compile(schema, outputs, state, Arc::clone(context))?;
    Ok(Separated { program, inputs, checks: checks.into_iter().unique().collect() })
}

/// Replaces each largest part of an expression that is `in_base`. Constants stay, since they are
/// part of a formula.
pub(super) fn replace_inputs(
    expr: Expr,
    in_base: &dyn Fn(&Expr) -> bool,
    mut replace: impl FnMut(Expr) -> Expr,
) -> Result<Expr> {
    let varies = |part: &Expr| {
        let is_call = CallSite::of(part).is_some() || is_lookup(part);
        (is_call || is_subquery(part) || matches!(part, Expr::Column(_))).then_some(())
    };
    let rest = expr.transform_down(|part| {
        Ok(match (in_base(&part), find(&part, varies)) {
            (false, _) => Transformed::no(part),
            (true, Some(())) => Transformed::new(replace(part), true, TreeNodeRecursion::Jump),
            (true, None) => Transformed::new(part, false, TreeNodeRecursion::Jump),
        })
    })?;
    Ok(rest.data)
}

/// Adds an expression if it is new, and gives its position.
pub(super) fn position_in(exprs: &mut Vec<Expr>, expr: Expr) -> usize {
    let index = exprs.iter().position(|known| *known == expr).unwrap_or(exprs.len());
    if index == exprs.len() {
        exprs.push(expr);
    }
    index
}

/// Names the columns of a base.
pub(super) fn as_inputs(exprs: impl IntoIterator<Item = Expr>) -> Vec<Expr> {
    exprs.into_iter().enumerate().map(|(index, expr)| expr.alias(input_name(index))).collect()
}

fn input_name(index: usize) -> String {
    format!("input {index}")
}

/// Converts path arguments to references, because a cell is keyed by its audio's content, and a
/// path that reached the program as text would be keyed by the text.
fn paths_to_references(column: Expr, schema: &DFSchema, state: &SessionState) -> Result<Expr> {
    let to_reference = state.udf("__audio_file")?;
    let converted = column.transform_up(|part| {
        let Some(site) = CallSite::of(&part).filter(|_| find(&part, payload_call).is_some()) else {
            return Ok(Transformed::no(part));
        };
        let mut paths = Vec::new();
        for (name, arg) in site.path_args() {
            if !arg.get_type(schema)?.is_string() {
                continue;
            }
            if let Some(function) = find(arg, payload_call) {
                return plan_err!("a path cannot depend on {function}; choose between references such as `audio` instead");
            }
            paths.push((name, to_reference.call(vec![arg.clone()])));
        }
        Ok(Transformed::yes(site.with(paths)))
    })?;
    Ok(converted.data)
}

/// Folds constants, and expands functions such as `coalesce` that cannot run as they are written.
fn simplify(outputs: Vec<Expr>, inputs: &Arc<Schema>) -> Result<Vec<Expr>> {
    let schema = Arc::new(DFSchema::try_from(Arc::clone(inputs))?);
    let simplifier =
        ExprSimplifier::new(SimplifyContext::builder().with_schema(Arc::clone(&schema)).build());
    outputs
        .into_iter()
        .map(|output| Ok(simplifier.simplify(simplifier.coerce(output, &schema)?)?))
        .collect()
}
