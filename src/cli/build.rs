//! `wavefeed build`.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use indicatif::{DecimalBytes, HumanCount};
use itertools::Itertools;
use wavefeed_manifest::{Input, Source};
use wavefeed_pipeline::{ArraySlice, BuildReport, BuildRequest, Forecast, MaxRejects};
use wavefeed_sql::{Recipe, printable};

use super::args::SourceOptions;
use super::humanize::{count, duration};
use super::progress::watch;
use super::user_functions::{FunctionFiles, Loader};
use super::{print_json, warn};

/// Build a dataset, or compute just what is missing from it
#[derive(Debug, clap::Args)]
#[command(override_usage = USAGE, after_help = EXAMPLES)]
pub(super) struct Args {
    /// Manifests, folders, archives or datasets, each optionally as SPLIT=SOURCE; then the
    /// dataset's folder
    #[arg(required = true, value_name = "SOURCE… DATASET")]
    paths: Vec<OsString>,
    /// A built-in recipe, or a .sql file or recipe folder of your own
    #[arg(long, value_name = "NAME|PATH", conflicts_with = "sql")]
    recipe: Option<OsString>,
    /// The recipe as text: one SELECT from `manifest`, with a unique `id`
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    sql: Option<String>,
    /// Add a column that is computed from the stored ones, and keep it in later builds
    #[arg(long, value_name = "\"EXPRESSION AS NAME\"", allow_hyphen_values = true)]
    add: Vec<String>,
    /// Remove an added column
    #[arg(long, value_name = "NAME")]
    drop: Vec<String>,
    /// Say what would be computed and why, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// The seed of the recipe's random functions [default: the recorded seed, or 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    sources: SourceOptions,
    #[command(flatten)]
    functions: FunctionFiles,
    /// Worker threads [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Compute on the workers of this scheduler
    #[arg(long, value_name = "df://HOST:PORT")]
    cluster: Option<String>,
    /// Run task K of a job array of N, counted from 0, and commit nothing. The same build without
    /// --shard then commits the work of all tasks
    #[arg(long, value_name = "K/N", conflicts_with_all = ["cluster", "dry_run"])]
    shard: Option<ArraySlice>,
    /// How many rows may be rejected [default: 5% or ten, whichever is more, but never all]
    #[arg(long, value_name = "COUNT|PERCENT%")]
    max_rejects: Option<MaxRejects>,
    /// Commit even if the dataset loses over half its rows
    #[arg(long)]
    allow_shrink: bool,
    /// Commit even if moving audio files to other paths has changed their split
    #[arg(long)]
    allow_resplit: bool,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
}

const USAGE: &str = "wavefeed build [OPTIONS] SOURCE… DATASET (--recipe NAME|PATH | --sql TEXT)
       wavefeed build [OPTIONS] DATASET";

const EXAMPLES: &str = "\
Examples:
  wavefeed build train=train.jsonl valid=dev.jsonl speech.lance --recipe kaldi-fbank
  wavefeed build audio/ waves.lance --sql \"SELECT id, decode_audio(audio) AS wave FROM manifest\"
  wavefeed build speech.lance --dry-run    # from the recorded sources and recipe
  wavefeed build waves.lance --add \"rms_db(wave) AS level\"
  wavefeed build waves.lance --model vad=run/ --add \"vad(wave).label AS heard\"
  wavefeed build s3://corpus/train.jsonl s3://cache/speech.lance --recipe whisper --cluster df://10.0.0.5:50050";

pub(super) fn run(mut args: Args, loader: Option<Loader<'_>>) -> Result<()> {
    let request = BuildRequest {
        dataset: args.paths.pop().unwrap_or_default().into(),
        sources: args.paths.iter().map(|source| Input::Path(Source::parse(source))).collect(),
        tables: args.sources.tables.inputs(),
        recipe: args.recipe.map(Recipe::find).transpose()?.or(args.sql.map(Recipe::from_sql)),
        add: args.add,
        add_columns: None,
        drop: args.drop,
        functions: args.functions.load(loader)?,
        seed: args.seed,
        root: args.sources.root,
        manifest_format: args.sources.manifest_format,
        columns: args.sources.columns,
        threads: args.threads.map(usize::from),
        max_rejects: args.max_rejects.unwrap_or_default(),
        allow_shrink: args.allow_shrink,
        allow_resplit: args.allow_resplit,
        cluster: args.cluster,
        shard: args.shard,
    };
    let started = Instant::now();
    let action = if args.dry_run { wavefeed_pipeline::preview } else { crate::build };
    let report = watch(|progress| action(&request, progress))?;

    report
        .reject_examples
        .iter()
        .filter(|_| !args.dry_run)
        .for_each(|reject| warn(format!("left out {}: {}", reject.id, reject.reason)));
    if !report.reject_examples.is_empty() && !args.dry_run && args.shard.is_none() {
        let query = format!("wavefeed sql {} \"SELECT * FROM rejects\"", request.dataset.display());
        warn(format!("{} left out; see them with: {query}", count(report.rejected, "row")));
    }
    if !args.json {
        print_stages(&report);
    }
    match &report.dry_run {
        _ if args.json => print_json(&report)?,
        Some(forecast) => print_forecast(&report, forecast),
        None if report.waiting => println!(
            "This task is done for now: the next step needs the results of all tasks. When they are done, run the same job array again."
        ),
        None if args.shard.is_some() => println!(
            "This task is done: {} computed, {} reused, {} rejected. When all tasks are done, run the same build without --shard to commit them.",
            HumanCount(report.computed),
            HumanCount(report.reused),
            HumanCount(report.rejected)
        ),
        None => println!(
            "{} in {:.1} s",
            describe(&request.dataset, &report),
            started.elapsed().as_secs_f64()
        ),
    }
    Ok(())
}

fn describe(dataset: &Path, report: &BuildReport) -> String {
    let state = if report.committed { "is now at" } else { "is up to date at" };
    let size = format!(
        "{}, {} of audio, {}",
        count(report.rows, "row"),
        duration(report.audio_seconds),
        DecimalBytes(report.bytes)
    );
    format!("{} {state} version {}: {size}\n{}", dataset.display(), report.version, tally(report))
}

fn tally(report: &BuildReport) -> String {
    let counts = [
        ("computed", report.computed),
        ("reused", report.reused),
        ("removed", report.removed),
        ("rejected", report.rejected),
    ];
    counts.iter().map(|(what, rows)| format!("{} {what}", HumanCount(*rows))).join(", ")
}

/// Prints the stages and the filters in the order that they run.
fn print_stages(report: &BuildReport) {
    let print_filters = |after_stages: usize| {
        let lacks_values = report.dry_run.is_some()
            && report.stages[..after_stages].iter().any(|stage| stage.computed > 0);
        for filter in report.filters.iter().filter(|it| it.after_stages == after_stages) {
            let length = filter.seconds_dropped.filter(|seconds| *seconds > 0.0);
            let length = length.map(|it| format!(", {}", duration(it))).unwrap_or_default();
            let rows = count(filter.rows_dropped, "row");
            let outcome = match (lacks_values, filter.rows_dropped) {
                (true, 0) => "not known yet".into(),
                (true, _) => format!("dropped {rows}{length} so far"),
                (false, _) => format!("dropped {rows}{length}"),
            };
            println!("  filter {}: {outcome}", printable(&filter.condition));
        }
    };
    print_filters(0);
    for (stage, number) in report.stages.iter().zip(1..) {
        let computed = match (&report.dry_run, &stage.reason) {
            (None, _) => "computed".into(),
            (Some(_), None) => "to compute".into(),
            (Some(_), Some(reason)) => format!("to compute ({reason})"),
        };
        let mut counts = vec![
            format!("{} {computed}", HumanCount(stage.computed)),
            format!("{} reused", HumanCount(stage.reused)),
        ];
        counts.extend(
            (stage.rejected > 0).then(|| format!("{} rejected", HumanCount(stage.rejected))),
        );
        if stage.is_partial && report.dry_run.is_some() {
            counts.retain(|_| stage.rows > 0);
            counts.push("plus the rows that earlier stages have yet to give".into());
        }
        println!("Stage {number}, {}: {}", stage.functions.join(" and "), counts.join(", "));
        print_filters(number);
    }
}

fn print_forecast(report: &BuildReport, forecast: &Forecast) {
    let rows = count(report.rows, "row");
    match forecast.is_partial {
        true if report.rows == 0 => {
            return println!("The rows are known once the stages have run. Nothing was changed.");
        }
        true => println!(
            "Besides what the stages have yet to give, a build would give {rows}: {}",
            tally(report)
        ),
        false => println!("A build would give {rows}: {}", tally(report)),
    }
    for (column, reasons) in forecast.reasons.iter().filter(|(_, reasons)| !reasons.is_empty()) {
        let why = reasons
            .iter()
            .map(|(reason, cells)| format!("{} {reason}", HumanCount(*cells)))
            .join(", ");
        println!("  {}: {} ({why})", printable(column), count(reasons.values().sum(), "cell"));
    }
    let beside = match forecast.not_estimated.as_slice() {
        [] => String::new(),
        columns => format!(", and what your functions give for {}", printable(&columns.join(", "))),
    };
    println!(
        "It would write about {}{beside}. Nothing was changed.",
        DecimalBytes(forecast.bytes_to_write)
    );
}
