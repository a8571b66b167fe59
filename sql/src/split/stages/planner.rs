//! Walks a recipe's plan from the bottom, and makes a stage wherever a node needs a value.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::execution::SessionState;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, Projection,
    SortExpr, Subquery, lit,
};
use itertools::Itertools;
use wavefeed_store::storable;
use wavefeed_tensor::AudioRef;
use wavefeed_udfs::{CallSite, Context};

use super::calls::{self, Call, Kind};
use super::describe::describe;
use super::lifted::{Condition, Cost, Lifted};
use super::lookup::Table;
use super::{BaseQuery, FilterPlan, StagePlan};
use crate::error::{Result, refuse};
use crate::search::{find, is_subquery, payload_call, plan_reads_payloads, reads_payloads};
use crate::split::inline::{Inlined, Step};
use crate::split::inputs::{Separated, Use, as_inputs, replace_inputs, separate};
use crate::split::row_keys;

/// Whether a recipe needs samples for more than its columns.
pub(in crate::split) fn needs_stages(recipe: &Inlined) -> bool {
    let in_subquery = |part: &Expr| {
        subquery_of(&mut part.clone()).is_some_and(|it| plan_reads_payloads(&it.subquery))
    };
    let has_such_subquery =
        |expr| find(expr, |part| (is_subquery(part) && in_subquery(part)).then_some(())).is_some();
    let choosing = || recipe.steps.iter().flat_map(Step::expressions).chain(&recipe.ids);
    plan_reads_payloads(&recipe.leaf)
        || choosing().any(reads_payloads)
        || choosing().chain(&recipe.columns).any(has_such_subquery)
}

pub(in crate::split) struct StagePlanner<'a> {
    state: &'a SessionState,
    context: &'a Arc<Context>,
    seed: u64,
    pub(in crate::split) stages: Vec<StagePlan>,
    pub(in crate::split) filters: Vec<FilterPlan>,
    hidden_columns: usize,
}

impl<'a> StagePlanner<'a> {
    pub(in crate::split) fn new(
        state: &'a SessionState,
        context: &'a Arc<Context>,
        seed: u64,
    ) -> Self {
        Self { state, context, seed, stages: Vec::new(), filters: Vec::new(), hidden_columns: 0 }
    }

    /// Rewrites a recipe so that only its columns read payloads.
    pub(in crate::split) fn plan(&mut self, mut recipe: Inlined) -> Result<Inlined> {
        recipe.leaf = row_keys::bind_plan(recipe.leaf, self.state, self.seed)?;
        let columns = recipe.columns.len();
        recipe.columns.extend(recipe.ids.iter().cloned());
        let mut lifted = self.lift_inlined(recipe)?;
        self.settle(&mut lifted)?;
        let ids = lifted.columns.split_off(columns);
        let ids = self.resolve(&mut lifted, ids)?;
        if lifted.is_repeated {
            // A stage computes each distinct input once, and a recipe's program each row.
            let columns = lifted.columns.clone();
            self.stage_all(&mut lifted, columns, Kind::Values)?;
        }
        lifted.look_up_all()?;
        Ok(Inlined::over(lifted.rows, lifted.columns, ids))
    }

    pub(super) fn lift(&mut self, plan: &LogicalPlan) -> Result<Lifted> {
        self.lift_inlined(Inlined::of(plan.clone())?)
    }

    /// A plan with the same columns that reads no payloads.
    pub(super) fn whole(&mut self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        if !plan_reads_payloads(plan) {
            return Ok(plan.clone());
        }
        let mut lifted = self.lift(plan)?;
        self.settle(&mut lifted)?;
        let columns = std::mem::take(&mut lifted.columns);
        lifted.columns = self.resolve(&mut lifted, columns)?;
        self.correlate(&mut lifted)?;
        Ok(self.named(lifted, plan)?.rows)
    }

    /// See [`Lifted::named`].
    pub(super) fn named(&mut self, lifted: Lifted, original: &LogicalPlan) -> Result<Lifted> {
        lifted.named(original.schema(), || self.hidden_name())
    }

    pub(super) fn hidden_name(&mut self) -> String {
        self.hidden_columns += 1;
        format!("lifted {}", self.hidden_columns)
    }

    fn lift_inlined(&mut self, inlined: Inlined) -> Result<Lifted> {
        let Inlined { mut leaf, steps, columns, ids, .. } = inlined;
        let schema = Arc::clone(leaf.schema());
        // Conditions can move below the leaf, unless they follow a limit.
        let movable = steps.iter().take_while(|step| !step.limits()).count();
        let mut kept = Vec::new();
        for (index, step) in steps.into_iter().enumerate() {
            let mut conditions = Vec::new();
            if let Step::Filter { predicate, written } = &step {
                conditions = terms(predicate, &written.predicate, &written.input);
            }
            if index < movable {
                conditions = super::nodes::push_down(&mut leaf, conditions)?;
            }
            kept.push((step, conditions));
        }

        let mut lifted = self.lift_node(leaf)?;
        let below = lifted.clone();
        let over_rows =
            |planner: &mut Self, expr| below.inline(planner.lift_subqueries(expr)?, &schema);
        lifted.columns = columns.into_iter().map(|expr| over_rows(self, expr)).try_collect()?;
        let id = ids.into_iter().next().map(|id| over_rows(self, id)).transpose()?;
        lifted.id = id.filter(|id| !reads_payloads(id));
        for (step, conditions) in kept {
            match step {
                Step::Filter { .. } => {
                    for Condition { predicate, text } in conditions {
                        let predicate = over_rows(self, predicate)?;
                        self.filter(&mut lifted, Condition { predicate, text })?;
                    }
                }
                Step::Sort(keys, fetch) => {
                    let exprs = keys.iter().map(|key| over_rows(self, key.expr.clone()));
                    let mut exprs: Vec<_> = exprs.try_collect()?;
                    if fetch.is_some() || exprs.iter().any(reads_payloads) {
                        self.settle(&mut lifted)?;
                        exprs = self.resolve(&mut lifted, exprs)?;
                        self.correlate(&mut lifted)?;
                    }
                    lifted.then(|rows| rows.sort_with_limit(with_exprs(&keys, exprs), fetch))?;
                }
                Step::Limit { skip, fetch } => {
                    self.settle(&mut lifted)?;
                    self.correlate(&mut lifted)?;
                    lifted.then(|rows| rows.limit_by_expr(skip, fetch))?;
                }
            }
        }
        Ok(lifted)
    }

    /// Stages whatever the subqueries of an expression read.
    pub(super) fn lift_subqueries(&mut self, expr: Expr) -> Result<Expr> {
        let lifted = expr.transform_up(|mut part| {
            if let Some(inner) = subquery_of(&mut part)
                && plan_reads_payloads(&inner.subquery)
            {
                let plan = inner.subquery.as_ref().clone();
                let bound = row_keys::bind_plan(plan, self.state, self.seed)?;
                inner.subquery = Arc::new(self.whole(&bound)?);
            }
            Ok(Transformed::yes(part))
        })?;
        Ok(lifted.data)
    }

    /// Applies a condition now if it is cheap, and otherwise leaves it pending.
    pub(super) fn filter(&mut self, lifted: &mut Lifted, mut condition: Condition) -> Result<()> {
        condition.predicate = lifted.looked_up(condition.predicate)?;
        if condition.cost() != Cost::Plain {
            lifted.pending.push(condition);
            return Ok(());
        }
        let Condition { predicate, text } = condition;
        if !is_correlated(&lifted.rows) {
            let (stages, rows) = (self.stages.len(), (&lifted.rows, &predicate));
            self.filters.push(FilterPlan::new(text, stages, rows, lifted.is_repeated, self.state)?);
        }
        lifted.then(|rows| rows.filter(predicate))
    }

    /// Applies the pending conditions, the cheapest first, except the correlated ones.
    pub(super) fn settle(&mut self, lifted: &mut Lifted) -> Result<()> {
        loop {
            lifted.look_up_all()?;
            let cheapest = lifted.pending.iter().map(Condition::cost).enumerate();
            let cheapest = cheapest.min_by_key(|(_, cost)| *cost);
            let Some((index, _)) = cheapest.filter(|(_, cost)| *cost != Cost::Correlated) else {
                return Ok(());
            };
            let Condition { predicate, text } = lifted.pending.remove(index);
            for predicate in self.resolve(lifted, vec![predicate])? {
                self.filter(lifted, Condition { predicate, text: text.clone() })?;
            }
        }
    }

    /// Applies the conditions that [`Self::settle`] leaves. No stage can follow.
    pub(super) fn correlate(&mut self, lifted: &mut Lifted) -> Result<()> {
        let pending = std::mem::take(&mut lifted.pending).into_iter();
        let predicates = self.resolve(lifted, pending.map(|it| it.predicate).collect())?;
        conjunction(predicates).map_or(Ok(()), |all| lifted.then(|rows| rows.filter(all)))
    }

    /// Stages all that these expressions read, and returns them with lookups in its place.
    pub(super) fn resolve(&mut self, lifted: &mut Lifted, exprs: Vec<Expr>) -> Result<Vec<Expr>> {
        let exprs = self.stage_all(lifted, exprs, Kind::Values)?;
        let exprs = self.stage_all(lifted, exprs, Kind::Tensors)?;
        match exprs.iter().find_map(|expr| find(expr, payload_call)) {
            Some(function) => refuse(format!(
                "{function} gives waveforms or features inside a list or struct, which cannot be stored; take each one out first"
            )),
            None => Ok(exprs),
        }
    }

    fn stage_all(
        &mut self,
        lifted: &mut Lifted,
        mut exprs: Vec<Expr>,
        kind: Kind,
    ) -> Result<Vec<Expr>> {
        loop {
            exprs = exprs.into_iter().map(|expr| lifted.looked_up(expr)).try_collect()?;
            let calls = calls::find(&exprs, kind, lifted.rows.schema())?;
            let Some(first) = calls.first() else { return Ok(exprs) };
            // Calls with the same arguments and rows share a stage, and so one decode.
            let arguments = arguments_of(&first.expr)?;
            let mut together = Vec::new();
            for call in calls.iter().filter(|call| call.guard == first.guard) {
                if !together.contains(&call.expr) && arguments_of(&call.expr)? == arguments {
                    together.push(call.expr.clone());
                }
            }
            let guard = first.guard.iter().filter(|term| !reads_payloads(term));
            let guard = guard.filter(|term| !term.contains_outer()).cloned().collect();
            self.add_stage(lifted, together, guard)?;
        }
    }

    fn add_stage(&mut self, lifted: &mut Lifted, calls: Vec<Expr>, guard: Vec<Expr>) -> Result<()> {
        let (schema, names) = (lifted.rows.schema(), calls.iter().map(name_of).collect_vec());
        let is_open = |part: &Expr| {
            matches!(part, Expr::OuterReferenceColumn(..) | Expr::LambdaVariable(_)).then_some(())
        };
        if is_correlated(&lifted.rows) || calls.iter().any(|call| find(call, is_open).is_some()) {
            return refuse(format!(
                "{} depends here on a row from outside its subquery or lambda; compute it in a WITH step and join that",
                names[0]
            ));
        }
        for (call, name) in calls.iter().zip(&names) {
            // Its cell would keep the path of whichever file had that content first.
            if AudioRef::is_type(&call.get_type(schema)?) {
                return refuse(format!(
                    "a reference cannot pass through {name} together with a waveform; select it as a column of its own"
                ));
            }
        }

        let outputs = names.into_iter().zip(calls.iter().cloned()).collect();
        let Separated { program, inputs, checks } =
            separate(outputs, schema, Use::Recipe, self.state, self.context)?;
        let (stage, arguments) = (self.stages.len(), Arc::clone(program.inputs()));
        let table = Arc::new(Table { stage, arguments, results: Mutex::default() });

        let own_id = schema.columns().into_iter().find(|column| column.name == "id");
        let id = lifted.id.clone().or(own_id.map(Expr::Column)).unwrap_or(lit(""));
        let selected = as_inputs(inputs.iter().cloned().chain([id]).chain(checks));
        let (all, is_reached) =
            (LogicalPlanBuilder::new(lifted.rows.clone()), conjunction(guard.clone()));
        let rows = is_reached.iter().try_fold(all, |rows, test| rows.filter(test.clone()))?;
        let base = LogicalPlan::Projection(Projection::try_new(selected, rows.build()?.into())?);

        for (index, (expr, output)) in calls.into_iter().zip(program.outputs()).enumerate() {
            let lookup = table.value(index, storable(&output.data_type), &inputs);
            lifted.staged.push((Call { expr, guard: guard.clone() }, lookup));
        }
        let has_failed = is_reached.into_iter().fold(table.lacks(&inputs), Expr::and);
        lifted.then(|rows| rows.filter(has_failed.is_not_true()))?;
        let base = BaseQuery::new(self.state, base);
        self.stages.push(StagePlan { program: Arc::new(program), base, table });
        Ok(())
    }
}

/// The terms of a filter. `predicate` is `written` with the definitions of its columns inlined.
pub(super) fn terms(predicate: &Expr, written: &Expr, input: &LogicalPlan) -> Vec<Condition> {
    let halves = |expr| match expr {
        &Expr::BinaryExpr(BinaryExpr { ref left, op: Operator::And, ref right }) => {
            Some([left, right])
        }
        _ => None,
    };
    if let Some((inlined, written)) = halves(predicate).zip(halves(written)) {
        return inlined.into_iter().zip(written).flat_map(|(a, b)| terms(a, b, input)).collect();
    }
    let text = describe(written, input);
    let term = |term: &Expr| Condition { predicate: term.clone(), text: text.clone() };
    split_conjunction(predicate).into_iter().map(term).collect()
}

pub(super) fn with_exprs(keys: &[SortExpr], exprs: Vec<Expr>) -> Vec<SortExpr> {
    keys.iter().zip(exprs).map(|(key, expr)| key.with_expr(expr)).collect()
}

fn arguments_of(call: &Expr) -> Result<HashSet<Expr>> {
    let mut arguments = HashSet::new();
    replace_inputs(call.clone(), &|part| !reads_payloads(part), |input| {
        arguments.insert(input.clone());
        input
    })?;
    Ok(arguments)
}

/// The outermost of our functions in a call.
fn name_of(call: &Expr) -> String {
    let name = |part: &Expr| CallSite::of(part).map(|site| site.function.written_name());
    find(call, name).unwrap_or_default().to_owned()
}

fn is_correlated(plan: &LogicalPlan) -> bool {
    plan.exists(|node| Ok(node.contains_outer_reference())).unwrap_or(true)
}

fn subquery_of(expr: &mut Expr) -> Option<&mut Subquery> {
    match expr {
        Expr::Exists(test) => Some(&mut test.subquery),
        Expr::InSubquery(test) => Some(&mut test.subquery),
        Expr::SetComparison(test) => Some(&mut test.subquery),
        Expr::ScalarSubquery(subquery) => Some(subquery),
        _ => None,
    }
}
