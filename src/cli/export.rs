//! `wavefeed export`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use wavefeed_export::{Codec, ExportFormat, ExportRequest, export};

use super::args::Target;
use super::progress::{Stop, watch_until};
use super::user_functions::{FunctionFiles, Loader};
use super::{humanize, print_json};

/// Write a dataset or a source in the format of another tool
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    #[command(flatten)]
    target: Target,
    /// A new or empty folder
    #[arg(value_parser = super::args::local_path(), value_hint = clap::ValueHint::DirPath)]
    out: PathBuf,
    /// nemo, lhotse, kaldi, webdataset or parquet
    #[arg(long)]
    format: ExportFormat,
    /// The query that chooses rows and columns [default: all of them]
    #[arg(long, value_name = "QUERY")]
    sql: Option<String>,
    /// How sounds are encoded: flac, wav or opus
    #[arg(long, default_value = "flac")]
    codec: Codec,
    /// The size of a tar or Parquet shard
    #[arg(long, value_name = "BYTES", default_value_t = ExportRequest::SHARD_BYTES)]
    shard_bytes: u64,
    #[command(flatten)]
    functions: FunctionFiles,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  wavefeed export waves.lance for-lhotse --format lhotse
  wavefeed export waves.lance shards --format webdataset --codec opus
  wavefeed export waves.lance hub --format parquet --sql \"SELECT id, text, wave FROM clips WHERE split = 'train'\"";

/// Removing a large unfinished export takes a while.
const STOP: Stop = Stop {
    grace: Duration::from_secs(30),
    message: "Stopped. An unfinished export leaves nothing in its folder.",
};

pub(super) fn run(args: Args, loader: Option<Loader<'_>>) -> Result<()> {
    let Args { target, out, format, sql, codec, shard_bytes, functions, json } = args;
    let mut session = target.session_with(functions.load(loader)?)?;
    let request = ExportRequest { out, format, sql, codec, shard_bytes };
    let report = watch_until(&STOP, |progress| export(&mut session, &request, progress))?;
    if json {
        return print_json(&report);
    }
    let files = match report.files.as_slice() {
        [first, second, _, _, _, ..] => {
            format!("{first}, {second} and {} more", report.files.len() - 2)
        }
        few => few.join(", "),
    };
    println!(
        "{}: {}, {}, in {files}",
        wavefeed_sql::printable(&request.out.to_string_lossy()),
        humanize::count(report.rows, "row"),
        humanize::duration(report.seconds)
    );
    Ok(())
}
