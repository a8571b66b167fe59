//! `wavefeed queries`.

use anyhow::{Context, Result};
use serde_json::json;
use wavefeed_sql::{Statistic, suggestion};

use super::humanize::first_sentence;
use super::print_json;

/// List the SQL behind stats and report, or print one query to run or change
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The query to print
    name: Option<String>,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  wavefeed queries
  wavefeed queries duplicates | wavefeed sql speech.lance --format csv
  wavefeed queries silent > mine.sql    # edit it, then: wavefeed sql audio/ < mine.sql";

pub(super) fn run(args: Args) -> Result<()> {
    let chosen = args.name.as_deref().map(find).transpose()?;
    let queries = chosen.map_or(Statistic::ALL, std::slice::from_ref);
    if args.json {
        let describe = |query: &Statistic| {
            json!({
                "name": query.name,
                "summary": summary(query),
                "sql": query.sql,
            })
        };
        return print_json(&json!({ "queries": Vec::from_iter(queries.iter().map(describe)) }));
    }
    match chosen {
        Some(query) => print!("{}", query.sql),
        None => queries.iter().for_each(|query| println!("{:<16} {}", query.name, summary(query))),
    }
    Ok(())
}

fn find(name: &str) -> Result<&'static Statistic> {
    Statistic::ALL.iter().find(|query| query.name == name).with_context(|| {
        let guess = suggestion(name, Statistic::ALL.iter().map(|query| query.name));
        format!("there is no query `{name}`; {guess}`wavefeed queries` lists them")
    })
}

/// The first sentence of the query's opening comment.
fn summary(query: &Statistic) -> &'static str {
    first_sentence(query.sql.lines().next().unwrap_or_default().trim_start_matches("-- "))
}
