//! Splits a recipe or feed: each largest payload-free subexpression becomes a program input.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, plan_err};
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Volatility, ident};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use itertools::Itertools;
use wavefeed_udfs::{CallSite, Context, Program};

use super::inline::Inlined;
use super::{crops, pick_checks, row_keys};
use crate::error::{Result, refuse};
use crate::search::{drawing_call, draws, find, find_in_plan, payload_call, user_call};

/// What a query is split for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Use {
    /// Draws are made once, so those that read no payload belong to the base.
    Recipe,
    /// Draws are made in every epoch. The query's last `options` columns are the feed's options.
    Feed { options: usize },
}

/// A query in two parts.
pub(crate) struct QuerySplit {
    /// Returns the program's inputs, then the feed's options, then the row's id unless it is among
    /// those, and then the checks of picks.
    pub(crate) base: LogicalPlan,
    pub(crate) program: Program,
    /// The input that holds the row keys, which a feed varies in each epoch.
    pub(crate) row_keys: Option<usize>,
    /// The base's column of ids, if the rows have any.
    pub(crate) ids: Option<usize>,
}

impl QuerySplit {
    pub(crate) fn of(
        plan: LogicalPlan,
        purpose: Use,
        state: &SessionState,
        context: &Arc<Context>,
        seed: u64,
    ) -> Result<Self> {
        refuse_unrepeatable(&plan)?;
        let mut names: Vec<_> =
            plan.schema().fields().iter().map(|field| field.name().clone()).collect();
        let mut inlined = Inlined::of(plan)?;
        let id = inlined.ids.first().cloned();
        if let Some(function) = inlined
            .ids
            .iter()
            .find_map(|id| find(id, |part| drawing_call(part).or(payload_call(part))))
        {
            return refuse(format!(
                "`id` cannot depend on {function}: it names a row before anything is drawn or decoded"
            ));
        }
        let row = row_keys::row_key(&inlined.ids, state, seed)?;
        match (&row, inlined.columns.iter().find_map(|column| find(column, drawing_call))) {
            (Some(row), _) => inlined = inlined.map(|expr| row_keys::bind(expr, row))?,
            (None, Some(function)) => {
                return refuse(format!("{function} draws for each row's `id`; select one"));
            }
            (None, None) => {}
        }

        let mut columns = crops::align(std::mem::take(&mut inlined.columns), state)?;
        let own = if let Use::Feed { options } = purpose {
            columns.len() - options
        } else {
            columns.len()
        };
        let extras = columns.split_off(own);
        names.truncate(own);

        let mut inputs = Inputs { exprs: Vec::new(), purpose };
        let (mut outputs, mut checks) = (Vec::new(), Vec::new());
        for column in columns {
            let (column, own_checks) =
                pick_checks::take(column, &|part| inputs.belongs_to_base(part))?;
            checks.extend(own_checks);
            let column = paths_to_references(
                row_keys::forget_unused_names(column)?,
                inlined.schema(),
                state,
            )?;
            outputs.push(inputs.take_from(column)?);
        }
        let field = |(index, input): (usize, &Expr)| {
            Ok(Field::new(input_name(index), input.get_type(inlined.schema())?, true))
        };
        let schema = Arc::new(Schema::new(
            inputs.exprs.iter().enumerate().map(field).collect::<Result<Vec<_>>>()?,
        ));
        let row_keys = row.and_then(|row| inputs.exprs.iter().position(|input| *input == row));

        let mut selected = inputs.exprs;
        selected.extend(extras);
        let ids = id.map(|id| position_in(&mut selected, id));
        let selected = selected.into_iter().chain(checks.into_iter().unique()).enumerate();
        let base = inlined
            .project(selected.map(|(index, expr)| expr.alias(input_name(index))).collect())?;
        refuse_in_base(&base, purpose)?;
        let outputs = names.into_iter().zip(simplify(outputs, &schema)?).collect();
        let program = Program::compile(schema, outputs, state, Arc::clone(context))?;
        Ok(Self { base: row_keys::bind_plan(base, state, seed)?, program, row_keys, ids })
    }
}

struct Inputs {
    exprs: Vec<Expr>,
    purpose: Use,
}

impl Inputs {
    /// Replaces the parts of a column that belong to the base with inputs, and returns the rest.
    fn take_from(&mut self, column: Expr) -> Result<Expr> {
        if self.belongs_to_base(&column) {
            return Ok(self.add(column));
        }
        let rest = column.transform_down(|part| {
            let varies = |part: &Expr| {
                matches!(
                    part,
                    Expr::Column(_)
                        | Expr::ScalarSubquery(_)
                        | Expr::Exists(_)
                        | Expr::InSubquery(_)
                ) || CallSite::of(part).is_some()
            };
            Ok(
                match (self.belongs_to_base(&part), find(&part, |part| varies(part).then_some(())))
                {
                    (false, _) => Transformed::no(part),
                    (true, Some(())) => {
                        Transformed::new(self.add(part), true, TreeNodeRecursion::Jump)
                    }
                    // Constants stay in the program, where they are part of its formulas.
                    (true, None) => Transformed::new(part, false, TreeNodeRecursion::Jump),
                },
            )
        })?;
        Ok(rest.data)
    }

    fn belongs_to_base(&self, expr: &Expr) -> bool {
        find(expr, payload_call).is_none() && (self.purpose == Use::Recipe || !draws(expr))
    }

    fn add(&mut self, expr: Expr) -> Expr {
        ident(input_name(position_in(&mut self.exprs, expr)))
    }
}

/// Adds an expression if it is new, and gives its position.
fn position_in(exprs: &mut Vec<Expr>, expr: Expr) -> usize {
    let index = exprs.iter().position(|known| *known == expr).unwrap_or(exprs.len());
    if index == exprs.len() {
        exprs.push(expr);
    }
    index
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

fn refuse_unrepeatable(plan: &LogicalPlan) -> Result<()> {
    let unrepeatable = |expr: &Expr| match expr {
        _ if user_call(expr).is_some() => None,
        Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable => {
            Some(call.name().to_owned())
        }
        _ => None,
    };
    find_in_plan(plan, unrepeatable).map_or(Ok(()), |function| {
        refuse(format!("{function}() would differ from run to run; for random values use uniform, chance or holdout, and write a date as a literal"))
    })
}

fn refuse_in_base(base: &LogicalPlan, purpose: Use) -> Result<()> {
    if let Some(function) = find_in_plan(base, user_call) {
        return refuse(format!(
            "{function} cannot be called in a filter, sort, join, union, unnest, aggregate or feed option here; \
             call it in the outermost SELECT, or store its result as a column and use that in a feed or a second dataset"
        ));
    }
    if let Some(function) = find_in_plan(base, payload_call) {
        return refuse(format!(
            "{function} reads samples, which cannot be done in a filter, sort, join, union, aggregate or feed option here; \
             call it in the outermost SELECT, or store its result as a column and use that in a feed or a second dataset"
        ));
    }
    match find_in_plan(base, drawing_call).filter(|_| purpose != Use::Recipe) {
        Some(function) => refuse(format!(
            "{function} cannot choose a feed's rows, which are the same in every epoch; use holdout for a fixed fraction, or the options weight and epoch_size"
        )),
        None => Ok(()),
    }
}
