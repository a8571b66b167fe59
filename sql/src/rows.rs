//! The result of a query, as it comes.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::error::{DataFusionError, Result as EngineResult};
use datafusion::prelude::DataFrame;
use futures::{FutureExt, StreamExt};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use wavefeed_datasets::block_on;
use wavefeed_datasets::store::tensors;
use wavefeed_udfs::{Context, TENSOR};

use crate::error::Result;

/// The batches of a running query. Dropping it stops the query.
#[derive(Debug)]
pub struct Rows {
    schema: SchemaRef,
    batches: mpsc::Receiver<EngineResult<RecordBatch>>,
    /// What [`Self::wait`] has received: a batch, or the end.
    received: Option<Option<EngineResult<RecordBatch>>>,
    query: Option<JoinHandle<()>>,
    context: Arc<Context>,
}

impl Rows {
    pub(crate) fn start(frame: DataFrame, context: Arc<Context>) -> Result<Self> {
        context.spread_rows();
        let mut stream = block_on(frame.execute_stream().boxed())?;
        let shown = |field: &Field| {
            Field::new(
                field.name(),
                if *field.data_type() == TENSOR {
                    DataType::Utf8
                } else {
                    field.data_type().clone()
                },
                true,
            )
        };
        let schema = Arc::new(Schema::new(
            stream.schema().fields().iter().map(|field| shown(field)).collect::<Vec<_>>(),
        ));
        let (sender, batches) = mpsc::channel(1);
        let run = async move {
            while let Some(batch) = stream.next().await
                && sender.send(batch).await.is_ok()
            {}
        };
        let query = block_on(async { Some(tokio::spawn(run)) });
        Ok(Self { schema, batches, received: None, query, context })
    }

    /// The columns. A waveform or features is text such as `features 312×80 f16, 3.1 s`.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Waits a while for `next` to have its answer, and says whether it does.
    pub fn wait(&mut self, timeout: Duration) -> bool {
        if self.received.is_none() {
            self.received =
                block_on(async { tokio::time::timeout(timeout, self.batches.recv()).await.ok() });
        }
        self.received.is_some()
    }

    /// The rest of the rows as one batch.
    pub fn collect_all(&mut self) -> Result<RecordBatch> {
        let batches: Vec<_> = self.collect::<Result<_>>()?;
        Ok(arrow::compute::concat_batches(&self.schema, &batches)?)
    }

    /// Names the files whose header could not be read so far, and whose measures are null for it.
    pub fn warning(&self) -> Option<String> {
        let reasons = self.context.unreadable();
        let first = reasons.values().min()?;
        Some(format!(
            "{} of the files could not be read, and their durations are null; the first: {first}",
            reasons.len()
        ))
    }

    fn summarise(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let shown = |column: &ArrayRef| match *column.data_type() == TENSOR {
            true => Arc::new(
                tensors(column)
                    .map(|tensor| Some(tensor?.format().to_string()))
                    .collect::<StringArray>(),
            ),
            false => Arc::clone(column),
        };
        let count = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(
            Arc::clone(&self.schema),
            batch.columns().iter().map(shown).collect(),
            &count,
        )?)
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        match self.received.take().unwrap_or_else(|| block_on(self.batches.recv())) {
            Some(batch) => Some(batch.map_err(Into::into).and_then(|batch| self.summarise(&batch))),
            // A query that crashed must not pass for one that ended.
            None => block_on(self.query.take()?)
                .err()
                .map(|crash| Err(DataFusionError::ExecutionJoin(crash.into()).into())),
        }
    }
}

impl Drop for Rows {
    fn drop(&mut self) {
        self.query.iter().for_each(JoinHandle::abort);
    }
}
