//! Fills in the page's template.

use indicatif::{DecimalBytes, HumanCount};
use minijinja::{Environment, Error, Output, State, UndefinedBehavior, Value, escape_formatter};
use serde::Serialize;
use wavefeed_sql::printable;

use crate::humanize::{count, figure, percent, span, span_beside};

const TEMPLATE: &str = include_str!("../page/report.html");
const HEAD: &str = include_str!("../page/head.html");
const STYLE: &str = include_str!("../page/report.css");

/// The first bytes of every report.
const OPENING: &str = "<!doctype html>\n<!-- wavefeed report -->";

/// Longer text is truncated, since a transcript may be a whole book.
const MAX_CHARS: usize = 300;

/// Whether a file that starts with these bytes is a report, and so is safe to overwrite.
pub fn is_report(start: &[u8]) -> bool {
    start.starts_with(OPENING.as_bytes())
}

pub(crate) fn render(report: &impl Serialize) -> Result<String, Error> {
    // The `.html` suffix turns on minijinja's auto-escaping.
    Ok(format!("{OPENING}\n{}", environment().render_named_str("report.html", TEMPLATE, report)?))
}

/// A table to put into another page.
pub(crate) fn render_head(head: &impl Serialize) -> Result<String, Error> {
    environment().render_named_str("head.html", HEAD, head)
}

fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_trim_blocks(true);
    environment.set_lstrip_blocks(true);
    environment.set_formatter(format);
    environment.add_global("style", Value::from_safe_string(STYLE.to_owned()));
    environment.add_global("wavefeed_version", env!("CARGO_PKG_VERSION"));
    environment.add_filter("bytes", |bytes: u64| DecimalBytes(bytes).to_string());
    environment.add_filter("digits", |number: u64| HumanCount(number).to_string());
    environment.add_filter("figure", figure);
    environment.add_filter("of", count);
    environment.add_filter("percent", percent);
    environment.add_filter("span", span);
    environment.add_filter("span_beside", span_beside);
    environment
}

/// Truncates text and makes its control characters visible, before HTML escaping.
fn format(out: &mut Output<'_>, state: &State<'_, '_>, value: &Value) -> Result<(), Error> {
    let Some(text) = value.as_str().filter(|_| !value.is_safe()) else {
        return escape_formatter(out, state, value);
    };
    let shown = match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{}…", printable(&text[..end])),
        None => printable(text).into_owned(),
    };
    escape_formatter(out, state, &shown.into())
}
