//! The streamed result of a query.

use std::pin::pin;
use std::sync::Arc;
use std::task::{self, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::error::Result as EngineResult;
use datafusion::prelude::DataFrame;
use futures::{FutureExt, StreamExt};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use wavefeed_store::block_on;
use wavefeed_tensor::{Packs, TENSOR, nests_tensor, tensors};
use wavefeed_udfs::Context;

use crate::error::{Result, SqlError, refuse};

/// The batches of a running query. Dropping it stops the query.
#[derive(Debug)]
pub struct Rows {
    schema: SchemaRef,
    /// The columns as the query computes them.
    computed: SchemaRef,
    batches: mpsc::Receiver<EngineResult<RecordBatch>>,
    /// A batch, or the end, that [`Self::wait`] has received.
    received: Option<Option<EngineResult<RecordBatch>>>,
    query: Option<JoinHandle<()>>,
    context: Arc<Context>,
}

impl Rows {
    pub(crate) fn start(frame: DataFrame, context: Arc<Context>) -> Result<Self> {
        context.parallelize_rows();
        let mut stream = block_on(frame.execute_stream().boxed())?;
        let nested = |field: &&FieldRef| nests_tensor(field.data_type());
        if let Some(field) = stream.schema().fields().iter().find(nested) {
            return refuse(format!(
                "`{}` has a waveform or features inside a list or struct; select it as a column of its own, or call to_list on it first",
                field.name()
            ));
        }
        let computed = stream.schema();
        let (sender, batches) = mpsc::channel(1);
        let run = async move {
            while let Some(batch) = stream.next().await
                && sender.send(batch).await.is_ok()
            {}
        };
        let query = block_on(async { Some(tokio::spawn(run)) });
        Ok(Self {
            schema: with_tensors_as(&computed, &DataType::Utf8),
            computed,
            batches,
            received: None,
            query,
            context,
        })
    }

    /// The columns. A waveform or features is shown as text such as `features 312×80 f16, 3.1 s`.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Waits up to `timeout` for the next batch or the end, and returns whether `next` is ready.
    pub fn wait(&mut self, timeout: Duration) -> bool {
        if self.received.is_none() {
            self.received = within(timeout, self.batches.recv());
        }
        self.received.is_some()
    }

    /// The rest of the rows as one batch.
    pub fn collect_all(&mut self) -> Result<RecordBatch> {
        let batches: Vec<_> = self.collect::<Result<_>>()?;
        Ok(arrow::compute::concat_batches(&self.schema, &batches)?)
    }

    /// A warning about the unreadable headers seen so far, whose files have null durations.
    pub fn warning(&self) -> Option<String> {
        unreadable_warning(&self.context)
    }

    /// The columns, with `tensor_type` as the type of waveforms and features.
    pub fn schema_with(&self, tensor_type: &DataType) -> SchemaRef {
        with_tensors_as(&self.computed, tensor_type)
    }

    /// The next batch with its tensors as they are, and not as summaries.
    pub fn next_with_tensors(&mut self) -> Option<Result<RecordBatch>> {
        match self.received.take().unwrap_or_else(|| block_on(self.batches.recv())) {
            Some(batch) => Some(batch.map_err(Into::into)),
            // Report a query that panicked as an error, not as the end of its rows.
            None => block_on(self.query.take()?).err().map(|_| Err(SqlError::Crashed)),
        }
    }

    /// The packs that hold the stored tensors among the rows.
    pub fn packs(&self) -> &Packs {
        self.context.packs()
    }

    /// What decodes the references among the rows.
    pub fn context(&self) -> &Arc<Context> {
        &self.context
    }

    fn summarise(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let summarise = |column: &ArrayRef| match *column.data_type() == TENSOR {
            true => Arc::new(StringArray::from_iter(
                tensors(column).map(|it| Some(it?.format().to_string())),
            )),
            false => Arc::clone(column),
        };
        let columns = batch.columns().iter().map(summarise).collect();
        let count = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &count)?)
    }
}

fn with_tensors_as(schema: &Schema, shown: &DataType) -> SchemaRef {
    let field = |field: &FieldRef| {
        let data_type = if *field.data_type() == TENSOR { shown } else { field.data_type() };
        Field::new(field.name(), data_type.clone(), true)
    };
    Arc::new(Schema::new(schema.fields().iter().map(field).collect::<Vec<_>>()))
}

/// A future's output, if it is ready within `timeout`. The calling thread measures the time,
/// because tokio's timers do not fire while a query occupies all of tokio's threads.
fn within<F: Future>(timeout: Duration, future: F) -> Option<F::Output> {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let (waker, started) = (Waker::from(Arc::new(Unpark(thread::current()))), Instant::now());
    let mut future = pin!(tokio::task::unconstrained(future));
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut task::Context::from_waker(&waker)) {
            return Some(output);
        }
        thread::park_timeout(timeout.checked_sub(started.elapsed())?);
    }
}

pub(crate) fn unreadable_warning(context: &Context) -> Option<String> {
    let reasons = context.unreadable();
    let first = reasons.values().min()?;
    Some(format!(
        "{} of the files could not be read, and their durations are null; the first: {first}",
        reasons.len()
    ))
}

impl Iterator for Rows {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.next_with_tensors()?.and_then(|batch| self.summarise(&batch)))
    }
}

impl Drop for Rows {
    fn drop(&mut self) {
        self.query.iter().for_each(JoinHandle::abort);
    }
}
