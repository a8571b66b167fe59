//! `wavefeed stats`.

use std::sync::Arc;

use anyhow::Result;
use arrow::array::{ArrayRef, Float64Array, RecordBatch, StringArray, UInt64Array};
use indicatif::HumanCount;
use serde::Deserialize;
use serde_json::{Map, json};
use wavefeed_feed::Share;
use wavefeed_report::json_rows;
use wavefeed_sql::Scope;

use super::args::Target;
use super::{print_json, terminal, warn};
use crate::cli::output::{OutputFormat, write_rows};

const BAR_WIDTH: u64 = 40;

/// Show hours, duration percentiles and a histogram
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    #[command(flatten)]
    target: Target,
    /// Also give a line for each value of this column or expression
    #[arg(long, value_name = "COLUMN")]
    by: Option<String>,
    /// Count only the rows that pass this condition
    #[arg(long = "where", value_name = "SQL")]
    filter: Option<String>,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  wavefeed stats audio/
  wavefeed stats speech.lance --by speaker --where \"split = 'train'\"
  wavefeed stats mix.toml       # each dataset's share, and how often it repeats
  wavefeed queries histogram    # the SQL behind it";

pub(super) fn run(args: Args) -> Result<()> {
    let mut session = args.target.session()?;
    terminal::print_detected(session.detected());
    let statistics = session.statistics(&Scope { by: args.by, filter: args.filter })?;
    session.unreadable_warning().iter().for_each(warn);
    let (total, histogram) =
        (json_rows(&statistics.total)?.pop(), json_rows(&statistics.histogram)?);
    if args.json {
        let mut result = total.unwrap_or_else(|| {
            Map::from_iter(["clips", "seconds", "hours"].map(|key| (key.into(), json!(0))))
        });
        result
            .insert("groups".into(), json!(statistics.groups.as_ref().map(json_rows).transpose()?));
        result.insert("histogram".into(), json!(histogram));
        result.extend(statistics.datasets.map(|shares| ("datasets".into(), json!(shares))));
        return print_json(&result);
    }
    if total.is_none() {
        println!("No clips.");
        return Ok(());
    }
    let shares = statistics.datasets.as_deref().map(shares_table).transpose()?;
    for table in shares.into_iter().chain(statistics.groups).chain([statistics.total]) {
        write_rows(
            &table.schema(),
            [Ok(table)].into_iter(),
            OutputFormat::Table,
            terminal::results(),
        )?;
    }
    print_histogram(&serde_json::from_value::<Vec<Bin>>(json!(histogram))?);
    Ok(())
}

fn shares_table(shares: &[Share]) -> Result<RecordBatch> {
    let counts =
        |of: fn(&Share) -> u64| Arc::new(UInt64Array::from_iter_values(shares.iter().map(of)));
    let numbers =
        |of: fn(&Share) -> f64| Arc::new(Float64Array::from_iter_values(shares.iter().map(of)));
    let names = StringArray::from_iter_values(shares.iter().map(|it| &it.dataset));
    Ok(RecordBatch::try_from_iter([
        ("dataset", Arc::new(names) as ArrayRef),
        ("version", counts(|it| it.version)),
        ("clips", counts(|it| it.clips as u64)),
        ("hours", numbers(|it| it.seconds / 3600.0)),
        ("share", numbers(|it| it.share)),
        ("repeats", numbers(|it| it.repeats)),
    ])?)
}

#[derive(Deserialize)]
struct Bin {
    from_seconds: f64,
    to_seconds: f64,
    clips: u64,
}

fn print_histogram(bins: &[Bin]) {
    let most = bins.iter().map(|bin| bin.clips).max().unwrap_or(0).max(1);
    let is_fine = bins.iter().any(|bin| bin.to_seconds - bin.from_seconds < 0.009);
    let digits = if is_fine { 3 } else { 2 };
    for Bin { from_seconds, to_seconds, clips } in bins {
        let bar = "█".repeat((clips * BAR_WIDTH).div_ceil(most) as usize);
        println!(
            "{from_seconds:>8.digits$} – {to_seconds:>8.digits$} s {:>10} {bar}",
            HumanCount(*clips).to_string()
        );
    }
}
