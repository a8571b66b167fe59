//! The result of a query, as it comes.

use std::pin::pin;
use std::sync::Arc;
use std::task::{self, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use arrow::util::display::array_value_to_string;
use datafusion::error::Result as EngineResult;
use datafusion::prelude::DataFrame;
use futures::{FutureExt, StreamExt};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use wavefeed_datasets::block_on;
use wavefeed_datasets::store::tensors;
use wavefeed_udfs::{Context, TENSOR};

use crate::error::{Result, SqlError, refuse};
use crate::tensor_use::holds_tensor;
use crate::{AudioFolder, Payload, tensor_values};

/// The batches of a running query. Dropping it stops the query.
#[derive(Debug)]
pub struct Rows {
    schema: SchemaRef,
    /// The columns as the query computes them.
    computed: SchemaRef,
    batches: mpsc::Receiver<EngineResult<RecordBatch>>,
    /// What was received and is not given yet: a batch or the rest of one, or the end.
    received: Option<Option<EngineResult<RecordBatch>>>,
    query: Option<JoinHandle<()>>,
    context: Arc<Context>,
    audio_folder: Option<AudioFolder>,
    gives_values: bool,
    rows_given: usize,
}

impl Rows {
    pub(crate) fn start(frame: DataFrame, context: Arc<Context>) -> Result<Self> {
        context.spread_rows();
        let mut stream = block_on(frame.execute_stream().boxed())?;
        let nested =
            |field: &&FieldRef| *field.data_type() != TENSOR && holds_tensor(field.data_type());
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
            audio_folder: None,
            gives_values: false,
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

    /// Gives no summaries. Each waveform or features becomes a struct of its `values`, `shape`,
    /// `rate`, `hop` and `scale`, unless [`Self::save_audio`] was called before.
    pub fn give_values(&mut self) {
        self.gives_values = true;
        if self.audio_folder.is_none() {
            let values = DataType::Struct(tensor_values::fields());
            self.schema = with_tensors_as(&self.computed, &values);
        }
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

    fn present(&mut self, mut batch: RecordBatch) -> Result<RecordBatch> {
        let reads = self.gives_values && self.audio_folder.is_none();
        if reads {
            let (rows, all) = (tensor_values::rows_at_once(&batch), batch.num_rows());
            self.received = (rows < all).then(|| Some(Ok(batch.slice(rows, all - rows))));
            batch = batch.slice(0, rows);
        }
        let mut columns = batch.columns().to_vec();
        for (position, column) in columns.iter_mut().enumerate() {
            if *column.data_type() == TENSOR {
                *column = match reads {
                    true => tensor_values::read(column, self.context.packs())?,
                    false => self.describe(&batch, position)?,
                };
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
                (Some(_), _) if self.gives_values => {
                    return refuse(
                        "--save-audio saves only waveforms; to write features as Parquet beside their paths, call to_list on them",
                    );
                }
                (tensor, _) => tensor.map(|tensor| tensor.format().to_string()),
            });
        }
        Ok(Arc::new(StringArray::from(texts)))
    }
}

fn with_tensors_as(schema: &Schema, shown: &DataType) -> SchemaRef {
    let field = |field: &FieldRef| {
        let data_type = if *field.data_type() == TENSOR { shown } else { field.data_type() };
        Field::new(field.name(), data_type.clone(), true)
    };
    Arc::new(Schema::new(schema.fields().iter().map(field).collect::<Vec<_>>()))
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
            Some(batch) => Some(batch.map_err(Into::into).and_then(|batch| self.present(batch))),
            // A query that crashed must not pass for one that ended.
            None => block_on(self.query.take()?).err().map(|_| Err(SqlError::Crashed)),
        }
    }
}

impl Drop for Rows {
    fn drop(&mut self) {
        self.query.iter().for_each(JoinHandle::abort);
    }
}
