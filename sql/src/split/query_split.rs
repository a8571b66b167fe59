//! Splits a recipe or a feed into a base and a program, after any stages that the base needs.

use std::sync::Arc;

use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, Volatility};
use wavefeed_udfs::{Context, Program};

use super::inline::Inlined;
use super::inputs::{Separated, Use, as_inputs, position_in, separate};
use super::row_keys;
use super::stages::{BaseQuery, FilterPlan, StagePlan, StagePlanner, needs_stages};
use super::types::unify_branches;
use crate::error::{Result, refuse};
use crate::search::{drawing_call, find, find_in_plan, payload_call, user_call};

/// A query in parts.
pub(crate) struct QuerySplit {
    /// What must be computed, in order, before the base can run. A feed has none.
    pub(crate) stages: Vec<StagePlan>,
    /// The query's conditions, if it has stages.
    pub(crate) filters: Vec<FilterPlan>,
    /// Returns the program's inputs, then the feed's options, then the row's id unless it is among
    /// those, and then the checks of picks.
    pub(crate) base: BaseQuery,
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
        let names: Vec<_> =
            plan.schema().fields().iter().map(|field| field.name().clone()).collect();
        let mut inlined = Inlined::of(unify_branches(plan)?)?;
        if let Some(function) = inlined.ids.iter().find_map(|id| find(id, drawing_call)) {
            return refuse(format!(
                "`id` cannot depend on {function}: it names a row before anything is drawn"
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
        inlined = inlined.align_crops(state)?;
        let mut planner = StagePlanner::new(state, context, seed);
        if purpose == Use::Recipe && needs_stages(&inlined) {
            inlined = planner.plan(inlined)?;
        }

        let mut columns = std::mem::take(&mut inlined.columns);
        let options = if let Use::Feed { options } = purpose { options } else { 0 };
        let extras = columns.split_off(columns.len() - options);
        let columns = names.into_iter().zip(columns).collect();
        let Separated { program, inputs: mut selected, checks } =
            separate(columns, inlined.schema(), purpose, state, context)?;
        let row_keys = row.and_then(|row| selected.iter().position(|input| *input == row));

        selected.extend(extras);
        let ids = inlined.ids.first().map(|id| position_in(&mut selected, id.clone()));
        let base = inlined.project(as_inputs(selected.into_iter().chain(checks)))?;
        refuse_in_base(&base, purpose)?;
        let base = BaseQuery::new(state, row_keys::bind_plan(base, state, seed)?);
        Ok(Self { stages: planner.stages, filters: planner.filters, base, program, row_keys, ids })
    }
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
    match (purpose, find_in_plan(base, payload_call), find_in_plan(base, drawing_call)) {
        (Use::Recipe, Some(function), _) => {
            refuse(format!("{function} cannot be called in VALUES or LIMIT; call it in a SELECT"))
        }
        (Use::Feed { .. }, Some(function), _) => refuse(format!(
            "{function} cannot be called in a feed's `id`, filter, sort, join, union, aggregate or option, since every rank would compute it for every row at each start; \
             store its result with `wavefeed build DATASET --add \"... AS name\"`, and use that column"
        )),
        (Use::Feed { .. }, _, Some(function)) => refuse(format!(
            "{function} cannot choose a feed's rows, which are the same in every epoch; use holdout for a fixed fraction, or the options weight and epoch_size"
        )),
        _ => Ok(()),
    }
}
