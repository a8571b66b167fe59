//! Inlines the stacked projections at the top of a plan, lifting them over filters, sorts and limits.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Projection, SortExpr, lit};

use crate::error::{Result, refuse};
use crate::growth::{MAX_INLINED, TOO_MUCH_INLINED};

/// A step that filters or orders rows and does not change their columns.
enum Stage {
    Filter(Expr),
    Sort(Vec<SortExpr>, Option<usize>),
    Limit { skip: Option<Expr>, fetch: Option<Expr> },
}

/// A plan as expressions over the first node that is not row-wise: a scan, join, unnest or aggregate.
pub(super) struct Inlined {
    leaf: LogicalPlan,
    stages: Vec<Stage>,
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
            LogicalPlan::Filter(filter) => Self::staged(&filter.input, |below, schema| {
                Ok(Stage::Filter(below.inline(&filter.predicate, schema)?))
            })?,
            LogicalPlan::Sort(sort) => Self::staged(&sort.input, |below, schema| {
                let keys =
                    sort.expr.iter().map(|key| Ok(key.with_expr(below.inline(&key.expr, schema)?)));
                Ok(Stage::Sort(keys.collect::<Result<_>>()?, sort.fetch))
            })?,
            LogicalPlan::Limit(limit) => Self::staged(&limit.input, |_, _| {
                Ok(Stage::Limit {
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

    /// Rewrites the columns and the stages.
    pub(super) fn map(self, rewrite: impl Fn(Expr) -> Result<Expr>) -> Result<Self> {
        let stage = |stage| match stage {
            Stage::Filter(predicate) => rewrite(predicate).map(Stage::Filter),
            Stage::Sort(keys, fetch) => {
                let keys = keys.iter().map(|key| Ok(key.with_expr(rewrite(key.expr.clone())?)));
                Ok(Stage::Sort(keys.collect::<Result<_>>()?, fetch))
            }
            limit => Ok(limit),
        };
        let stages = self.stages.into_iter().map(stage).collect::<Result<_>>()?;
        Ok(Self {
            stages,
            columns: self.columns.into_iter().map(&rewrite).collect::<Result<_>>()?,
            ..self
        })
    }

    /// The schema that every expression is over.
    pub(super) fn schema(&self) -> &DFSchema {
        self.leaf.schema()
    }

    /// The plan that applies the stages and then projects these expressions.
    pub(super) fn project(self, columns: Vec<Expr>) -> Result<LogicalPlan> {
        let rows = self.stages.into_iter().try_fold(
            LogicalPlanBuilder::new(self.leaf),
            |rows, stage| match stage {
                Stage::Filter(predicate) => rows.filter(predicate),
                Stage::Sort(keys, fetch) => rows.sort_with_limit(keys, fetch),
                Stage::Limit { skip, fetch } => rows.limit_by_expr(skip, fetch),
            },
        )?;
        Ok(LogicalPlan::Projection(Projection::try_new(columns, rows.build()?.into())?))
    }

    fn leaf(leaf: LogicalPlan) -> Self {
        // A query without FROM has one row, so a constant serves as its id.
        let id = matches!(leaf, LogicalPlan::EmptyRelation(_)).then(|| lit(""));
        Self {
            columns: leaf.schema().columns().into_iter().map(Expr::Column).collect(),
            leaf,
            stages: Vec::new(),
            written: 0,
            ids: Vec::from_iter(id),
        }
    }

    fn staged(
        input: &LogicalPlan,
        stage: impl FnOnce(&mut Self, &DFSchema) -> Result<Stage>,
    ) -> Result<Self> {
        let mut below = Self::of(input.clone())?;
        let stage = stage(&mut below, input.schema())?;
        below.stages.push(stage);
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
