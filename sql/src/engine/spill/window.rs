//! A window whose functions need a whole partition, such as `count(*) OVER (PARTITION BY speaker)`.
//!
//! The rows come sorted by partition, and wait in a spool. Memory holds only the columns that the
//! functions read, of the partitions that are not yet evaluated.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, NullArray, RecordBatch, RecordBatchOptions};
use arrow::compute::{concat, concat_batches};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::common::utils::evaluate_partition_ranges;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::windows::WindowAggExec;
use datafusion::physical_plan::{ExecutionPlan, WindowExpr};
use futures::{StreamExt, TryStreamExt};
use wavefeed_spool::{Spool, SpoolWriter, part_rows};

use super::{Batches, Spill, deferred};
use crate::engine::batches::of_spool;

/// DataFusion gives a window's result as one batch. The ties of a later sort depend on that, so it
/// stays one batch up to this many rows. Changing the number would reorder some datasets.
const MAX_ROWS_IN_ONE_BATCH: usize = 3_000_000;

impl Spill for WindowAggExec {
    fn can_spill(&self) -> bool {
        true
    }

    fn run(&self, mut input: SendableRecordBatchStream, task: Arc<TaskContext>) -> Result<Batches> {
        let (mut partitions, schema) = (Partitions::of(self)?, self.schema());
        Ok(deferred(async move {
            let mut rows = SpoolWriter::new(input.schema());
            while let Some(batch) = input.try_next().await? {
                rows.push(&batch)?;
                partitions.push(&batch)?;
            }
            let (rows, results) = (rows.finish()?, partitions.finish()?);
            let size = match rows.rows() {
                ..=MAX_ROWS_IN_ONE_BATCH => MAX_ROWS_IN_ONE_BATCH,
                _ => task.session_config().batch_size(),
            };
            let join = move |(rows, results): (Result<RecordBatch>, Result<RecordBatch>)| {
                let columns = [rows?.columns(), results?.columns()].concat();
                Ok(RecordBatch::try_new(Arc::clone(&schema), columns)?)
            };
            Ok(of_spool(size, &rows).zip(of_spool(size, &results)).map(join).boxed())
        }))
    }
}

/// Evaluates the functions over each partition, once it is complete.
struct Partitions {
    functions: Vec<Arc<dyn WindowExpr>>,
    keys: Vec<PhysicalSortExpr>,
    /// The input's columns, in which those that nothing reads have the type `Null`.
    schema: SchemaRef,
    pending: Vec<RecordBatch>,
    pending_rows: usize,
    results: SpoolWriter,
}

impl Partitions {
    fn of(window: &WindowAggExec) -> Result<Self> {
        let (functions, input) = (window.window_expr().to_vec(), window.input().schema());
        let read = columns_read(&functions);
        let field = |(index, field): (usize, &FieldRef)| match &read {
            Some(read) if !read.contains(&index) => {
                Field::new(field.name(), DataType::Null, true).into()
            }
            _ => Arc::clone(field),
        };
        let fields = Vec::from_iter(input.fields().iter().enumerate().map(field));
        let results = Schema::new(&window.schema().fields()[fields.len()..]);
        Ok(Self {
            keys: window.partition_by_sort_keys()?,
            functions,
            schema: Arc::new(Schema::new(fields)),
            pending: Vec::new(),
            pending_rows: 0,
            results: SpoolWriter::new(Arc::new(results)),
        })
    }

    fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let rows = batch.num_rows();
        let column = |(column, field): (&ArrayRef, &FieldRef)| match field.data_type() {
            DataType::Null => Arc::new(NullArray::new(rows)),
            _ => Arc::clone(column),
        };
        let columns = batch.columns().iter().zip(self.schema.fields()).map(column).collect();
        let count = RecordBatchOptions::new().with_row_count(Some(rows));
        let mut batch =
            RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &count)?;
        // The batch's last partition may go on in the next batch.
        if self.pending_rows + rows >= part_rows()
            && let [_, .., last] = self.ranges(&batch)?.as_slice()
        {
            self.pending.push(batch.slice(0, last.start));
            self.evaluate_pending()?;
            batch = batch.slice(last.start, last.len());
        }
        self.pending_rows += batch.num_rows();
        self.pending.push(batch);
        Ok(())
    }

    /// A column for each function.
    fn finish(mut self) -> Result<Spool> {
        if self.pending_rows > 0 {
            self.evaluate_pending()?;
        }
        Ok(self.results.finish()?)
    }

    fn evaluate_pending(&mut self) -> Result<()> {
        let rows = concat_batches(&self.schema, &std::mem::take(&mut self.pending))?;
        self.pending_rows = 0;
        let mut values = vec![Vec::new(); self.functions.len()];
        for range in self.ranges(&rows)? {
            let partition = rows.slice(range.start, range.len());
            for (values, function) in values.iter_mut().zip(&self.functions) {
                values.push(function.evaluate(&partition)?);
            }
        }
        let column =
            |values: &Vec<ArrayRef>| concat(&Vec::from_iter(values.iter().map(|it| &**it)));
        let columns = values.iter().map(column).collect::<Result<_, _>>()?;
        Ok(self.results.push(&RecordBatch::try_new(Arc::clone(self.results.schema()), columns)?)?)
    }

    fn ranges(&self, rows: &RecordBatch) -> Result<Vec<Range<usize>>> {
        let keys = self.keys.iter().map(|key| key.evaluate_to_sort_column(rows));
        evaluate_partition_ranges(rows.num_rows(), &keys.collect::<Result<Vec<_>>>()?)
    }
}

/// The indices of the columns that these functions read, if those are known.
fn columns_read(functions: &[Arc<dyn WindowExpr>]) -> Option<HashSet<usize>> {
    let mut read = HashSet::new();
    for function in functions {
        // DataFusion shows a `FILTER` clause nowhere else.
        if format!("{function:?}").contains("filter: Some") {
            return None;
        }
        let all = function.all_expressions();
        let exprs = all.args.iter().chain(&all.partition_by_exprs).chain(&all.order_by_exprs);
        read.extend(exprs.flat_map(collect_columns).map(|column| column.index()));
    }
    Some(read)
}
