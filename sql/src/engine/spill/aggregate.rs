//! A `GROUP BY` or `DISTINCT` that holds a small share of its groups in memory.
//!
//! DataFusion gives groups in the order of their first rows. The first million are aggregated as
//! their rows come. The rows of later groups go into buckets by a hash of the key. Each bucket is
//! then aggregated alone, and those groups are sorted by their first rows. No group is ever split,
//! and it gets its rows in the same order and the same batches, so even its sums are unchanged.

use std::sync::{Arc, Mutex};

use arrow::array::{BooleanArray, RecordBatch, UInt64Array};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::functions_aggregate::min_max::min_udaf;
use datafusion::physical_expr::aggregate::AggregateExprBuilder;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateOutputMode, PhysicalGroupBy};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode};
use foldhash::HashSet;
use futures::{StreamExt, TryStreamExt, stream};
use wavefeed_files::locked;
use wavefeed_spool::{Excerpt, ExcerptFile, part_rows};

use super::sort::sorted;
use super::{Batches, EXCERPTS, Spill, deferred, source};
use crate::engine::batches::in_batches_of;

const ROW_NUMBER: &str = "row number";

impl Spill for AggregateExec {
    fn can_spill(&self) -> bool {
        let is_possible = || {
            let plan = Grouping::of(self)?.over(stream::empty().boxed())?;
            let tables = [plan.input().schema(), plan.schema()];
            Result::<_>::Ok(tables.iter().all(|schema| ExcerptFile::supports(schema)))
        };
        self.mode().output_mode() == AggregateOutputMode::Final
            && *self.input_order_mode() == InputOrderMode::Linear
            && self.limit_options().is_none()
            && self.group_expr().is_single()
            && !self.group_expr().is_empty()
            && is_possible().unwrap_or(false)
    }

    fn run(&self, input: SendableRecordBatchStream, task: Arc<TaskContext>) -> Result<Batches> {
        let grouping = Arc::new(Grouping::of(self)?);
        let router = Arc::new(Mutex::new(Router::default()));
        let early_rows = input.map({
            let (grouping, router) = (Arc::clone(&grouping), Arc::clone(&router));
            move |batch| locked(&router).route(&grouping, &batch?)
        });
        let early_rows = early_rows.try_filter(|rows| std::future::ready(rows.num_rows() > 0));
        let early = grouping.over(early_rows.boxed())?.execute(0, Arc::clone(&task))?;

        let (size, schema) = (task.session_config().batch_size(), self.schema());
        let numbered = early.schema();
        let late = deferred(async move {
            let buckets = std::mem::take(&mut *locked(&router)).buckets;
            match buckets {
                Some(buckets) => buckets.groups(grouping, numbered, task).await,
                None => Ok(stream::empty().boxed()),
            }
        });
        let without_numbers = move |groups: Result<RecordBatch>| {
            let columns = groups?.columns()[..schema.fields().len()].to_vec();
            Ok(RecordBatch::try_new(Arc::clone(&schema), columns)?)
        };
        Ok(in_batches_of(size, early.chain(late).map(without_numbers)))
    }
}

/// An aggregate over rows that also have their number, and then the keys that are not columns.
struct Grouping {
    original: AggregateExec,
    schema: SchemaRef,
    /// Each is evaluated once for a row, since it may be costly or random.
    computed_keys: Vec<Arc<dyn PhysicalExpr>>,
    keys: Vec<Column>,
}

impl Grouping {
    fn of(original: &AggregateExec) -> Result<Self> {
        let input = original.input().schema();
        let mut fields = input.fields().to_vec();
        // An aggregate of partial results finds its arguments by position, so this comes first.
        fields.push(Field::new(ROW_NUMBER, DataType::UInt64, true).into());
        let (mut computed_keys, mut keys) = (Vec::new(), Vec::new());
        for (key, name) in original.group_expr().expr() {
            if let Some(column) = key.downcast_ref::<Column>() {
                keys.push(column.clone());
                continue;
            }
            keys.push(Column::new(name, fields.len()));
            fields.push(Field::new(name, key.data_type(&input)?, true).into());
            computed_keys.push(Arc::clone(key));
        }
        let schema = Arc::new(Schema::new(fields));
        Ok(Self { original: original.clone(), schema, computed_keys, keys })
    }

    /// Adds the columns that [`Self::over`] needs to rows of the input.
    fn extend(&self, batch: &RecordBatch, first_row: u64) -> Result<RecordBatch> {
        let (mut columns, rows) = (batch.columns().to_vec(), batch.num_rows());
        columns.push(Arc::new(UInt64Array::from_iter_values(first_row..first_row + rows as u64)));
        for key in &self.computed_keys {
            columns.push(key.evaluate(batch)?.into_array(rows)?);
        }
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), columns)?)
    }

    /// The aggregate of these rows, with the number of each group's first row as a last column.
    fn over(&self, rows: Batches) -> Result<AggregateExec> {
        let number = Column::new(ROW_NUMBER, self.original.input().schema().fields().len());
        let first_row = AggregateExprBuilder::new(min_udaf(), vec![Arc::new(number)])
            .schema(Arc::clone(&self.schema))
            .alias(ROW_NUMBER)
            .build()?;
        let calls = [self.original.aggr_expr(), &[Arc::new(first_row)]].concat();
        let keys = self.keys.iter().map(|key| (Arc::new(key.clone()) as _, key.name().to_owned()));
        let plan = AggregateExec::try_new(
            *self.original.mode(),
            PhysicalGroupBy::new_single(keys.collect()),
            calls.clone(),
            [self.original.filter_expr(), &[None]].concat(),
            source(Arc::clone(&self.schema), rows)?,
            self.original.input_schema(),
        )?;
        // `try_new` may reverse an ordered call, since it cannot see how the rows are sorted.
        Ok(plan.with_new_aggr_exprs(calls))
    }
}

/// Divides rows into those of early groups and those of late ones.
#[derive(Default)]
struct Router {
    rows: u64,
    /// The hashes of the early groups' keys.
    early: HashSet<u64>,
    buckets: Option<Buckets>,
}

impl Router {
    /// Returns the rows of early groups, and writes the others to their buckets.
    fn route(&mut self, grouping: &Grouping, batch: &RecordBatch) -> Result<RecordBatch> {
        let batch = grouping.extend(batch, self.rows)?;
        self.rows += batch.num_rows() as u64;
        let mut hashes = vec![0; batch.num_rows()];
        let keys = grouping.keys.iter().map(|key| batch.column(key.index()));
        create_hashes(keys, &RandomState::default(), &mut hashes)?;
        if self.early.len() < 8 * part_rows() {
            self.early.extend(hashes);
            return Ok(batch);
        }

        let is_early = Vec::from_iter(hashes.iter().map(|hash| self.early.contains(hash)));
        let mut late = vec![Vec::new(); EXCERPTS];
        for (row, hash) in hashes.iter().enumerate().filter(|(row, _)| !is_early[*row]) {
            late[*hash as usize % EXCERPTS].push(row as u32);
        }
        if is_early.contains(&false) {
            let buckets = self.buckets.take().map_or_else(|| Buckets::new(batch.schema()), Ok)?;
            self.buckets.insert(buckets).append(&batch, &late)?;
        }
        Ok(filter_record_batch(&batch, &BooleanArray::from(is_early))?)
    }
}

/// The rows of late groups.
struct Buckets {
    file: ExcerptFile,
    excerpts: Vec<Vec<Excerpt>>,
}

impl Buckets {
    fn new(schema: SchemaRef) -> Result<Self> {
        let excerpts = (0..EXCERPTS).map(|_| Vec::new()).collect();
        Ok(Self { file: ExcerptFile::new(schema)?, excerpts })
    }

    /// `rows` has the indices of each bucket's rows.
    fn append(&mut self, batch: &RecordBatch, rows: &[Vec<u32>]) -> Result<()> {
        let used = self.excerpts.iter_mut().zip(rows).filter(|(_, rows)| !rows.is_empty());
        let (buckets, rows): (Vec<_>, Vec<_>) = used.map(|(it, rows)| (it, &rows[..])).unzip();
        for (bucket, excerpt) in buckets.into_iter().zip(self.file.append(batch, &rows)?) {
            bucket.push(excerpt);
        }
        Ok(())
    }

    /// The groups of all buckets, in the order of their first rows. `schema` is theirs.
    async fn groups(
        self,
        grouping: Arc<Grouping>,
        schema: SchemaRef,
        task: Arc<TaskContext>,
    ) -> Result<Batches> {
        let (file, of_bucket) = (Arc::new(self.file), Arc::clone(&task));
        let aggregate = move |excerpts: Vec<Excerpt>| {
            let file = Arc::clone(&file);
            let rows = stream::iter(excerpts).map(move |excerpt| Ok(file.read(&excerpt)?));
            grouping.over(rows.boxed())?.execute(0, Arc::clone(&of_bucket))
        };
        let groups = stream::iter(self.excerpts).map(aggregate).try_flatten().boxed();
        let first_row = Arc::new(Column::new(ROW_NUMBER, schema.fields().len() - 1));
        sorted(schema, groups, [PhysicalSortExpr::new_default(first_row)].into(), task).await
    }
}
