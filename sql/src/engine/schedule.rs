//! Runs a plan's partitions one after another, where DataFusion would let them race.
//!
//! A union has a partition for each of its inputs. The rule comes last and changes no operator. It
//! only settles on one of the ways in which the race could go, so a query that has one order
//! without the rule has the same order with it.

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

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub(super) struct PartitionsInTurn;

impl PhysicalOptimizerRule for PartitionsInTurn {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let scheduled = plan.transform_up(|node| {
            if let Some(interleave) = node.downcast_ref::<InterleaveExec>() {
                let union = UnionExec::try_new(interleave.inputs().clone())?;
                return Ok(Transformed::yes(InTurn::over(union, Reading::Whole)));
            }
            let reading = match node.downcast_ref::<RepartitionExec>() {
                Some(repartition) if repartition.preserve_order() => Reading::Merged,
                Some(_) => Reading::Whole,
                None if node.is::<CoalescePartitionsExec>() => Reading::Whole,
                None if node.is::<SortPreservingMergeExec>() => Reading::Merged,
                None => return Ok(Transformed::no(node)),
            };
            node.map_children(|input| Ok(Transformed::yes(InTurn::over(input, reading))))
        })?;
        Ok(InTurn::over(scheduled.data, Reading::Whole))
    }

    fn name(&self) -> &str {
        "PartitionsInTurn"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

#[derive(Clone, Copy, Debug)]
enum Reading {
    /// The partitions become one, each read to its end before the next.
    Whole,
    /// The partitions stay apart for a merge, and each starts when the one before has given a
    /// batch. By then its sort has read all its input, and is done with what partitions share: an
    /// outer join's unmatched rows, and the bound of a `LIMIT`.
    Merged,
}

#[derive(Debug)]
struct InTurn {
    input: Plan,
    reading: Reading,
    properties: Arc<PlanProperties>,
    /// How many partitions of a merge have given a batch or ended.
    started: watch::Sender<usize>,
}

impl InTurn {
    fn over(input: Plan, reading: Reading) -> Plan {
        let properties = match reading {
            _ if input.output_partitioning().partition_count() <= 1 => return input,
            Reading::Whole => {
                Arc::clone(CoalescePartitionsExec::new(Arc::clone(&input)).properties())
            }
            Reading::Merged => Arc::clone(input.properties()),
        };
        Arc::new(Self { input, reading, properties, started: watch::Sender::new(0) })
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
        Ok(Self::over(children.swap_remove(0), self.reading))
    }

    fn execute(
        &self,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (input, started) = (Arc::clone(&self.input), self.started.clone());
        let batches = match self.reading {
            Reading::Whole => stream::iter(0..input.output_partitioning().partition_count())
                .map(move |partition| input.execute(partition, Arc::clone(&task)))
                .try_flatten()
                .boxed(),
            Reading::Merged => stream::once(async move {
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
