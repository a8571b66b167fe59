//! `wavefeed versions`, `diff`, `tag` and `restore`.

use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;
use wavefeed_report::json_rows;
use wavefeed_sql::{Dataset, printable};
use wavefeed_store::Store;

use super::humanize::count;
use super::progress::watch;
use super::{print_json, sql};
use crate::cli::output::OutputFormat;

/// How many added, removed and changed ids `diff` lists without `--json`.
const LISTED_IDS: usize = 10;

/// List a dataset's versions
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  wavefeed versions speech.lance")]
pub(super) struct Versions {
    /// The dataset's folder
    dataset: PathBuf,
    /// Print the result as one JSON object, with each recipe in full
    #[arg(long)]
    json: bool,
}

const VERSIONS: &str = "
    SELECT version, to_char(time, '%Y-%m-%d %H:%M:%S') AS \"time (UTC)\", action, tags,
           coalesce(recipe, left(regexp_replace(trim(sql), '\\s+', ' ', 'g'), 32) || '…') AS recipe,
           rows, '+' || rows_added || ' -' || rows_removed AS \"± rows\", round(hours, 3) AS hours,
           '+' || round(hours_added, 3) || ' -' || round(hours_removed, 3) AS \"± hours\", rejected
    FROM versions";

pub(super) fn versions(args: Versions) -> Result<()> {
    // Opens the newest readable version, since users need this list when the newest is damaged.
    let readable = Store::open(&args.dataset)?.latest()?.map(|it| it.version().to_string());
    let mut session = Dataset::open(&args.dataset, readable.as_deref())?.session()?;
    match args.json {
        true => print_json(
            &json!({ "versions": json_rows(&session.sql("SELECT * FROM versions")?.collect_all()?)? }),
        ),
        false => sql::execute(&mut session, VERSIONS, OutputFormat::Table),
    }
}

/// Show what differs between two versions
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  wavefeed diff speech.lance\n  wavefeed diff speech.lance v1 4"
)]
pub(super) struct Diff {
    /// The dataset's folder
    dataset: PathBuf,
    /// The earlier version or tag [default: the one before TO]
    from: Option<String>,
    /// The later version or tag [default: the newest]
    to: Option<String>,
    /// Print the result as one JSON object, with every id
    #[arg(long)]
    json: bool,
}

pub(super) fn diff(args: Diff) -> Result<()> {
    let diff = wavefeed_store::diff(&args.dataset, args.from.as_deref(), args.to.as_deref())?;
    if args.json {
        return print_json(&diff);
    }
    let rows = |ids: usize| count(ids as u64, "row");
    let (added, removed, changed) =
        (rows(diff.added.len()), diff.removed.len(), diff.changed.len());
    println!(
        "From version {} to {}: {added} added, {removed} removed, {changed} changed",
        diff.from, diff.to
    );
    diff.columns_added.iter().for_each(|column| println!("column {}: added", printable(column)));
    diff.columns_removed
        .iter()
        .for_each(|column| println!("column {}: removed", printable(column)));
    for (column, changed) in &diff.columns_changed {
        println!("column {}: changed in {}", printable(column), count(*changed, "row"));
    }
    if let Some([before, after]) = diff.seeds {
        println!("seed: {before}, then {after}");
    }
    for (when, recipe) in ["before", "after"].iter().zip(diff.recipes.iter().flatten()) {
        println!("recipe {when}: {}", printable(&recipe.split_whitespace().join(" ")));
    }
    let changes: Vec<_> = diff
        .changed
        .iter()
        .map(|change| format!("{} ({})", change.id, change.columns.join(", ")))
        .collect();
    for (sign, ids) in [('+', &diff.added), ('-', &diff.removed), ('~', &changes)] {
        ids.iter().take(LISTED_IDS).for_each(|id| println!("{sign} {}", printable(id)));
        if ids.len() > LISTED_IDS {
            println!("{sign} … and {} more, which --json lists", ids.len() - LISTED_IDS);
        }
    }
    Ok(())
}

/// Name a version. gc never drops a tagged version
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  wavefeed tag speech.lance v1\n  wavefeed tag speech.lance paper --at 3"
)]
pub(super) struct Tag {
    /// The dataset's folder
    dataset: PathBuf,
    /// The tag
    name: String,
    /// The version to name [default: the newest]
    #[arg(long, value_name = "VERSION|TAG")]
    at: Option<String>,
    /// Remove the tag
    #[arg(long, conflicts_with = "at")]
    delete: bool,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
}

pub(super) fn tag(args: Tag) -> Result<()> {
    let version = watch(|progress| match args.delete {
        true => wavefeed_store::untag(&args.dataset, &args.name, progress).map(|()| None),
        false => {
            wavefeed_store::tag(&args.dataset, &args.name, args.at.as_deref(), progress).map(Some)
        }
    })?;
    match version {
        _ if args.json => print_json(&json!({ "tag": args.name, "version": version }))?,
        Some(version) => println!("{} names version {version}", args.name),
        None => println!("Removed the tag {}", args.name),
    }
    Ok(())
}

/// Make an earlier version the newest again
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  wavefeed restore speech.lance v1")]
pub(super) struct Restore {
    /// The dataset's folder
    dataset: PathBuf,
    /// The version or tag to go back to
    #[arg(value_name = "VERSION|TAG")]
    version: String,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
}

pub(super) fn restore(args: Restore) -> Result<()> {
    let version =
        watch(|progress| wavefeed_store::restore(&args.dataset, &args.version, progress))?;
    if args.json {
        return print_json(&json!({ "version": version }));
    }
    println!("{} is at version {version}, which equals {}", args.dataset.display(), args.version);
    Ok(())
}
