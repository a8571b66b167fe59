//! `wavefeed report`.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use indicatif::{DecimalBytes, ProgressBar, ProgressStyle};
use serde_json::json;
use wavefeed_feed::FeedOptions;
use wavefeed_report::{Inspect, Report, ReportRequest, is_report};
use wavefeed_sql::{FeedSpec, Recipe, Scope, printable};

use super::args::Target;
use super::{print_json, warn};

/// Write a self-contained HTML page with plots, outliers, spectrograms and playable samples
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    #[command(flatten)]
    target: Target,
    /// The HTML file to write
    #[arg(short, long, value_name = "FILE", default_value = "report.html", value_parser = super::args::local_path())]
    output: PathBuf,
    /// Replace the output file even if it is not a report
    #[arg(long)]
    overwrite: bool,
    /// Show and play rows before and after this feed's query
    #[arg(long, value_name = "SQL", alias = "sql", allow_hyphen_values = true)]
    feed: Option<String>,
    /// Like --feed, with this recipe's training feed
    #[arg(long, value_name = "NAME|PATH", conflicts_with = "feed")]
    recipe: Option<OsString>,
    /// Also give hours for each value of this column or expression
    #[arg(long, value_name = "COLUMN")]
    by: Option<String>,
    /// Describe only the rows that pass this condition
    #[arg(long = "where", value_name = "SQL")]
    filter: Option<String>,
    /// Clips to show and play
    #[arg(long, value_name = "N", default_value_t = 6, value_parser = clap::value_parser!(u16).range(..=200))]
    samples: u16,
    /// Clips to check for silence, clipping and decode errors [default: up to 5,000 or five hours]
    #[arg(long, value_name = "N|all")]
    inspect: Option<Inspect>,
    /// Also print the page's figures as one JSON object
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  wavefeed report speech.lance -o report.html
  wavefeed report audio/ --inspect all
  wavefeed report speech.lance --feed \"SELECT spec_augment(cmvn(mel)) AS x FROM clips\"";

pub(super) fn run(args: Args) -> Result<()> {
    let (path, name) = (&args.output, args.output.display().to_string());
    if !args.overwrite && is_other_file(path) {
        bail!(
            "{name} is not a report, and was left as it is; name another file, or add --overwrite"
        );
    }
    let given = args.feed.map(|sql| FeedSpec { sql, options: FeedOptions::default() });
    let of_recipe = args.recipe.map(|recipe| Recipe::find(recipe)?.feed("train")).transpose()?;
    let request = ReportRequest {
        title: args.target.name(),
        scope: Scope { by: args.by, filter: args.filter },
        feed: given.or(of_recipe),
        samples: args.samples.into(),
        inspect: args.inspect.unwrap_or_default(),
    };

    let session = args.target.session()?;
    let style = ProgressStyle::with_template("{bar:24} {human_pos}/{human_len} clips inspected")?;
    let bar = ProgressBar::no_length().with_style(style);
    let report = Report::of(session, &request, &|clips| {
        bar.set_length(clips as u64);
        bar.inc(1);
    });
    bar.finish_and_clear();
    let report = report?;
    report.warning().iter().for_each(warn);

    let page = report.html()?;
    let write = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, &page)
    };
    write().with_context(|| format!("cannot write {name}"))?;
    if args.json {
        return print_json(
            &json!({ "path": name, "bytes": page.len(), "figures": report.figures() }),
        );
    }
    println!("Wrote {} ({})", printable(&name), DecimalBytes(page.len() as u64));
    Ok(())
}

/// Whether `path` is a file that is neither empty nor a report, and so must not be overwritten.
fn is_other_file(path: &Path) -> bool {
    let mut start = Vec::new();
    let mut read = || File::open(path)?.take(100).read_to_end(&mut start);
    path.is_file() && (read().is_err() || !(start.is_empty() || is_report(&start)))
}
