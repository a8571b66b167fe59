//! The tables that queries read, and where their rows come from.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{
    ArrayRef, Float64Array, RecordBatch, StringArray, TimestampMillisecondArray, UInt64Array,
};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::{DataFusionError, Result as EngineResult};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{StreamExt, TryStreamExt, stream};
use wavefeed_datasets::manifest::{Input, ReadOptions, Source};
use wavefeed_datasets::store::{RecordedSource, Snapshot, Store, StoreError, Summary, Version};
use wavefeed_files as files;

use crate::error::{Result, SqlError};

/// What a recipe reads.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// Manifests, folders, archives and datasets, which together form `manifest`.
    pub inputs: Vec<Input>,
    /// Other tables, by name.
    pub tables: Vec<(String, Input)>,
    /// How they are read.
    pub options: ReadOptions,
}

/// The input that a version of the dataset at `dataset` was built from.
pub fn recorded_input(
    source: &RecordedSource,
    split: Option<String>,
    dataset: &Path,
) -> Result<Input> {
    let recorded = source.path.as_ref().ok_or(SqlError::SourceInMemory)?;
    let outages = files::Outages::from_now();
    // A pattern of shards is no file itself, so its folder stands for it.
    let is_there = |path: &PathBuf| {
        files::exists(path)
            || (path.to_string_lossy().contains(['{', '*'])
                && path.parent().is_some_and(files::exists))
    };
    let moved =
        source.relative_path.iter().map(|relative| files::resolved(&dataset.join(relative)));
    let path = [recorded.clone()].into_iter().chain(moved).find(is_there);
    outages.check().map_err(StoreError::from)?;
    Ok(Input::Path(Source {
        path: path.ok_or_else(|| SqlError::SourceGone(recorded.clone()))?,
        split,
    }))
}

/// Reads an input that is another dataset; any other passes through.
pub(crate) fn load_if_dataset(input: Input) -> Result<(Input, Option<Snapshot>)> {
    match input {
        Input::Path(Source { path, split }) if Store::exists(&path) => {
            let snapshot = Store::open(&path)?.at(None)?;
            Ok((
                Input::Clips {
                    name: path.display().to_string(),
                    split,
                    rows: snapshot.read_all()?,
                },
                Some(snapshot),
            ))
        }
        other => Ok((other, None)),
    }
}

/// The table `versions`.
pub(crate) fn versions_table(versions: &[Version]) -> Result<RecordBatch> {
    let summaries = || versions.iter().map(|version| &version.record.summary);
    let count = |get: fn(&Summary) -> u64| {
        Arc::new(summaries().map(get).collect::<UInt64Array>()) as ArrayRef
    };
    let hours = |get: fn(&Summary) -> f64| {
        Arc::new(summaries().map(|summary| get(summary) / 3600.0).collect::<Float64Array>())
            as ArrayRef
    };
    let text = |get: fn(&Version) -> Option<String>| {
        Arc::new(versions.iter().map(get).collect::<StringArray>()) as ArrayRef
    };
    let times = TimestampMillisecondArray::from_iter_values(
        versions.iter().map(|version| version.time.timestamp_millis()),
    );
    Ok(RecordBatch::try_from_iter([
        (
            "version",
            Arc::new(versions.iter().map(|version| version.number).collect::<UInt64Array>())
                as ArrayRef,
        ),
        ("time", Arc::new(times.with_timezone_utc())),
        ("action", text(|version| Some(version.record.action.clone()))),
        ("tags", text(|version| Some(version.tags.join(", ")))),
        ("recipe", text(|version| version.record.origin.recipe.clone())),
        ("rows", count(|summary| summary.rows)),
        ("rows_added", count(|summary| summary.rows_added)),
        ("rows_removed", count(|summary| summary.rows_removed)),
        ("rejected", count(|summary| summary.rejected)),
        ("hours", hours(|summary| summary.seconds)),
        ("hours_added", hours(|summary| summary.seconds_added)),
        ("hours_removed", hours(|summary| summary.seconds_removed)),
        ("bytes", count(|summary| summary.bytes)),
        (
            "seed",
            Arc::new(
                versions.iter().map(|version| version.record.origin.seed).collect::<UInt64Array>(),
            ),
        ),
        ("sql", text(|version| Some(version.record.origin.sql.clone()))),
    ])?)
}

/// Rows in one ordered partition, in batches no larger than the session's.
#[derive(Clone)]
pub(crate) enum Table {
    InMemory(RecordBatch),
    /// A version's clips, and the columns to read.
    Stored(Snapshot, SchemaRef),
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        Arc::clone(PartitionStream::schema(self))
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        columns: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let narrowed = match (self, columns) {
            (_, None) => self.clone(),
            (Self::InMemory(rows), Some(columns)) => Self::InMemory(rows.project(columns)?),
            (Self::Stored(snapshot, schema), Some(columns)) => {
                Self::Stored(snapshot.clone(), Arc::new(schema.project(columns)?))
            }
        };
        let schema = TableProvider::schema(&narrowed);
        Ok(Arc::new(StreamingTableExec::try_new(
            schema,
            vec![Arc::new(narrowed)],
            None,
            [],
            false,
            limit,
        )?))
    }
}

impl PartitionStream for Table {
    fn schema(&self) -> &SchemaRef {
        match self {
            Self::InMemory(rows) => rows.schema_ref(),
            Self::Stored(_, schema) => schema,
        }
    }

    fn execute(&self, task: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = match self {
            Self::InMemory(rows) => stream::iter([Ok(rows.clone())]).boxed(),
            Self::Stored(snapshot, schema) => snapshot.scan(Arc::clone(schema)),
        };
        let size = task.session_config().batch_size();
        let slices = move |rows: RecordBatch| {
            let count = rows.num_rows();
            stream::iter(
                (0..count)
                    .step_by(size)
                    .map(move |start| Ok(rows.slice(start, size.min(count - start)))),
            )
        };
        let batches = batches
            .map_err(|error| DataFusionError::External(error.into()))
            .map_ok(slices)
            .try_flatten();
        Box::pin(RecordBatchStreamAdapter::new(TableProvider::schema(self), batches))
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Table").field(PartitionStream::schema(self)).finish()
    }
}
