//! `wavefeed sql`.

mod editor;
mod printer;
mod prompt;

use std::io::{IsTerminal, read_to_string, stdin, stdout};
use std::path::PathBuf;

use anyhow::{Result, bail};
use wavefeed_sql::Session;

use self::printer::Printer;
use super::args::Target;
use super::user_functions::{FunctionFiles, Loader};
use crate::cli::output::OutputFormat;

/// Query a dataset (clips, rejects, versions) or an unbuilt source (manifest)
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    functions: FunctionFiles,
    /// One query [default: from stdin, or at a prompt]
    query: Option<String>,
    /// table, jsonl, csv or parquet
    #[arg(long, default_value = "table")]
    format: OutputFormat,
    /// Print the result as one JSON object
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Save each waveform here as a WAV file named after the row's `id`, and print the file's path
    #[arg(long, value_name = "DIR", value_parser = super::args::local_path())]
    save_audio: Option<PathBuf>,
    /// Let --save-audio replace existing files
    #[arg(long, requires = "save_audio")]
    overwrite: bool,
}

const EXAMPLES: &str = "\
Examples:
  wavefeed sql speech.lance    # a prompt
  wavefeed sql audio/ \"SELECT folder, count(*), sum(duration) FROM manifest GROUP BY 1\"
  wavefeed sql speech.lance \"SELECT id, seconds(mel) FROM clips\" --at v1 --format csv
  wavefeed sql waves.lance \"SELECT id, speed(wave, 1.1) FROM clips LIMIT 3\" --save-audio heard/";

pub(super) fn run(args: Args, loader: Option<Loader<'_>>) -> Result<()> {
    let format = if args.json { OutputFormat::Json } else { args.format };
    if format == OutputFormat::Parquet && stdout().is_terminal() {
        bail!("Parquet is binary; send it to a file, as in `> result.parquet`");
    }
    let printer =
        Printer { save_audio: args.save_audio, overwrite: args.overwrite, ..Printer::new(format) };
    let mut session = args.target.session_with(args.functions.load(loader)?)?;
    match args.query {
        Some(query) => printer.execute(&mut session, &query),
        None if stdin().is_terminal() => prompt::run(&mut session, &printer),
        None => printer.execute(&mut session, &read_to_string(stdin())?),
    }
}

pub(super) fn execute(session: &mut Session, query: &str, format: OutputFormat) -> Result<()> {
    Printer::new(format).execute(session, query)
}
