//! A plan whose expressions that read payloads have been lifted out of it.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Projection};

use super::calls::{self, Call};
use crate::error::Result;
use crate::search::{find, reads_payloads, user_call};
use crate::split::inputs::replace_inputs;

/// One term of a filter.
#[derive(Clone, Debug)]
pub(super) struct Condition {
    pub(super) predicate: Expr,
    /// What the user wrote.
    pub(super) text: String,
}

/// What it takes to evaluate a condition, in the order in which conditions are applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cost {
    Plain,
    BuiltIn,
    UserFunction,
    /// It refers to an enclosing query's row. A stage must run without that row, so comes first.
    Correlated,
}

impl Condition {
    pub(super) fn cost(&self) -> Cost {
        match &self.predicate {
            predicate if predicate.contains_outer() => Cost::Correlated,
            predicate if find(predicate, user_call).is_some() => Cost::UserFunction,
            predicate if reads_payloads(predicate) => Cost::BuiltIn,
            _ => Cost::Plain,
        }
    }
}

/// The rows of a plan, as expressions over a plan that reads no payloads.
#[derive(Clone, Debug)]
pub(super) struct Lifted {
    pub(super) rows: LogicalPlan,
    /// The original plan's columns.
    pub(super) columns: Vec<Expr>,
    /// The conditions that `rows` have yet to pass.
    pub(super) pending: Vec<Condition>,
    /// What names a row in a reject, if it is not a column `id` of `rows`.
    pub(super) id: Option<Expr>,
    /// The calls that a stage computes for all of `rows`, each with its lookup.
    pub(super) staged: Vec<(Call, Expr)>,
    /// Whether a join or an `unnest` may have repeated the arguments of a lifted call.
    pub(super) is_repeated: bool,
}

impl Lifted {
    pub(super) fn plain(rows: LogicalPlan) -> Self {
        Self {
            columns: rows.schema().columns().into_iter().map(Expr::Column).collect(),
            rows,
            pending: Vec::new(),
            id: None,
            staged: Vec::new(),
            is_repeated: false,
        }
    }

    /// Adds a node that leaves the columns of `rows` as they are.
    pub(super) fn then(
        &mut self,
        add: impl FnOnce(LogicalPlanBuilder) -> datafusion::error::Result<LogicalPlanBuilder>,
    ) -> Result<()> {
        self.rows = add(LogicalPlanBuilder::new(std::mem::take(&mut self.rows)))?.build()?;
        Ok(())
    }

    /// Rewrites an expression over the original plan, which has this schema, as one over `rows`.
    pub(super) fn inline(&self, expr: Expr, schema: &DFSchema) -> Result<Expr> {
        let inlined = expr.transform_up(|part| match &part {
            Expr::Column(column) => {
                Ok(Transformed::yes(self.columns[schema.index_of_column(column)?].clone()))
            }
            _ => Ok(Transformed::no(part)),
        })?;
        Ok(inlined.data)
    }

    /// Replaces the calls that have been staged with their lookups.
    pub(super) fn looked_up(&self, expr: Expr) -> Result<Expr> {
        Ok(calls::replace(expr, &self.staged)?)
    }

    /// Does that in the columns and the pending conditions.
    pub(super) fn look_up_all(&mut self) -> Result<()> {
        let predicates = self.pending.iter_mut().map(|condition| &mut condition.predicate);
        for expr in self.columns.iter_mut().chain(predicates) {
            *expr = calls::replace(std::mem::take(expr), &self.staged)?;
        }
        Ok(())
    }

    /// Projects `rows` so that each column that reads no payloads has its name in `schema`. The
    /// other columns and the pending conditions get their arguments through `hide`, which returns
    /// the name of a hidden column.
    pub(super) fn named(
        mut self,
        schema: &DFSchema,
        mut hide: impl FnMut() -> String,
    ) -> Result<Self> {
        self.look_up_all()?;
        let (mut selected, mut hidden) = (Vec::new(), Vec::<(Expr, String)>::new());
        let mut rename = |expr: Expr| {
            replace_inputs(expr, &|part| !reads_payloads(part) && !part.contains_outer(), |input| {
                let known = hidden.iter().position(|(known, _)| *known == input);
                let index = known.unwrap_or_else(|| {
                    hidden.push((input, hide()));
                    hidden.len() - 1
                });
                Expr::Column(Column::new_unqualified(&hidden[index].1))
            })
        };
        for (column, (table, field)) in self.columns.iter_mut().zip(schema.iter()) {
            let definition = std::mem::replace(column, Expr::Column((table, field).into()));
            match reads_payloads(&definition) {
                true => *column = rename(definition)?,
                false if definition == *column => selected.push(definition),
                false => selected.push(definition.alias_qualified(table.cloned(), field.name())),
            }
        }
        for condition in &mut self.pending {
            condition.predicate = rename(std::mem::take(&mut condition.predicate))?;
        }
        selected.extend(hidden.into_iter().map(|(expr, name)| expr.alias(name)));
        let rows = LogicalPlan::Projection(Projection::try_new(selected, self.rows.into())?);
        Ok(Self { rows, id: None, staged: Vec::new(), ..self })
    }

    /// The columns that read payloads, by their names in `schema`.
    pub(super) fn unstaged(&self, schema: &DFSchema) -> Result<Vec<(Column, Expr)>> {
        let columns = self.columns.iter().map(|column| self.looked_up(column.clone()));
        let named = schema.columns().into_iter().zip(columns.collect::<Result<Vec<_>>>()?);
        Ok(named.filter(|(name, expr)| expr.try_as_col() != Some(name)).collect())
    }
}
