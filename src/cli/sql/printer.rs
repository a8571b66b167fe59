//! Runs a query, prints its rows, and saves their audio if asked.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use arrow::array::RecordBatch;
use wavefeed_sql::Session;

use crate::cli::output::{AudioFolder, OutputFormat, Tensors, write_rows};
use crate::cli::{terminal, warn};

pub(super) struct Printer {
    pub(super) format: OutputFormat,
    pub(super) save_audio: Option<PathBuf>,
    pub(super) overwrite: bool,
    /// Ctrl-C at the prompt sets this to stop the query.
    pub(super) cancelled: Arc<AtomicBool>,
}

impl Printer {
    pub(super) fn new(format: OutputFormat) -> Self {
        Self { format, save_audio: None, overwrite: false, cancelled: Arc::default() }
    }

    pub(super) fn execute(&self, session: &mut Session, query: &str) -> Result<()> {
        let mut rows = session.sql(query)?;
        let mut tensors = Tensors {
            folder: self.save_audio.as_ref().map(|folder| AudioFolder::new(folder, self.overwrite)),
            needs_values: self.format == OutputFormat::Parquet,
            rows_done: 0,
        };
        let schema = tensors.schema(&rows);
        let mut rest = RecordBatch::new_empty(Arc::clone(&schema));
        let mut next = || {
            while rest.num_rows() == 0 {
                ensure!(!self.cancelled.load(Relaxed), "the query was cancelled");
                if rows.wait(Duration::from_millis(50)) {
                    let Some(batch) = rows.next_with_tensors() else { return Ok(None) };
                    rest = batch?;
                }
            }
            tensors.convert(&mut rest, &schema, rows.packs()).map(Some)
        };
        let mut batches = std::iter::from_fn(|| next().transpose()).fuse();
        write_rows(&schema, &mut batches, self.format, terminal::results())?;
        if self.save_audio.is_some() {
            // The table format reads only the first rows, but every row's audio must be saved.
            batches.try_for_each(|batch| batch.map(drop))?;
        }
        session.take_warnings().into_iter().chain(rows.warning()).for_each(warn);
        if tensors.rows_done > 0 && tensors.folder.is_some_and(|folder| folder.files() == 0) {
            bail!("nothing was saved: select a waveform, such as decode_audio(audio)");
        }
        Ok(())
    }
}
