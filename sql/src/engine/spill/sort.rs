//! A sort that holds a small share of its rows in memory.
//!
//! DataFusion sorts each batch, and merges them all at once. Its ties depend on both steps, so this
//! sort takes the same steps, and only reads each sorted batch back an excerpt at a time.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::lexsort_to_indices;
use arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::streaming_merge::StreamingMergeBuilder;
use datafusion::physical_plan::spill::get_record_batch_memory_size;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::{StreamExt, TryStreamExt, stream};
use wavefeed_spool::{Excerpt, ExcerptFile, bytes_in, part_bytes};

use super::{Batches, EXCERPTS, Spill, deferred, source, with_schema};

impl Spill for SortExec {
    fn can_spill(&self) -> bool {
        let is_sorted = self.input().equivalence_properties().ordering_satisfy(self.expr().clone());
        self.fetch().is_none()
            && matches!(is_sorted, Ok(false))
            && ExcerptFile::supports(&self.schema())
    }

    fn run(&self, input: SendableRecordBatchStream, task: Arc<TaskContext>) -> Result<Batches> {
        Ok(deferred(sorted(input.schema(), input.boxed(), self.expr().clone(), task)))
    }
}

pub(super) async fn sorted(
    schema: SchemaRef,
    input: Batches,
    order: LexOrdering,
    task: Arc<TaskContext>,
) -> Result<Batches> {
    let mut input = input.try_filter(|batch| std::future::ready(batch.num_rows() > 0));
    let merged_from = task.session_config().options().execution.sort_in_place_threshold_bytes;
    // A slice keeps all of its buffers allocated, but shares them with the slices around it.
    let (mut held, mut own_bytes, mut allocated_bytes) = (Vec::new(), 0, 0);
    // DataFusion merges nothing if it has one batch or few bytes.
    while own_bytes < 2 * part_bytes() || held.len() < 2 || allocated_bytes < merged_from {
        let Some(batch) = input.try_next().await? else {
            let rows = source(schema, stream::iter(held).map(Ok).boxed())?;
            return Ok(SortExec::new(order, rows).execute(0, task)?.boxed());
        };
        own_bytes += batch.columns().iter().map(bytes_in).sum::<Result<usize, _>>()?;
        allocated_bytes += get_record_batch_memory_size(&batch);
        held.push(batch);
    }

    let (mut file, mut batches) = (ExcerptFile::new(Arc::clone(&schema))?, Vec::new());
    let mut input = stream::iter(held).map(Ok).chain(input);
    while let Some(batch) = input.try_next().await? {
        batches.push(write_sorted(&mut file, &batch, &order)?);
    }
    let file = Arc::new(file);
    let read = |excerpts: Vec<Excerpt>| {
        let file = Arc::clone(&file);
        let rows = stream::iter(excerpts).map(move |excerpt| Ok(file.read(&excerpt)?));
        with_schema(Arc::clone(&schema), rows)
    };
    let merge = StreamingMergeBuilder::new()
        .with_streams(batches.into_iter().map(read).collect())
        .with_schema(schema)
        .with_expressions(&order)
        .with_metrics(BaselineMetrics::new(&ExecutionPlanMetricsSet::new(), 0))
        .with_batch_size(task.session_config().batch_size())
        .with_reservation(MemoryConsumer::new("merge").register(task.memory_pool()));
    Ok(merge.build()?.boxed())
}

fn write_sorted(
    file: &mut ExcerptFile,
    batch: &RecordBatch,
    order: &LexOrdering,
) -> Result<Vec<Excerpt>> {
    let keys = order.iter().map(|key| key.evaluate_to_sort_column(batch));
    let indices = lexsort_to_indices(&keys.collect::<Result<Vec<_>>>()?, None)?;
    let excerpts = indices.values().chunks(indices.len().div_ceil(EXCERPTS));
    Ok(file.append(batch, &Vec::from_iter(excerpts))?)
}
