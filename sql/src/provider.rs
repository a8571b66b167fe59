//! Presents spooled rows and stored clips to DataFusion.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::{DataFusionError, Result as EngineResult};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::TryStreamExt;
use wavefeed_spool::Spool;
use wavefeed_store::Snapshot;

use crate::engine::batches::{self, in_batches_of};
use crate::mix_table::MixTable;

/// Rows in one ordered partition, in batches of the session's size.
#[derive(Clone)]
pub(crate) enum Provider {
    Spooled(Spool),
    /// A version's clips, and the columns to read.
    Stored(Snapshot, SchemaRef),
    Mixed(MixTable),
}

#[async_trait]
impl TableProvider for Provider {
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
            (Self::Mixed(table), _) => {
                let all = Vec::from_iter(0..table.schema.fields().len());
                Self::Mixed(table.project(columns.unwrap_or(&all))?)
            }
            (_, None) => self.clone(),
            (Self::Spooled(rows), Some(columns)) => Self::Spooled(rows.project(columns)?),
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

impl PartitionStream for Provider {
    fn schema(&self) -> &SchemaRef {
        match self {
            Self::Spooled(rows) => rows.schema(),
            Self::Stored(_, schema) => schema,
            Self::Mixed(table) => &table.schema,
        }
    }

    fn execute(&self, task: Arc<TaskContext>) -> SendableRecordBatchStream {
        let size = task.session_config().batch_size();
        let batches = match self {
            Self::Spooled(rows) => batches::of_spool(size, rows),
            Self::Mixed(table) => table.scan(size),
            Self::Stored(snapshot, schema) => {
                let rows = snapshot.scan(Arc::clone(schema));
                in_batches_of(size, rows.map_err(|error| DataFusionError::External(error.into())))
            }
        };
        Box::pin(RecordBatchStreamAdapter::new(TableProvider::schema(self), batches))
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Table").field(PartitionStream::schema(self)).finish()
    }
}
