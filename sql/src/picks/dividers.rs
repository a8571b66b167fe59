//! Finds the expressions by which a query divides its table's rows into splits: a column `split`
//! that it computes or joins, or a call of `holdout`.

use std::collections::HashSet;

use arrow::datatypes::DataType;
use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Expr, ExprSchemable, Filter, Join, LogicalPlan, Projection, Subquery, cast, lit,
};
use wavefeed_udfs::CallSite;

use super::hidden::{hidden, own_ids, project};
use crate::search::{draws, find, find_in_plan, payload_call, reads_payloads};

pub(super) const SPLIT: &str = "split";

/// A value that must be equal for a row and the row that it picks.
pub(super) struct Divider {
    /// Returns the ids of the table's rows, and the value as text.
    pub(super) plan: LogicalPlan,
    /// Whether the value is the split itself, of which a row can have only one.
    pub(super) is_split: bool,
}

impl Divider {
    pub(super) fn new(rows: &LogicalPlan, value: Expr, is_split: bool) -> Result<Self> {
        let columns = [own_ids(&[rows]).alias("own"), cast(value, DataType::Utf8).alias("value")];
        Ok(Self { plan: project(without_filters_on_sound(rows.clone())?, columns)?, is_split })
    }
}

/// Leaves out the conditions that read payloads, which a divider would compute again in every
/// build. Those below a union stay, since they can decide which split a row gets.
fn without_filters_on_sound(plan: LogicalPlan) -> Result<LogicalPlan> {
    let relaxed = plan.transform_down(|node| match node {
        LogicalPlan::Union(_) => Ok(Transformed::new(node, false, TreeNodeRecursion::Jump)),
        LogicalPlan::Filter(Filter { predicate, input, .. }) => {
            let mut kept = split_conjunction_owned(predicate);
            kept.retain(|term| find(term, divides).is_some() || !needs_payloads(term, &input));
            let predicate = conjunction(kept).unwrap_or(lit(true));
            Ok(Transformed::yes(LogicalPlan::Filter(Filter::try_new(predicate, input)?)))
        }
        _ => Ok(Transformed::no(node)),
    })?;
    Ok(relaxed.data)
}

/// Whether an expression reads payloads, itself or through the columns of `input` that it names.
fn needs_payloads(expr: &Expr, input: &LogicalPlan) -> bool {
    reads_payloads(expr) || expr.column_refs().into_iter().any(|it| is_from_payloads(it, input))
}

fn is_from_payloads(column: &Column, plan: &LogicalPlan) -> bool {
    let Some(index) = plan.schema().maybe_index_of_column(column) else { return false };
    match plan {
        LogicalPlan::Projection(it) => needs_payloads(&it.expr[index], &it.input),
        LogicalPlan::SubqueryAlias(it) => {
            is_from_payloads(&it.input.schema().qualified_field(index).into(), &it.input)
        }
        _ => plan.inputs().into_iter().any(|input| is_from_payloads(column, input)),
    }
}

/// Each divider is recorded at the lowest node that computes it, so that a later filter or limit
/// does not remove candidates for `pick`.
#[derive(Default)]
pub(super) struct Dividers {
    pub(super) found: Vec<Divider>,
    /// The names of the columns that are derived from `holdout`.
    held_out: HashSet<String>,
}

impl Dividers {
    /// Records the dividers of one node. Call it on the node's inputs first.
    pub(super) fn note(&mut self, node: &LogicalPlan) -> Result<()> {
        match node {
            LogicalPlan::Projection(projection) => self.note_columns(projection),
            _ if hidden(node).is_empty() => Ok(()),
            LogicalPlan::Filter(filter) => {
                for term in split_conjunction(&filter.predicate) {
                    if find(term, divides).is_some() {
                        let passed = Filter::try_new(term.clone(), filter.input.clone())?;
                        self.add(&LogicalPlan::Filter(passed), lit(true), false)?;
                    }
                }
                Ok(())
            }
            LogicalPlan::Join(join) => self.note_join(node, join),
            // Only a union's first input has to name its columns.
            LogicalPlan::Union(union) => {
                let Some(index) = union.schema.index_of_column_by_name(None, SPLIT) else {
                    return Ok(());
                };
                let mut names = union.inputs.iter().map(|input| input.schema().field(index).name());
                if self.found.is_empty() && names.all(|name| name == SPLIT) {
                    return Ok(());
                }
                self.add(node, Expr::Column(union.schema.qualified_field(index).into()), true)
            }
            _ => Ok(()),
        }
    }

    fn note_columns(&mut self, projection: &Projection) -> Result<()> {
        let input = projection.input.as_ref();
        for (field, expr) in projection.schema.fields().iter().zip(&projection.expr) {
            let expr = expr.clone().unalias();
            let is_held_out = |part: &Expr| match part {
                Expr::Column(column) => self.held_out.contains(&column.name).then_some(()),
                _ => holdout(part),
            };
            if find(&expr, is_held_out).is_some() {
                self.held_out.insert(field.name().clone());
            }
            if hidden(input).is_empty() {
                continue;
            }
            if field.name() == SPLIT {
                if !is_split(&expr) {
                    self.add(input, expr, true)?;
                }
            // A `holdout` that only selects an augmentation does not define a split.
            } else if find(&expr, payload_call).is_none() && !draws(&expr) {
                expr.apply(|part| match find(part, holdout) {
                    Some(()) if part.get_type(input.schema())? == DataType::Boolean => {
                        self.add(input, part.clone(), false).map(|()| TreeNodeRecursion::Jump)
                    }
                    Some(()) => Ok(TreeNodeRecursion::Continue),
                    None => Ok(TreeNodeRecursion::Jump),
                })?;
            }
        }
        Ok(())
    }

    fn note_join(&mut self, node: &LogicalPlan, join: &Join) -> Result<()> {
        let mut chooses = join.filter.iter().any(|test| find(test, divides).is_some());
        for other in [&join.left, &join.right].into_iter().filter(|side| hidden(side).is_empty()) {
            chooses |= chooses_a_split(other);
            for column in other.schema().columns() {
                let is_divider = column.name == SPLIT || self.held_out.contains(&column.name);
                if is_divider && node.schema().has_column(&column) {
                    self.add(node, Expr::Column(column), false)?;
                }
            }
        }
        if chooses { self.add(node, lit(true), false) } else { Ok(()) }
    }

    fn add(&mut self, rows: &LogicalPlan, value: Expr, is_split: bool) -> Result<()> {
        self.found.push(Divider::new(rows, value, is_split)?);
        Ok(())
    }
}

fn is_split(expr: &Expr) -> bool {
    matches!(expr, Expr::Column(column) if column.name == SPLIT)
}

fn holdout(expr: &Expr) -> Option<()> {
    CallSite::of(expr).filter(|site| site.function.name == "holdout").map(drop)
}

/// Whether a part of a condition chooses rows by `holdout`, or by a subquery's split.
fn divides(expr: &Expr) -> Option<()> {
    let Subquery { subquery, .. } = match expr {
        Expr::InSubquery(test) => &test.subquery,
        Expr::Exists(test) => &test.subquery,
        Expr::ScalarSubquery(subquery) => subquery,
        _ => return holdout(expr),
    };
    chooses_a_split(subquery).then_some(())
}

fn chooses_a_split(plan: &LogicalPlan) -> bool {
    let filters = |node: &LogicalPlan| match node {
        LogicalPlan::Filter(filter) => filter.predicate.exists(|part| Ok(is_split(part))),
        _ => Ok(false),
    };
    find_in_plan(plan, holdout).is_some() || plan.exists(filters).unwrap_or(true)
}
