//! `wavefeed bench`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::HumanCount;
use serde::Serialize;
use wavefeed_feed::{Feed, FeedOptions, Stats};
use wavefeed_sql::{FeedSpec, Recipe};

use super::args::ExtraTables;
use super::print_json;
use super::user_functions::{FunctionFiles, Loader};

/// Measure a feed's speed with no model, and show where its time goes
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The dataset's folder, or the TOML file of a mix
    dataset: PathBuf,
    /// The feed's query
    #[arg(
        long,
        value_name = "FEED",
        allow_hyphen_values = true,
        required_unless_present = "recipe",
        conflicts_with = "recipe",
        requires = "batching"
    )]
    sql: Option<String>,
    /// Measure this recipe's training feed
    #[arg(long, value_name = "NAME|PATH")]
    recipe: Option<OsString>,
    /// Rows in a batch
    #[arg(long, value_name = "N", group = "batching")]
    batch_size: Option<usize>,
    /// The limit on a batch's seconds of audio, padding included
    #[arg(long, value_name = "SECONDS", group = "batching")]
    batch_seconds: Option<f64>,
    /// Threads that make batches [default: one for each core, up to 16]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Shuffle runs of this many neighbouring rows, for a slow disk
    #[arg(long, value_name = "N")]
    block_size: Option<usize>,
    /// Fetch extents of many rows, and shuffle within windows of those [default: for a bucket]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    large_reads: Option<bool>,
    /// The size of a window [default: 256 MiB]
    #[arg(long, value_name = "BYTES")]
    window_bytes: Option<u64>,
    /// Cache reads from S3 in this local folder
    #[arg(long, value_name = "FOLDER")]
    cache_dir: Option<PathBuf>,
    /// The cache's size limit [default: 10 GiB]
    #[arg(long, value_name = "BYTES", requires = "cache_dir")]
    cache_bytes: Option<u64>,
    /// How long to measure
    #[arg(long, value_name = "SECONDS", default_value = "3", value_parser = duration)]
    seconds: Duration,
    /// The version or tag of the dataset [default: the newest]
    #[arg(long, value_name = "VERSION|TAG")]
    at: Option<String>,
    #[command(flatten)]
    tables: ExtraTables,
    #[command(flatten)]
    functions: FunctionFiles,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  wavefeed bench speech.lance --sql \"SELECT crop(mel, 160) AS x FROM clips\" --batch-size 96
  wavefeed bench words.lance --recipe marblenet";

#[derive(Serialize)]
struct Measurement {
    items_per_second: f64,
    seconds: f64,
    /// Includes the time to open the dataset.
    seconds_to_first_batch: f64,
    #[serde(flatten)]
    stats: Stats,
}

fn duration(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

pub(super) fn run(args: Args, loader: Option<Loader<'_>>) -> Result<()> {
    let FeedSpec { sql, mut options } = match args.recipe {
        Some(recipe) => Recipe::find(recipe)?.feed("train")?,
        None => FeedSpec { sql: args.sql.unwrap_or_default(), options: FeedOptions::default() },
    };
    if args.batch_size.is_some() {
        (options.length, options.max_batch_size) = (None, None);
    }
    if args.batch_size.is_some() || args.batch_seconds.is_some() {
        (options.batch_size, options.batch_seconds) = (args.batch_size, args.batch_seconds);
    }
    options.block_size = args.block_size.or(options.block_size);
    options.large_reads = args.large_reads.or(options.large_reads);
    options.window_bytes = args.window_bytes.or(options.window_bytes);
    if args.cache_dir.is_some() {
        (options.cache_dir, options.cache_bytes) = (args.cache_dir, args.cache_bytes);
    }
    let options =
        FeedOptions { threads: args.threads, rank: Some(0), world_size: Some(1), ..options };
    let functions = args.functions.load(loader)?;
    let opened = Instant::now();
    let session = args.tables.session(&args.dataset, args.at.as_deref(), functions)?;
    let result = measure(session.feed(&sql, &[], &options)?, opened, args.seconds)?;
    if args.json {
        return print_json(&result);
    }

    let Measurement { items_per_second, seconds, seconds_to_first_batch, stats } = result;
    let (speed, batches) = (HumanCount(items_per_second as u64), HumanCount(stats.batches));
    println!(
        "{speed} items a second ({batches} batches in {seconds:.1} s; the first after {seconds_to_first_batch:.2} s)"
    );
    println!("The consumer waited {:.2} s. The feed's threads spent:", stats.waited.as_secs_f64());
    let mut stages = stats.functions;
    stages.extend([("reading".into(), stats.reading), ("collating".into(), stats.collating)]);
    stages.sort_by_key(|(_, time)| std::cmp::Reverse(*time));
    let total: Duration = stages.iter().map(|(_, time)| *time).sum();
    for (stage, time) in stages {
        println!(
            "  {stage:<16} {:>7.3} s {:>5.1}%",
            time.as_secs_f64(),
            100.0 * time.div_duration_f64(total)
        );
    }
    Ok(())
}

fn measure(mut feed: Feed, opened: Instant, length: Duration) -> Result<Measurement> {
    let (started, mut first) = (Instant::now(), None);
    let seconds = 'epochs: loop {
        for batch in feed.epoch() {
            batch?;
            first.get_or_insert(opened.elapsed());
            if started.elapsed() >= length {
                break 'epochs started.elapsed().as_secs_f64();
            }
        }
    };
    let (stats, seconds_to_first_batch) = (feed.stats(), first.unwrap_or_default().as_secs_f64());
    Ok(Measurement {
        items_per_second: stats.rows as f64 / seconds,
        seconds,
        seconds_to_first_batch,
        stats,
    })
}
