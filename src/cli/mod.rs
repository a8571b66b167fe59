//! The `wavefeed` command. Each file holds one subcommand, or a few small related ones.

#[macro_use]
mod terminal;

mod args;
mod bench;
mod build;
mod cluster;
mod completions;
mod doctor;
mod export;
mod functions;
mod history;
mod humanize;
mod maintenance;
mod output;
mod panics;
mod progress;
mod queries;
mod recipes;
mod report;
mod sql;
mod stats;
mod train;
mod user_functions;

use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Result, anyhow};
use clap::{CommandFactory, Parser, Subcommand};
use wavefeed_pipeline::BuildError;
use wavefeed_store::StoreError;

use terminal::{print_json, warn};

#[doc(hidden)]
pub use panics::{DEFECT, silence_panics};
pub use progress::ProgressDisplay;
pub use user_functions::Loader;

/// Turns audio into a versioned training set that you query with SQL and stream to a GPU
#[derive(Debug, Parser)]
#[command(name = "wavefeed", bin_name = "wavefeed", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "\
Examples:
  wavefeed stats audio/
  wavefeed build train.jsonl speech.lance --recipe kaldi-fbank
  wavefeed report speech.lance -o report.html
  wavefeed sql speech.lance \"SELECT id, mel FROM clips LIMIT 5\"";

#[derive(Debug, Subcommand)]
enum Command {
    Build(build::Args),
    Sql(sql::Args),
    Stats(stats::Args),
    Report(report::Args),
    Export(export::Args),
    Versions(history::Versions),
    Diff(history::Diff),
    Tag(history::Tag),
    Restore(history::Restore),
    Verify(maintenance::Verify),
    Gc(maintenance::Gc),
    Bench(bench::Args),
    Train(train::Args),
    Recipes(recipes::Args),
    Doctor(doctor::Args),
    Functions(functions::Args),
    Scheduler(cluster::Scheduler),
    Worker(cluster::Worker),
    Queries(queries::Args),
    Completions(completions::Args),
}

/// Runs the command. `args` starts with the program's name. Returns the exit status: 0 for success,
/// 1 for a failure, or 2 for a usage error.
pub fn main(args: impl IntoIterator<Item = OsString>) -> u8 {
    main_with(args, None)
}

/// As [`main`], with a loader for the files of `--functions`.
pub fn main_with(args: impl IntoIterator<Item = OsString>, loader: Option<Loader<'_>>) -> u8 {
    let args: Vec<_> = args.into_iter().collect();
    let is_control = |c: char| c.is_control() && c != '\n';
    let command = match Cli::try_parse_from(&args) {
        Ok(cli) => cli.command,
        // clap's message repeats the argument, which may be a file name with control characters.
        Err(usage) if args.iter().any(|arg| arg.to_string_lossy().contains(is_control)) => {
            eprintln!("{}", terminal::printable_lines(&usage.to_string()));
            return usage.exit_code() as u8;
        }
        Err(usage) => {
            // There is nowhere left to report a failure to print.
            let _ = usage.print();
            return usage.exit_code() as u8;
        }
    };
    wavefeed_files::raise_open_limit();
    silence_panics();
    let outcome = catch_unwind(AssertUnwindSafe(|| run(command, loader)));
    let Err(error) = outcome.unwrap_or_else(|_| Err(anyhow!(DEFECT))) else { return 0 };
    terminal::print_error(&error);
    let is_usage = matches!(error.downcast_ref(), Some(BuildError::Request(_)))
        || matches!(error.downcast_ref(), Some(StoreError::NoEarlierVersion { .. }));
    if is_usage { 2 } else { 1 }
}

fn run(command: Command, loader: Option<Loader<'_>>) -> Result<()> {
    match command {
        Command::Build(args) => build::run(args, loader),
        Command::Sql(args) => sql::run(args, loader),
        Command::Stats(args) => stats::run(args),
        Command::Report(args) => report::run(args),
        Command::Export(args) => export::run(args, loader),
        Command::Versions(args) => history::versions(args),
        Command::Diff(args) => history::diff(args),
        Command::Tag(args) => history::tag(args),
        Command::Restore(args) => history::restore(args),
        Command::Verify(args) => maintenance::verify(args),
        Command::Gc(args) => maintenance::gc(args),
        Command::Bench(args) => bench::run(args, loader),
        Command::Train(args) => train::run(args),
        Command::Recipes(args) => recipes::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Functions(args) => functions::run(args),
        Command::Scheduler(args) => cluster::scheduler(args),
        Command::Worker(args) => cluster::worker(args, loader),
        Command::Queries(args) => queries::run(args),
        Command::Completions(args) => completions::run(args, Cli::command()),
    }
}
