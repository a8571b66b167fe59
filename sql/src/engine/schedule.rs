//! Runs a plan's partitions one after another, where DataFusion would run them concurrently.
//!
//! A union has a partition for each of its inputs. This rule runs after DataFusion's and changes no
//! operator. It only fixes one of the possible interleavings, so a query whose order is
//! deterministic without the rule has the same order with it.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::union::{InterleaveExec, UnionExec};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::watch;

use super::Plan;

#[derive(Debug)]
pub(super) struct PartitionsInTurn;

impl PhysicalOptimizerRule for PartitionsInTurn {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let scheduled = plan.transform_up(|node| {
            if let Some(interleave) = node.downcast_ref::<InterleaveExec>() {
                let union = UnionExec::try_new(interleave.inputs().clone())?;
                return Ok(Transformed::yes(InTurn::over(union, ReadMode::Concatenated)));
            }
            let mode = match node.downcast_ref::<RepartitionExec>() {
                Some(repartition) if repartition.preserve_order() => ReadMode::Merged,
                Some(_) => ReadMode::Concatenated,
                None if node.is::<CoalescePartitionsExec>() => ReadMode::Concatenated,
                None if node.is::<SortPreservingMergeExec>() => ReadMode::Merged,
                None => return Ok(Transformed::no(node)),
            };
            node.map_children(|input| Ok(Transformed::yes(InTurn::over(input, mode))))
        })?;
        Ok(InTurn::over(scheduled.data, ReadMode::Concatenated))
    }

    fn name(&self) -> &str {
        "PartitionsInTurn"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

#[derive(Clone, Copy, Debug)]
enum ReadMode {
    /// The partitions are concatenated: each is read to its end before the next starts.
    Concatenated,
    /// The partitions stay separate for a merge, and each starts once the previous one has returned
    /// a batch. By then the previous sort has read all its input, and no longer uses the state that
    /// partitions share: an outer join's unmatched rows, and the bound of a `LIMIT`.
    Merged,
}

#[derive(Debug)]
struct InTurn {
    input: Plan,
    mode: ReadMode,
    properties: Arc<PlanProperties>,
    /// How many partitions of a merge have returned a batch or ended.
    started: watch::Sender<usize>,
}

impl InTurn {
    fn over(input: Plan, mode: ReadMode) -> Plan {
        let properties = match mode {
            _ if input.output_partitioning().partition_count() <= 1 => return input,
            ReadMode::Concatenated => {
                Arc::clone(CoalescePartitionsExec::new(Arc::clone(&input)).properties())
            }
            ReadMode::Merged => Arc::clone(input.properties()),
        };
        Arc::new(Self { input, mode, properties, started: watch::Sender::new(0) })
    }
}

impl ExecutionPlan for InTurn {
    fn name(&self) -> &str {
        "InTurn"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Self::over(children.swap_remove(0), self.mode))
    }

    fn execute(
        &self,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (input, started) = (Arc::clone(&self.input), self.started.clone());
        let batches = match self.mode {
            ReadMode::Concatenated => {
                stream::iter(0..input.output_partitioning().partition_count())
                    .map(move |partition| input.execute(partition, Arc::clone(&task)))
                    .try_flatten()
                    .boxed()
            }
            ReadMode::Merged => stream::once(async move {
                // The wait cannot fail while this future holds a sender.
                let _ = started.subscribe().wait_for(|&count| count >= partition).await;
                let mut batches = input.execute(partition, task)?;
                let first = batches.next().await;
                started.send_replace(partition + 1);
                let rest = batches.take(if first.is_some() { usize::MAX } else { 0 });
                Ok::<_, DataFusionError>(stream::iter(first).chain(rest))
            })
            .try_flatten()
            .boxed(),
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

impl DisplayAs for InTurn {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
