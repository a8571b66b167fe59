//! `wavefeed sql`.

mod editor;
mod prompt;

use std::io::{IsTerminal, read_to_string, stdin, stdout};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, bail};
use wavefeed_sql::{AudioFolder, OutputFormat, Session, SqlError, write_rows};

use super::tables::Target;
use super::{terminal, warn};

/// Query a dataset (clips, rejects, versions) or a bare source (manifest)
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    #[command(flatten)]
    target: Target,
    /// One query [default: from stdin, or at a prompt]
    query: Option<String>,
    /// table, jsonl, csv or parquet
    #[arg(long, default_value = "table")]
    format: OutputFormat,
    /// Print the result as one JSON object
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Save each waveform in this folder, as a WAV file named after the row's `id`, and print its path
    #[arg(long, value_name = "DIR", value_parser = super::local_path())]
    save_audio: Option<PathBuf>,
    /// Let --save-audio replace files that are there
    #[arg(long, requires = "save_audio")]
    overwrite: bool,
}

const EXAMPLES: &str = "\
Examples:
  wavefeed sql speech.lance    # a prompt
  wavefeed sql audio/ \"SELECT folder, count(*), sum(duration) FROM manifest GROUP BY 1\"
  wavefeed sql speech.lance \"SELECT id, seconds(mel) FROM clips\" --at v1 --format csv
  wavefeed sql waves.lance \"SELECT id, speed(wave, 1.1) FROM clips LIMIT 3\" --save-audio heard/";

pub(super) fn run(args: Args) -> Result<()> {
    let format = if args.json { OutputFormat::Json } else { args.format };
    if format == OutputFormat::Parquet && stdout().is_terminal() {
        bail!("Parquet is binary; send it to a file, as in `> result.parquet`");
    }
    let printer =
        Printer { save_audio: args.save_audio, overwrite: args.overwrite, ..Printer::new(format) };
    let mut session = args.target.session()?;
    match args.query {
        Some(query) => printer.answer(&mut session, &query),
        None if stdin().is_terminal() => prompt::run(&mut session, &printer),
        None => printer.answer(&mut session, &read_to_string(stdin())?),
    }
}

pub(super) fn answer(session: &mut Session, query: &str, format: OutputFormat) -> Result<()> {
    Printer::new(format).answer(session, query)
}

/// What becomes of a query's rows.
struct Printer {
    format: OutputFormat,
    save_audio: Option<PathBuf>,
    overwrite: bool,
    /// Set from elsewhere to stop the query.
    cancelled: Arc<AtomicBool>,
}

impl Printer {
    fn new(format: OutputFormat) -> Self {
        Self { format, save_audio: None, overwrite: false, cancelled: Arc::default() }
    }

    fn answer(&self, session: &mut Session, query: &str) -> Result<()> {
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
            // A table shows only its first rows, and all are to be saved.
            batches.try_for_each(|batch| batch.map(drop))?;
        }
        session.take_warnings().into_iter().chain(rows.warning()).for_each(warn);
        if self.save_audio.is_some() && count > 0 && rows.files_saved() == 0 {
            bail!("nothing was saved: select a waveform, such as decode_audio(audio)");
        }
        Ok(())
    }
}
