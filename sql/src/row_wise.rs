//! Recognises a base that takes each row of one table by itself, and so can do without DataFusion.

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::datasource::source_as_provider;
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, LogicalPlan, cast};
use wavefeed_feed::RowWiseBase;
use wavefeed_spool::Spool;
use wavefeed_udfs::{Context, Program};

use crate::provider::Provider;
use crate::split::BaseQuery;

/// `SELECT columns FROM table WHERE condition`.
pub(crate) struct RowWise {
    state: SessionState,
    columns: Vec<Expr>,
    table: Provider,
    condition: Option<Expr>,
}

impl RowWise {
    /// Returns `None` for any other base. The caller needs a large stack.
    pub(crate) fn of(base: &BaseQuery) -> Option<Self> {
        let (state, plan) = base.optimised().ok()?;
        let LogicalPlan::Projection(top) = &plan else { return None };
        let is_column = |expr: &Expr| matches!(expr, Expr::Column(_));
        let (mut node, mut condition) = (&*top.input, None);
        let scan = loop {
            node = match node {
                LogicalPlan::SubqueryAlias(alias) => &alias.input,
                LogicalPlan::Projection(narrow) if narrow.expr.iter().all(is_column) => {
                    &narrow.input
                }
                LogicalPlan::Filter(filter) if condition.is_none() => {
                    condition = Some(unnormalize_col(filter.predicate.clone()));
                    &filter.input
                }
                LogicalPlan::TableScan(scan) if scan.filters.is_empty() && scan.fetch.is_none() => {
                    break scan;
                }
                _ => return None,
            }
        };
        let table = source_as_provider(&scan.source).ok()?.downcast_ref::<Provider>()?.clone();
        let plain = |expr: &Expr| unnormalize_col(expr.clone().unalias_nested().data);
        Some(Self { state, columns: top.expr.iter().map(plain).collect(), table, condition })
    }

    /// The base's rows with this schema, if they are just some columns of a spool.
    pub(crate) fn into_spool(self, schema: SchemaRef) -> Option<Spool> {
        let (Provider::Spooled(rows), None) = (self.table, self.condition) else { return None };
        let position = |expr: &Expr| rows.schema().index_of(&expr.try_as_col()?.name).ok();
        let positions: Option<Vec<_>> = self.columns.iter().map(position).collect();
        rows.project(&positions?).ok()?.renamed(schema)
    }

    /// The base of a feed from a version. Its rows have the column at each of these positions, in
    /// the type that is given with it, if any.
    pub(crate) fn into_feed_base(
        self,
        columns: impl Iterator<Item = (usize, Option<DataType>)>,
        context: &Arc<Context>,
    ) -> Option<RowWiseBase> {
        let Provider::Stored(snapshot, schema) = self.table else { return None };
        let compile = |exprs: Vec<Expr>| {
            let outputs = exprs.into_iter().map(|expr| (String::new(), expr)).collect();
            Program::compile(Arc::clone(&schema), outputs, &self.state, Arc::clone(context)).ok()
        };
        let own = compile(self.columns.clone())?;
        let typed = |(position, wanted): (usize, Option<DataType>)| {
            let expr = self.columns[position].clone();
            match wanted.filter(|wanted| *wanted != own.outputs()[position].data_type) {
                Some(wanted) => cast(expr, wanted),
                None => expr,
            }
        };
        let condition = match self.condition {
            Some(condition) => Some(compile(vec![condition])?),
            None => None,
        };
        Some(RowWiseBase { columns: compile(columns.map(typed).collect())?, snapshot, condition })
    }
}
