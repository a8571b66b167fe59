//! Lifts expressions that read payloads over each kind of node that is not row-wise.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, JoinType};
use datafusion::logical_expr::expr::Case;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Distinct, DistinctOn, Expr, ExprSchemable, Filter, Join, LogicalPlan, Projection, Union,
    Unnest, ident, lit, when,
};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;

use super::lifted::{Condition, Cost, Lifted};
use super::planner::{StagePlanner, terms, with_exprs};
use crate::error::{Result, refuse};
use crate::search::{
    find, find_in_plan, is_subquery, payload_call, plan_reads_payloads, reads_payloads,
};
use crate::split::inputs::replace_inputs;

impl StagePlanner<'_> {
    /// Lifts the first node under a run of projections, filters, sorts and limits.
    pub(super) fn lift_node(&mut self, node: LogicalPlan) -> Result<Lifted> {
        match &node {
            _ if !plan_reads_payloads(&node) => Ok(Lifted::plain(node)),
            LogicalPlan::Join(join) => self.lift_join(join),
            LogicalPlan::Union(union) => self.lift_union(union),
            LogicalPlan::Unnest(unnest) => self.lift_unnest(unnest),
            LogicalPlan::Distinct(Distinct::On(distinct)) => self.lift_distinct_on(distinct),
            LogicalPlan::Aggregate(aggregate) => self.lift_functions(&node, &aggregate.input),
            LogicalPlan::Window(window) => self.lift_functions(&node, &window.input),
            // These two are leaves only if they have a correlated subquery, which needs its names.
            LogicalPlan::Filter(Filter { predicate, input, .. }) => {
                let mut lifted = self.named_input(input, &outer_columns(&node)?)?;
                for Condition { predicate, text } in terms(predicate, predicate, input) {
                    let predicate = self.over_input(predicate, &lifted, input)?;
                    self.filter(&mut lifted, Condition { predicate, text })?;
                }
                self.settle(&mut lifted).map(|()| lifted)
            }
            LogicalPlan::Projection(Projection { expr, input, .. }) => {
                let lifted = self.named_input(input, &outer_columns(&node)?)?;
                let column = |expr: &Expr| self.over_input(expr.clone().unalias(), &lifted, input);
                let columns = expr.iter().map(column).try_collect()?;
                self.named(Lifted { columns, ..lifted }, &node)
            }
            LogicalPlan::RecursiveQuery(query)
                if let Some(function) = find_in_plan(&query.recursive_term, payload_call) =>
            {
                refuse(format!(
                    "{function} cannot be called in the recursive part of a query; compute it in a WITH step before"
                ))
            }
            _ => {
                let node = node.map_children(|input| Ok(Transformed::yes(self.whole(&input)?)))?;
                Ok(Lifted::plain(node.data))
            }
        }
    }

    /// Lifts a node's input, applies its conditions, and stages the columns in `needed`.
    fn named_input(&mut self, input: &LogicalPlan, needed: &[Column]) -> Result<Lifted> {
        let mut lifted = self.lift(input)?;
        self.settle(&mut lifted)?;
        let indices = needed.iter().filter_map(|it| input.schema().maybe_index_of_column(it));
        let columns = indices.map(|index| lifted.columns[index].clone()).collect();
        self.resolve(&mut lifted, columns)?;
        self.named(lifted, input)
    }

    fn over_input(&mut self, expr: Expr, lifted: &Lifted, input: &LogicalPlan) -> Result<Expr> {
        lifted.inline(self.lift_subqueries(expr)?, input.schema())
    }

    /// An aggregate or a window.
    fn lift_functions(&mut self, node: &LogicalPlan, input: &LogicalPlan) -> Result<Lifted> {
        let mut lifted = self.named_input(input, &outer_columns(node)?)?;
        let exprs = node.expressions().into_iter().map(|it| self.over_input(it, &lifted, input));
        let exprs = exprs.try_collect()?;
        let exprs = self.resolve(&mut lifted, exprs)?;
        self.correlate(&mut lifted)?;
        let names = NamePreserver::new(node);
        let named = node.expressions().into_iter().zip(exprs).map(|(old, new)| match new {
            Expr::GroupingSet(_) => new,
            _ => names.save(&old).restore(new),
        });
        let rows = node.with_new_exprs(named.collect(), vec![lifted.rows.clone()])?;
        match node {
            LogicalPlan::Window(_) => {
                let columns = passed_on(node.schema(), &lifted.unstaged(input.schema())?);
                Ok(Lifted { columns, is_repeated: lifted.is_repeated, ..Lifted::plain(rows) })
            }
            _ => Ok(Lifted::plain(rows)),
        }
    }

    fn lift_unnest(&mut self, unnest: &Unnest) -> Result<Lifted> {
        let mut lifted = self.named_input(&unnest.input, &unnest.exec_columns)?;
        self.correlate(&mut lifted)?;
        let unstaged = lifted.unstaged(unnest.input.schema())?;
        let (lists, options) = (unnest.exec_columns.clone(), unnest.options.clone());
        let rows = LogicalPlan::Unnest(Unnest::try_new(lifted.rows.into(), lists, options)?);
        let columns = passed_on(&unnest.schema, &unstaged);
        Ok(Lifted { columns, is_repeated: !unstaged.is_empty(), ..Lifted::plain(rows) })
    }

    /// Chooses each group's row first, so that only that row's columns are computed.
    fn lift_distinct_on(&mut self, distinct: &DistinctOn) -> Result<Lifted> {
        let DistinctOn { on_expr, select_expr, sort_expr, input, .. } = distinct;
        let mut lifted = self.named_input(input, &[])?;
        let keys = sort_expr.iter().flatten().map(|key| &key.expr);
        let all = on_expr.iter().chain(keys).chain(select_expr);
        let mut on: Vec<_> = all
            .map(|expr| self.over_input(expr.clone().unalias(), &lifted, input))
            .try_collect()?;
        lifted.columns = on.split_off(on.len() - select_expr.len());
        let mut on = self.resolve(&mut lifted, on)?;
        self.correlate(&mut lifted)?;
        let order = on.split_off(on_expr.len());
        let order = sort_expr.as_ref().map(|keys| with_exprs(keys, order));
        let selected = Lifted::plain(lifted.rows.clone()).columns;
        lifted.then(|rows| rows.distinct_on(on, selected, order)).map(|()| lifted)
    }

    fn lift_join(&mut self, join: &Join) -> Result<Lifted> {
        let (keeps_left, keeps_right) = is_filtered_alike(join.join_type);
        let left = self.lift_side(&join.left, keeps_left)?;
        let right = self.lift_side(&join.right, keeps_right)?;
        let unstaged =
            [left.unstaged(join.left.schema())?, right.unstaged(join.right.schema())?].concat();
        let joined = |join_type, filter| -> Result<_> {
            let (left, right) = (Arc::new(left.rows.clone()), Arc::new(right.rows.clone()));
            let Join { join_constraint, null_equality, null_aware, .. } = *join;
            let on = join.on.iter().filter(|(a, b)| !uses(a, &unstaged) && !uses(b, &unstaged));
            Ok(LogicalPlan::Join(Join::try_new(
                left,
                right,
                on.cloned().collect(),
                filter,
                join_type,
                join_constraint,
                null_equality,
                null_aware,
            )?))
        };

        let keys = join.on.iter().filter(|(a, b)| uses(a, &unstaged) || uses(b, &unstaged));
        let written = keys.map(|(a, b)| a.clone().eq(b.clone())).chain(join.filter.clone());
        let (mut cheap, mut costly) = (Vec::new(), Vec::new());
        for Condition { predicate, text } in written.flat_map(|it| terms(&it, &it, &join.left)) {
            match replace_columns(self.lift_subqueries(predicate)?, &unstaged)? {
                predicate if reads_payloads(&predicate) => {
                    costly.push(Condition { predicate, text });
                }
                predicate => cheap.push(predicate),
            }
        }
        if join.join_type != JoinType::Inner && !costly.is_empty() {
            let mut pairs = Lifted::plain(joined(JoinType::Inner, conjunction(cheap.clone()))?);
            let predicates = costly.drain(..).map(|condition| condition.predicate).collect();
            cheap.extend(self.resolve(&mut pairs, predicates)?);
        }
        Ok(Lifted {
            columns: passed_on(&join.schema, &unstaged),
            pending: [left.pending.clone(), right.pending.clone(), costly].concat(),
            is_repeated: !unstaged.is_empty(),
            ..Lifted::plain(joined(join.join_type, conjunction(cheap))?)
        })
    }

    /// Lifts one side of a join. Unless the side is `kept` as it is, the join may pad it with nulls.
    fn lift_side(&mut self, side: &LogicalPlan, kept: bool) -> Result<Lifted> {
        if !plan_reads_payloads(side) {
            return Ok(Lifted::plain(side.clone()));
        }
        if is_lateral(side) {
            return Ok(Lifted::plain(self.whole_lateral(side.clone())?));
        }
        let mut lifted = self.lift(side)?;
        if kept {
            return self.named(lifted, side);
        }
        self.settle(&mut lifted)?;
        self.correlate(&mut lifted)?;
        let (mut lifted, marker) = (self.named(lifted, side)?, self.hidden_name());
        let marked = Lifted::plain(lifted.rows.clone()).columns.into_iter();
        lifted.then(|rows| rows.project(marked.chain([lit(true).alias(&marker)])))?;
        for column in lifted.columns.iter_mut().filter(|column| reads_payloads(column)) {
            *column = when(ident(&marker).is_not_null(), std::mem::take(column)).end()?;
        }
        Ok(lifted)
    }

    /// Stages what a `LATERAL` subquery reads. DataFusion can run it only with no node above it
    /// other than its alias.
    fn whole_lateral(&mut self, side: LogicalPlan) -> Result<LogicalPlan> {
        let side = side.map_children(|input| {
            Ok(Transformed::yes(match input {
                LogicalPlan::Subquery(_) => self.whole_lateral(input)?,
                _ => self.whole(&input)?,
            }))
        })?;
        Ok(side.data)
    }

    /// A column that some input computes from samples becomes a `CASE` on the row's input.
    fn lift_union(&mut self, union: &Union) -> Result<Lifted> {
        let mut inputs = Vec::new();
        for input in &union.inputs {
            let mut lifted = self.lift(input)?;
            self.settle(&mut lifted)?;
            self.correlate(&mut lifted)?;
            lifted.look_up_all()?;
            inputs.push(lifted);
        }
        // Each column of the new union, with its expression in each input.
        let source = self.hidden_name();
        let numbers = (0..inputs.len()).map(|number| lit(number as u32)).collect_vec();
        let (mut selected, mut columns) = (vec![(source.clone(), numbers.clone())], Vec::new());
        let mut hidden = Vec::<(usize, Expr, String)>::new();
        for index in 0..union.schema.fields().len() {
            let exprs = inputs.iter().map(|input| input.columns[index].clone()).collect_vec();
            if !exprs.iter().any(reads_payloads) {
                let name = self.hidden_name();
                columns.push(ident(&name));
                selected.push((name, exprs));
                continue;
            }
            let mut branches = Vec::new();
            for (number, expr) in exprs.into_iter().enumerate() {
                let expr = replace_inputs(expr, &|part| !reads_payloads(part), |input| {
                    let known = hidden.iter().position(|it| (it.0, &it.1) == (number, &input));
                    let at = known.unwrap_or_else(|| {
                        hidden.push((number, input, self.hidden_name()));
                        hidden.len() - 1
                    });
                    ident(&hidden[at].2)
                })?;
                branches.push((ident(&source).eq(numbers[number].clone()).into(), expr.into()));
            }
            columns.push(Expr::Case(Case::new(None, branches, None)));
        }
        for (number, expr, name) in hidden {
            let null = ScalarValue::try_from(expr.get_type(inputs[number].rows.schema())?)?;
            let mut exprs = vec![lit(null); inputs.len()];
            exprs[number] = expr;
            selected.push((name, exprs));
        }

        let is_repeated = inputs.iter().any(|input| input.is_repeated);
        let project = |(number, input): (usize, Lifted)| {
            let exprs = selected.iter().map(|(name, exprs)| exprs[number].clone().alias(name));
            let projection = Projection::try_new(exprs.collect(), input.rows.into())?;
            Ok(Arc::new(LogicalPlan::Projection(projection)))
        };
        let inputs = inputs.into_iter().enumerate().map(project).collect::<Result<_>>()?;
        let rows = LogicalPlan::Union(Union::try_new_with_loose_types(inputs)?);
        Ok(Lifted { columns, is_repeated, ..Lifted::plain(rows) })
    }
}

/// Moves the cheap conditions that concern one input of an `unnest` or a join to that
/// input, where they run before its stages. Returns the others.
pub(super) fn push_down(
    node: &mut LogicalPlan,
    conditions: Vec<Condition>,
) -> Result<Vec<Condition>> {
    let mut rest = Vec::new();
    for condition in conditions {
        let (predicate, columns) = (&condition.predicate, condition.predicate.column_refs());
        let can_move = condition.cost() == Cost::Plain
            && find(predicate, |part| is_subquery(part).then_some(())).is_none();
        let fits = |input: &LogicalPlan| {
            plan_reads_payloads(input) && columns.iter().all(|it| input.schema().has_column(it))
        };
        let input = match &mut *node {
            _ if !can_move => None,
            LogicalPlan::Unnest(unnest) => {
                let is_apart = !unnest.exec_columns.iter().any(|list| columns.contains(list));
                (is_apart && fits(&unnest.input)).then_some(&mut unnest.input)
            }
            LogicalPlan::Join(join) => match is_filtered_alike(join.join_type) {
                (true, _) if fits(&join.left) => Some(&mut join.left),
                (_, true) if fits(&join.right) => Some(&mut join.right),
                _ => None,
            },
            _ => None,
        };
        match input {
            Some(input) => {
                let filter = Filter::try_new(predicate.clone(), Arc::clone(input))?;
                *input = Arc::new(LogicalPlan::Filter(filter));
            }
            None => rest.push(condition),
        }
    }
    Ok(rest)
}

fn is_lateral(side: &LogicalPlan) -> bool {
    match side {
        LogicalPlan::SubqueryAlias(alias) => matches!(*alias.input, LogicalPlan::Subquery(_)),
        side => matches!(side, LogicalPlan::Subquery(_)),
    }
}

/// For each side of a join, whether filtering it before the join is the same as after.
fn is_filtered_alike(join_type: JoinType) -> (bool, bool) {
    match join_type {
        JoinType::Inner => (true, true),
        JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti => (true, false),
        JoinType::Right | JoinType::RightSemi | JoinType::RightAnti => (false, true),
        _ => (false, false),
    }
}

/// The columns of a node that passes its inputs' columns on under their names.
fn passed_on(schema: &DFSchema, unstaged: &[(Column, Expr)]) -> Vec<Expr> {
    let column = |name: Column| match unstaged.iter().find(|(known, _)| *known == name) {
        Some((_, expr)) => expr.clone(),
        None => Expr::Column(name),
    };
    schema.columns().into_iter().map(column).collect()
}

fn uses(expr: &Expr, unstaged: &[(Column, Expr)]) -> bool {
    let columns = expr.column_refs();
    reads_payloads(expr) || unstaged.iter().any(|(name, _)| columns.contains(name))
}

fn replace_columns(expr: Expr, unstaged: &[(Column, Expr)]) -> Result<Expr> {
    let replaced = expr.transform_up(|part| {
        Ok(match unstaged.iter().find(|(name, _)| part.try_as_col() == Some(name)) {
            Some((_, expr)) => Transformed::yes(expr.clone()),
            None => Transformed::no(part),
        })
    })?;
    Ok(replaced.data)
}

/// The columns of a node's input that its subqueries refer to.
fn outer_columns(node: &LogicalPlan) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    node.apply_subqueries(|subquery| {
        if let LogicalPlan::Subquery(subquery) = subquery {
            columns.extend(subquery.outer_ref_columns.iter().filter_map(|outer| match outer {
                Expr::OuterReferenceColumn(_, column) => Some(column.clone()),
                _ => None,
            }));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(columns)
}
