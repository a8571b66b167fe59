//! Lets sorts, groupings and windows keep their rows in a temporary file.
//!
//! DataFusion can spill by itself, but then its groups come in another order, its sums are added up
//! differently, and its ties move. When it spills depends on the capacity of buffers, and its files
//! outlive a killed process. So it gets no memory limit. The operators here give DataFusion's own a
//! share of the rows at a time, in such a way that the result is the one they give in memory.

mod aggregate;
mod sort;
mod window;

use std::fmt;
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coop::make_cooperative;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::windows::WindowAggExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use wavefeed_files::locked;

use super::Plan;
use super::batches::Batches;

/// A batch is written as this many excerpts, of which one is in memory at a time.
const EXCERPTS: usize = 64;

#[derive(Debug)]
pub(super) struct SpillToFiles;

impl PhysicalOptimizerRule for SpillToFiles {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        // A plan that reads payloads has batches that are too small to divide.
        if config.execution.batch_size < EXCERPTS {
            return Ok(plan);
        }
        Ok(plan.transform_up(|node| Ok(Transformed::yes(Spilling::over(node))))?.data)
    }

    fn name(&self) -> &str {
        "SpillToFiles"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// An operator of DataFusion with one input, which would hold all of its rows or groups.
trait Spill: ExecutionPlan {
    fn can_spill(&self) -> bool;

    /// The batches that the operator makes of this input.
    fn run(&self, input: SendableRecordBatchStream, task: Arc<TaskContext>) -> Result<Batches>;
}

/// Stands in for an operator, and looks like it in `EXPLAIN`.
#[derive(Debug)]
struct Spilling {
    operator: Arc<dyn Spill>,
    metrics: ExecutionPlanMetricsSet,
}

impl Spilling {
    fn over(node: Plan) -> Plan {
        fn as_spill<T: Spill + Clone>(node: &Plan) -> Option<Arc<dyn Spill>> {
            let operator = node.downcast_ref::<T>().filter(|operator| operator.can_spill())?;
            Some(Arc::new(operator.clone()))
        }
        let operator = as_spill::<SortExec>(&node)
            .or_else(|| as_spill::<AggregateExec>(&node))
            .or_else(|| as_spill::<WindowAggExec>(&node));
        match operator {
            Some(operator) => Arc::new(Self { operator, metrics: ExecutionPlanMetricsSet::new() }),
            None => node,
        }
    }
}

impl ExecutionPlan for Spilling {
    fn name(&self) -> &str {
        self.operator.name()
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.operator.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.operator.children()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> Result<Plan> {
        Arc::clone(&self.operator).with_new_children(children).map(Self::over)
    }

    fn execute(
        &self,
        partition: usize,
        task: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let input = self.children()[0].execute(partition, Arc::clone(&task))?;
        let rows = MetricBuilder::new(&self.metrics).output_rows(partition);
        let output = self.operator.run(input, task)?;
        let output = output.inspect_ok(move |batch| rows.add(batch.num_rows()));
        // Reading a file never yields, and a query can be cancelled only where it does.
        Ok(make_cooperative(with_schema(self.schema(), output)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }
}

impl DisplayAs for Spilling {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.operator.fmt_as(format, f)
    }
}

fn with_schema(
    schema: SchemaRef,
    batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
) -> SendableRecordBatchStream {
    Box::pin(RecordBatchStreamAdapter::new(schema, batches))
}

/// The batches of a stream that takes some work to set up.
fn deferred(batches: impl Future<Output = Result<Batches>> + Send + 'static) -> Batches {
    stream::once(batches).try_flatten().boxed()
}

/// A plan that gives these batches as they are, and runs once.
fn source(schema: SchemaRef, batches: Batches) -> Result<Plan> {
    let only = Once { schema: Arc::clone(&schema), batches: Mutex::new(Some(batches)) };
    Ok(Arc::new(StreamingTableExec::try_new(schema, vec![Arc::new(only)], None, [], false, None)?))
}

struct Once {
    schema: SchemaRef,
    batches: Mutex<Option<Batches>>,
}

impl PartitionStream for Once {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        with_schema(Arc::clone(&self.schema), stream::iter(locked(&self.batches).take()).flatten())
    }
}

impl fmt::Debug for Once {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Once").field(&self.schema).finish()
    }
}
