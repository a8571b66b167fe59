//! Runs a logical plan as one DataFusion query.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::prelude::DataFrame;
use futures::FutureExt;
use wavefeed_store::block_on;
use wavefeed_udfs::CallSite;

use crate::catalog::Catalog;
use crate::error::Result;
use crate::stack::with_large_stack;
use crate::{search, split};

/// The batch size of a plan that reads payloads and is not row-wise. It is fixed, because it
/// decides the order of a join's rows and of a sort's ties, and how a sum is rounded.
const PAYLOAD_BATCH_ROWS: usize = 16;

/// The length assumed of a row, where a function limits its batches in seconds.
const TYPICAL_ROW_SECONDS: f64 = 5.0;

/// The seed of a query that is neither a recipe nor a feed.
pub(crate) fn seed_of(catalog: &Catalog) -> u64 {
    catalog.dataset.as_ref().map_or(0, |snapshot| snapshot.record().origin.seed)
}

/// Prepares a plan to run as one query, without a query split.
pub(crate) fn frame_of(catalog: &Catalog, plan: LogicalPlan, seed: u64) -> Result<DataFrame> {
    let mut state = catalog.engine.state();
    let plan = split::whole(plan, &state, seed)?;
    let (plan, model_rows) = merge_user_calls(plan)?;
    if search::find_in_plan(&plan, search::user_call).is_some() {
        // It would call a function again for each field that is taken from its result.
        state.config_mut().options_mut().optimizer.enable_leaf_expression_pushdown = false;
    }
    if search::plan_reads_payloads(&plan) {
        // DataFusion sizes batches in rows, not bytes, and one row may be a whole song.
        state.config_mut().options_mut().execution.batch_size = match is_row_wise(&plan) {
            true => model_rows.max(2 * std::thread::available_parallelism().map_or(1, usize::from)),
            false => PAYLOAD_BATCH_ROWS,
        };
    }
    Ok(DataFrame::new(state, plan))
}

/// Lets DataFusion compute equal calls of a user's function once, unless their arguments are
/// constant, and streams the arguments of those that take chunks. Also returns the rows in the
/// largest batch that such a function takes.
fn merge_user_calls(plan: LogicalPlan) -> Result<(LogicalPlan, usize)> {
    let mut rows = 0;
    if search::find_in_plan(&plan, search::user_call).is_none() {
        return Ok((plan, rows));
    }
    let mut merge = |part: Expr| {
        let site = CallSite::of(&part).filter(|site| site.is_user() && part.any_column_refs());
        let batching = site.and_then(|site| site.user_batching());
        rows = rows.max(batching.map_or(0, |it| it.rows(TYPICAL_ROW_SECONDS)));
        Ok(site.map(|site| site.mergeable()).map_or(Transformed::no(part), Transformed::yes))
    };
    let merged = plan.transform_up_with_subqueries(|node| {
        let (names, schema) = (NamePreserver::new(&node), merge_schema(&node.inputs()));
        node.map_expressions(|expr| {
            let name = names.save(&expr);
            let merged = CallSite::stream_arguments(expr, &schema)?.transform_up(&mut merge)?;
            Ok(Transformed::yes(name.restore(merged.data)))
        })
    })?;
    Ok((merged.data, rows))
}

/// Whether a plan's result is the same for any size of batch.
fn is_row_wise(plan: &LogicalPlan) -> bool {
    use LogicalPlan::{EmptyRelation, Filter, Limit, Projection, SubqueryAlias, TableScan};
    let mut is_row_wise = true;
    // The closure cannot fail.
    let _ = plan.apply_with_subqueries(|node| {
        is_row_wise &= matches!(
            node,
            Projection(_)
                | Filter(_)
                | Limit(_)
                | SubqueryAlias(_)
                | TableScan(_)
                | EmptyRelation(_)
        );
        Ok(TreeNodeRecursion::Continue)
    });
    is_row_wise
}

/// Runs a plan to the end.
pub(crate) fn collect(frame: DataFrame) -> Result<RecordBatch> {
    let announced = Arc::clone(frame.schema().inner());
    let batches = with_large_stack(0, || Ok(block_on(frame.collect().boxed())?))?;
    Ok(concat_batches(&batches.first().map_or(announced, RecordBatch::schema), &batches)?)
}
