//! Inlines the stacked projections at the top of a plan, lifting them over filters, sorts and limits.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{
    Expr, Filter, LogicalPlan, LogicalPlanBuilder, Projection, SortExpr, lit,
};

use super::crops;
use crate::error::{Result, refuse};
use crate::growth::{MAX_INLINED, TOO_MUCH_INLINED};

/// A step that filters or orders rows and does not change their columns.
pub(super) enum Step {
    Filter { predicate: Expr, written: Filter },
    Sort(Vec<SortExpr>, Option<usize>),
    Limit { skip: Option<Expr>, fetch: Option<Expr> },
}

impl Step {
    /// Its expressions over the leaf.
    pub(super) fn expressions(&self) -> Vec<&Expr> {
        match self {
            Self::Filter { predicate, .. } => vec![predicate],
            Self::Sort(keys, _) => keys.iter().map(|key| &key.expr).collect(),
            Self::Limit { .. } => Vec::new(),
        }
    }

    /// Whether it keeps only the first rows.
    pub(super) fn limits(&self) -> bool {
        matches!(self, Self::Limit { .. } | Self::Sort(_, Some(_)))
    }
}

/// A plan as expressions over the first node that is not row-wise: a scan, join, unnest or aggregate.
pub(super) struct Inlined {
    pub(super) leaf: LogicalPlan,
    pub(super) steps: Vec<Step>,
    /// The number of expression nodes in the steps so far, before inlining.
    written: usize,
    /// The plan's columns.
    pub(super) columns: Vec<Expr>,
    /// The outermost columns named `id`, even if a later projection drops them. A join has several.
    pub(super) ids: Vec<Expr>,
}

impl Inlined {
    pub(super) fn of(plan: LogicalPlan) -> Result<Self> {
        let fields = plan.schema().fields().clone();
        let mut inlined = match &plan {
            _ if is_correlated(&plan) => Self::leaf(plan),
            LogicalPlan::SubqueryAlias(alias) => Self::of(alias.input.as_ref().clone())?,
            LogicalPlan::Projection(projection) => {
                let mut below = Self::of(projection.input.as_ref().clone())?;
                let columns = projection
                    .expr
                    .iter()
                    .map(|expr| below.inline(expr, projection.input.schema()));
                let columns = columns.collect::<Result<_>>()?;
                Self { columns, ..below }
            }
            LogicalPlan::Filter(filter) => Self::with_step(&filter.input, |below, schema| {
                let predicate = below.inline(&filter.predicate, schema)?;
                Ok(Step::Filter { predicate, written: filter.clone() })
            })?,
            LogicalPlan::Sort(sort) => Self::with_step(&sort.input, |below, schema| {
                let keys =
                    sort.expr.iter().map(|key| Ok(key.with_expr(below.inline(&key.expr, schema)?)));
                Ok(Step::Sort(keys.collect::<Result<_>>()?, sort.fetch))
            })?,
            LogicalPlan::Limit(limit) => Self::with_step(&limit.input, |_, _| {
                Ok(Step::Limit {
                    skip: limit.skip.as_deref().cloned(),
                    fetch: limit.fetch.as_deref().cloned(),
                })
            })?,
            _ => Self::leaf(plan),
        };
        let ids = fields.iter().zip(&inlined.columns).filter(|(field, _)| field.name() == "id");
        let ids: Vec<_> = ids.map(|(_, id)| id.clone()).collect();
        if !ids.is_empty() {
            inlined.ids = ids;
        }
        Ok(inlined)
    }

    /// These columns of a plan's rows.
    pub(super) fn over(leaf: LogicalPlan, columns: Vec<Expr>, ids: Vec<Expr>) -> Self {
        Self { leaf, steps: Vec::new(), written: 0, columns, ids }
    }

    /// Rewrites the columns and the steps.
    pub(super) fn map(mut self, rewrite: impl Fn(Expr) -> Result<Expr>) -> Result<Self> {
        for expr in self.expressions() {
            *expr = rewrite(std::mem::take(expr))?;
        }
        Ok(self)
    }

    /// Aligns the crops of the columns and the steps together, so that a filter on a cropped column
    /// measures the crop that the column has.
    pub(super) fn align_crops(mut self, state: &SessionState) -> Result<Self> {
        let aligned = crops::align(self.expressions().map(std::mem::take).collect(), state)?;
        self.expressions().zip(aligned).for_each(|(expr, aligned)| *expr = aligned);
        Ok(self)
    }

    fn expressions(&mut self) -> impl Iterator<Item = &mut Expr> {
        let in_steps = self.steps.iter_mut().flat_map(|step| match step {
            Step::Filter { predicate, .. } => vec![predicate],
            Step::Sort(keys, _) => keys.iter_mut().map(|key| &mut key.expr).collect(),
            Step::Limit { .. } => Vec::new(),
        });
        self.columns.iter_mut().chain(in_steps)
    }

    /// The schema that every expression is over.
    pub(super) fn schema(&self) -> &DFSchema {
        self.leaf.schema()
    }

    /// The plan that applies the steps and then projects these expressions.
    pub(super) fn project(self, columns: Vec<Expr>) -> Result<LogicalPlan> {
        let rows =
            self.steps.into_iter().try_fold(LogicalPlanBuilder::new(self.leaf), |rows, step| {
                match step {
                    Step::Filter { predicate, .. } => rows.filter(predicate),
                    Step::Sort(keys, fetch) => rows.sort_with_limit(keys, fetch),
                    Step::Limit { skip, fetch } => rows.limit_by_expr(skip, fetch),
                }
            })?;
        Ok(LogicalPlan::Projection(Projection::try_new(columns, rows.build()?.into())?))
    }

    fn leaf(leaf: LogicalPlan) -> Self {
        // A query without FROM has one row, so a constant serves as its id.
        let id = matches!(leaf, LogicalPlan::EmptyRelation(_)).then(|| lit(""));
        let columns = leaf.schema().columns().into_iter().map(Expr::Column).collect();
        Self::over(leaf, columns, Vec::from_iter(id))
    }

    fn with_step(
        input: &LogicalPlan,
        step: impl FnOnce(&mut Self, &DFSchema) -> Result<Step>,
    ) -> Result<Self> {
        let mut below = Self::of(input.clone())?;
        let step = step(&mut below, input.schema())?;
        below.steps.push(step);
        Ok(below)
    }

    /// Rewrites an expression over `schema`, the schema of `self.columns`, as one over the leaf.
    fn inline(&mut self, expr: &Expr, schema: &DFSchema) -> Result<Expr> {
        self.written += nodes(expr);
        let inlined = expr.clone().transform_up(|part| match part {
            Expr::Column(column) => {
                Ok(Transformed::yes(self.columns[schema.index_of_column(&column)?].clone()))
            }
            Expr::Alias(alias) => Ok(Transformed::yes(*alias.expr)),
            other => Ok(Transformed::no(other)),
        })?;
        if nodes(&inlined.data) > MAX_INLINED + self.written {
            return refuse(TOO_MUCH_INLINED);
        }
        Ok(inlined.data)
    }
}

fn nodes(expr: &Expr) -> usize {
    let mut count = 0;
    // The closure cannot fail.
    let _ = expr.apply(|_| {
        count += 1;
        Ok(TreeNodeRecursion::Continue)
    });
    count
}

/// Whether a subquery of this node refers to the node's input columns, which inlining would remove.
fn is_correlated(plan: &LogicalPlan) -> bool {
    let mut correlated = false;
    let _ = plan.apply_subqueries(|subquery| {
        correlated |= matches!(subquery, LogicalPlan::Subquery(subquery) if !subquery.outer_ref_columns.is_empty());
        Ok(TreeNodeRecursion::Continue)
    });
    correlated
}
