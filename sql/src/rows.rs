//! The result of a query, as it comes.

use std::pin::pin;
use std::sync::Arc;
use std::task::{self, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use arrow::util::display::array_value_to_string;
use datafusion::error::{DataFusionError, Result as EngineResult};
use datafusion::prelude::DataFrame;
use futures::{FutureExt, StreamExt};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use wavefeed_datasets::block_on;
use wavefeed_datasets::store::tensors;
use wavefeed_udfs::{Context, TENSOR};

use crate::error::Result;
use crate::{AudioFolder, Payload};

/// The batches of a running query. Dropping it stops the query.
#[derive(Debug)]
pub struct Rows {
    schema: SchemaRef,
    batches: mpsc::Receiver<EngineResult<RecordBatch>>,
    /// What [`Self::wait`] has received: a batch, or the end.
    received: Option<Option<EngineResult<RecordBatch>>>,
    query: Option<JoinHandle<()>>,
    context: Arc<Context>,
    audio_folder: Option<AudioFolder>,
    rows_given: usize,
}

impl Rows {
    pub(crate) fn start(frame: DataFrame, context: Arc<Context>) -> Result<Self> {
        context.spread_rows();
        let mut stream = block_on(frame.execute_stream().boxed())?;
        let shown = |field: &FieldRef| {
            let is_tensor = *field.data_type() == TENSOR;
            let data_type = if is_tensor { DataType::Utf8 } else { field.data_type().clone() };
            Field::new(field.name(), data_type, true)
        };
        let fields: Vec<_> = stream.schema().fields().iter().map(shown).collect();
        let schema = Arc::new(Schema::new(fields));
        let (sender, batches) = mpsc::channel(1);
        let run = async move {
            while let Some(batch) = stream.next().await
                && sender.send(batch).await.is_ok()
            {}
        };
        let query = block_on(async { Some(tokio::spawn(run)) });
        Ok(Self {
            schema,
            batches,
            received: None,
            query,
            context,
            audio_folder: None,
            rows_given: 0,
        })
    }

    /// The columns. A waveform or features is text such as `features 312×80 f16, 3.1 s`.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// Saves each waveform in this folder as it comes, and gives its path in place of its summary.
    /// A file is named after its row's `id`, or else its number.
    pub fn save_audio(&mut self, folder: AudioFolder) {
        self.audio_folder = Some(folder);
    }

    /// How many waveforms have been saved.
    pub fn files_saved(&self) -> usize {
        self.audio_folder.as_ref().map_or(0, AudioFolder::files)
    }

    /// Waits a while for `next` to have its answer, and says whether it does.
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

    /// Names the files whose header could not be read so far, and whose measures are null for it.
    pub fn warning(&self) -> Option<String> {
        unreadable_warning(&self.context)
    }

    fn summarise(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let mut columns = batch.columns().to_vec();
        for (position, column) in columns.iter_mut().enumerate() {
            if *column.data_type() == TENSOR {
                *column = self.describe(batch, position)?;
            }
        }
        self.rows_given += batch.num_rows();
        let count = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(Arc::clone(&self.schema), columns, &count)?)
    }

    /// The summary of each tensor in a column, or the path that it was saved under.
    fn describe(&mut self, batch: &RecordBatch, position: usize) -> Result<ArrayRef> {
        let has_several = batch.columns().iter().filter(|c| *c.data_type() == TENSOR).count() > 1;
        let column = has_several.then(|| batch.schema_ref().field(position).name().as_str());
        let mut texts = Vec::new();
        for (row, tensor) in tensors(batch.column(position)).enumerate() {
            texts.push(match (tensor, &mut self.audio_folder) {
                (Some(wave), Some(folder)) if wave.format().is_waveform() => {
                    let id = match batch.column_by_name("id") {
                        Some(ids) => array_value_to_string(ids, row)?,
                        None => (self.rows_given + row + 1).to_string(),
                    };
                    let wave = Payload::read(&wave, self.context.packs())?;
                    Some(folder.save(&id, column, &wave)?.display().to_string())
                }
                (tensor, _) => tensor.map(|tensor| tensor.format().to_string()),
            });
        }
        Ok(Arc::new(StringArray::from(texts)))
    }
}

/// A future's output, if it comes in time. This thread keeps the time itself, since tokio's timers
/// stand still while a query occupies all of its threads.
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
