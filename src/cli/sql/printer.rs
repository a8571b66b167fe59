//! Runs a query, prints its rows, and saves their audio if asked.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, bail};
use wavefeed_sql::{AudioFolder, OutputFormat, Session, SqlError, write_rows};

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
        if let Some(folder) = &self.save_audio {
            rows.save_audio(AudioFolder::new(folder, self.overwrite));
        }
        if self.format == OutputFormat::Parquet {
            rows.give_values();
        }
        let (schema, mut count) = (Arc::clone(rows.schema()), 0);
        let mut batches = std::iter::from_fn(|| {
            while !self.cancelled.load(Relaxed) {
                if rows.wait(Duration::from_millis(50)) {
                    let batch = rows.next()?;
                    return Some(batch.inspect(|batch| count += batch.num_rows()));
                }
            }
            Some(Err(SqlError::Query("the query was cancelled".into())))
        })
        .fuse();
        write_rows(&schema, &mut batches, self.format, terminal::results())?;
        if self.save_audio.is_some() {
            // The table format reads only the first rows, but every row's audio must be saved.
            batches.try_for_each(|batch| batch.map(drop))?;
        }
        session.take_warnings().into_iter().chain(rows.warning()).for_each(warn);
        if self.save_audio.is_some() && count > 0 && rows.files_saved() == 0 {
            bail!("nothing was saved: select a waveform, such as decode_audio(audio)");
        }
        Ok(())
    }
}
