//! A base that is planned, and runs once the stages before it have.

use arrow::array::RecordBatch;
use datafusion::common::JoinType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::DataFrame;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use wavefeed_store::block_on;

use super::is_lookup;
use crate::error::Result;
use crate::execute::collect;
use crate::search::find_in_plan;
use crate::stack::with_large_stack;

#[derive(Debug)]
pub(crate) struct BaseQuery(DataFrame);

impl BaseQuery {
    pub(in crate::split) fn new(state: &SessionState, plan: LogicalPlan) -> Self {
        Self(DataFrame::new(state.clone(), plan))
    }

    pub(crate) fn collect(&self) -> Result<RecordBatch> {
        with_large_stack(0, || collect(self.0.clone()))
    }

    pub(crate) fn for_each(&self, mut visit: impl FnMut(RecordBatch) -> Result<()>) -> Result<()> {
        with_large_stack(0, || {
            let mut batches = block_on(self.0.clone().execute_stream().boxed())?;
            while let Some(batch) = block_on(batches.next()) {
                visit(batch?)?;
            }
            Ok(())
        })
    }

    pub(crate) fn plan(&self) -> &LogicalPlan {
        self.0.logical_plan()
    }

    pub(crate) fn optimised(&self) -> Result<(SessionState, LogicalPlan)> {
        let (state, plan) = self.0.clone().into_parts();
        let plan = state.optimize(&plan)?;
        Ok((state, plan))
    }

    /// Its rows. Nothing runs until the first are asked for. The caller needs a large stack.
    pub(crate) fn into_batches(self) -> impl Iterator<Item = Result<RecordBatch>> {
        let mut batches = stream::once(self.0.execute_stream().boxed()).try_flatten();
        std::iter::from_fn(move || block_on(batches.next()).map(|batch| Ok(batch?)))
    }

    /// Whether one of its rows can depend on a stage's results for other rows, as under a window or
    /// a limit. If not, leaving some results out only leaves their rows out.
    pub(crate) fn needs_whole_stages(&self) -> bool {
        let looks_up =
            |plan: &LogicalPlan| find_in_plan(plan, |it| is_lookup(it).then_some(())).is_some();
        let mixes_rows = |node: &LogicalPlan| {
            use LogicalPlan::{Filter, Join, Projection, Sort, SubqueryAlias, Union, Unnest};
            let mut in_subquery = false;
            node.apply_subqueries(|subquery| {
                in_subquery |= looks_up(subquery);
                Ok(TreeNodeRecursion::Continue)
            })?;
            Ok(in_subquery
                || match node {
                    Filter(_) | Projection(_) | SubqueryAlias(_) | Union(_) | Unnest(_) => false,
                    Sort(sort) if sort.fetch.is_none() => false,
                    Join(join) => match (looks_up(&join.left), looks_up(&join.right)) {
                        (true, false) => {
                            !matches!(join.join_type, JoinType::Inner | JoinType::Left)
                        }
                        (false, true) => {
                            !matches!(join.join_type, JoinType::Inner | JoinType::Right)
                        }
                        _ => looks_up(node),
                    },
                    _ => looks_up(node),
                })
        };
        with_large_stack(0, || Ok(self.0.logical_plan().exists(mixes_rows)?)).unwrap_or(true)
    }
}
