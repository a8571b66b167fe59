//! `wavefeed verify` and `gc`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use indicatif::DecimalBytes;
use itertools::Itertools;
use wavefeed_sql::printable;
use wavefeed_store::GcOptions;

use super::humanize::count;
use super::print_json;
use super::progress::watch;

/// Check every payload against its checksum
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  wavefeed verify speech.lance || wavefeed build speech.lance")]
pub(super) struct Verify {
    /// The dataset's folder
    dataset: PathBuf,
    /// The version or tag to check [default: the newest]
    #[arg(long, value_name = "VERSION|TAG")]
    at: Option<String>,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
}

pub(super) fn verify(args: Verify) -> Result<()> {
    let result =
        watch(|progress| wavefeed_store::verify(&args.dataset, args.at.as_deref(), progress))?;
    let payloads = count(result.payloads, "payload");
    match result.damaged.as_slice() {
        _ if args.json => print_json(&result)?,
        [] => println!(
            "Version {} is intact: {payloads}, {}",
            result.version,
            DecimalBytes(result.bytes)
        ),
        damaged => damaged.iter().for_each(|cell| {
            println!("{}", printable(&format!("{} ({}): {}", cell.id, cell.column, cell.problem)))
        }),
    }
    if !result.damaged.is_empty() {
        bail!(
            "{} of {payloads} are damaged; `wavefeed build {}` computes them again",
            result.damaged.len(),
            args.dataset.display()
        );
    }
    Ok(())
}

/// Free the space of old versions. Recent, tagged and open versions and unfinished builds are kept
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  wavefeed gc speech.lance --dry-run\n  wavefeed gc speech.lance --keep 3"
)]
pub(super) struct Gc {
    /// The dataset's folder
    dataset: PathBuf,
    /// Keep this many of the newest versions, and drop the others however recent they are
    #[arg(long, value_name = "N")]
    keep: Option<NonZeroUsize>,
    /// Drop only versions superseded at least this many days ago [default: 14, or 0 with --keep]
    #[arg(long, value_name = "DAYS", value_parser = days)]
    older_than: Option<Duration>,
    /// Drop the work of unfinished builds too
    #[arg(long)]
    unfinished: bool,
    /// Say what would be dropped, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
}

const DAY: Duration = Duration::from_secs(24 * 3600);

fn days(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse::<f64>().map(|days| days * DAY.as_secs_f64());
    seconds
        .ok()
        .and_then(|it| Duration::try_from_secs_f64(it).ok())
        .ok_or("give a number of days, 0 or more")
}

pub(super) fn gc(args: Gc) -> Result<()> {
    let options = GcOptions {
        keep: args.keep.map_or(1, usize::from),
        older_than: args.older_than.unwrap_or(if args.keep.is_some() {
            Duration::ZERO
        } else {
            14 * DAY
        }),
        unfinished: args.unfinished,
        dry_run: args.dry_run,
    };
    let report = watch(|progress| wavefeed_store::gc(&args.dataset, options, progress))?;
    if args.json {
        return print_json(&report);
    }
    let (versions, packs) = (
        count(report.versions_removed.len() as u64, "version"),
        count(report.packs_removed, "pack"),
    );
    let verb = if args.dry_run { "Would free" } else { "Freed" };
    println!(
        "{verb} {}: {versions} and {packs}, {} of them by repacking",
        DecimalBytes(report.bytes_freed),
        report.packs_repacked
    );
    if report.bytes_unfinished > 0 {
        println!(
            "Kept for unfinished builds: {}, which --unfinished drops",
            DecimalBytes(report.bytes_unfinished)
        );
    }
    if !report.versions_recent.is_empty() {
        println!(
            "Kept because they are recent: versions {}, which --older-than 0 drops",
            report.versions_recent.iter().join(", ")
        );
    }
    for (version, tags) in &report.versions_tagged {
        println!("Kept for its tags: version {version} ({})", printable(&tags.join(", ")));
    }
    if !report.versions_in_use.is_empty() {
        println!(
            "Kept because they are open: versions {}",
            report.versions_in_use.iter().join(", ")
        );
    }
    Ok(())
}
