//! `wavefeed sql`.

use std::io::{BufWriter, IsTerminal, read_to_string, stdin, stdout};

use anyhow::{Result, bail};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use wavefeed_sql::{OutputFormat, Session, printable, write_rows};

use super::tables::Target;
use super::warn;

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
}

const EXAMPLES: &str = "\
Examples:
  wavefeed sql audio/ \"SELECT folder, count(*), sum(duration) FROM manifest GROUP BY 1\"
  wavefeed sql speech.lance \"SELECT id, seconds(mel) FROM clips\" --at v1 --format csv";

pub(super) fn run(args: Args) -> Result<()> {
    let format = if args.json { OutputFormat::Json } else { args.format };
    if format == OutputFormat::Parquet && stdout().is_terminal() {
        bail!("Parquet is binary; send it to a file, as in `> result.parquet`");
    }
    let mut session = args.target.session()?;
    match args.query {
        Some(query) => answer(&mut session, &query, format),
        None if stdin().is_terminal() => prompt(&mut session, format),
        None => answer(&mut session, &read_to_string(stdin())?, format),
    }
}

pub(super) fn answer(session: &mut Session, query: &str, format: OutputFormat) -> Result<()> {
    let mut rows = session.sql(query)?;
    write_rows(&rows.schema().clone(), &mut rows, format, BufWriter::new(stdout()))?;
    session.take_warnings().into_iter().chain(rows.warning()).for_each(warn);
    Ok(())
}

fn prompt(session: &mut Session, format: OutputFormat) -> Result<()> {
    eprintln!(
        "End a query with ; and leave with Ctrl-D. SHOW TABLES; and DESCRIBE name; say what there is."
    );
    let (mut editor, mut query) = (DefaultEditor::new()?, String::new());
    loop {
        match editor.readline(if query.trim().is_empty() { "sql> " } else { "...> " }) {
            Ok(line) => query += &(line + "\n"),
            Err(ReadlineError::Interrupted) => query.clear(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
        if query.trim_end().ends_with(';') {
            editor.add_history_entry(query.trim())?;
            if let Err(error) = answer(session, &std::mem::take(&mut query), format) {
                eprintln!("error: {}", printable(&error.to_string()));
            }
        }
    }
}
