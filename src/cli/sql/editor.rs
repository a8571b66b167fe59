//! SQL support for the line editor: detecting the end of a statement, and tab completion.

use itertools::Itertools;
use rustyline::completion::Completer;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper, Result};
use wavefeed_sql::{Names, statements};
use wavefeed_udfs::find_function;

#[rustfmt::skip]
const KEYWORDS: &[&str] = &[
    "BETWEEN", "CASE", "DESC", "DESCRIBE", "DISTINCT", "ELSE", "EXCEPT", "EXPLAIN", "FROM", "GROUP BY",
    "HAVING", "ILIKE", "JOIN", "LIKE", "LIMIT", "NULL", "ORDER BY", "PARTITION BY", "SELECT",
    "SHOW TABLES", "THEN", "UNION", "USING", "WHEN", "WHERE", "WITH",
];

pub(super) struct SqlHelper(pub(super) Names);

/// Whether a line is one of the usual commands that leave a SQL shell.
pub(super) fn is_quit(text: &str) -> bool {
    matches!(text.trim().trim_end_matches(';').to_lowercase().as_str(), "exit" | "quit" | "\\q")
}

impl Validator for SqlHelper {
    fn validate(&self, context: &mut ValidationContext<'_>) -> Result<ValidationResult> {
        let is_whole = statements(context.input()).is_some() || is_quit(context.input());
        Ok(if is_whole { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Completer for SqlHelper {
    type Candidate = String;

    fn complete(&self, line: &str, at: usize, _: &Context<'_>) -> Result<(usize, Vec<String>)> {
        let before = line[..at].trim_end_matches(is_in_name);
        let typed = line[before.len()..at].to_lowercase();
        let matching = |names: Vec<String>| -> Vec<String> {
            let fits =
                |name: &String| name.trim_start_matches('"').to_lowercase().starts_with(&typed);
            names.into_iter().filter(fits).unique().collect()
        };
        let Names { tables, columns, functions } = &self.0;
        let previous = before.split_whitespace().next_back().unwrap_or_default().to_lowercase();
        if matches!(previous.as_str(), "from" | "join" | "describe") {
            return Ok((
                before.len(),
                matching(tables.iter().filter_map(|name| quote(name)).collect()),
            ));
        }

        let ours = functions.iter().filter(|name| find_function(name).is_some());
        let calls = |names: Vec<&String>| names.iter().map(|name| format!("{name}(")).collect_vec();
        let is_uppercase = line[before.len()..at].contains(char::is_uppercase);
        let keywords = KEYWORDS
            .iter()
            .map(|word| if is_uppercase { word.to_string() } else { word.to_lowercase() });
        let (columns, keywords) =
            (columns.iter().filter_map(|name| quote(name)).collect(), keywords.collect());
        // The first kind with a match wins, so that DataFusion's many functions do not bury ours.
        let kinds = match is_uppercase || before.trim().is_empty() {
            true => [keywords, columns, calls(functions.iter().collect())],
            false => [
                [named_arguments(before), columns, calls(ours.collect())].concat(),
                keywords,
                calls(functions.iter().collect()),
            ],
        };
        let found = kinds.into_iter().map(matching).find(|found| !found.is_empty());
        Ok((before.len(), found.unwrap_or_default()))
    }
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Quotes an identifier if it needs quotes. Returns `None` if it has control characters.
fn quote(name: &str) -> Option<String> {
    let is_bare = name.chars().all(|c| is_in_name(c) && !c.is_uppercase())
        && !name.starts_with(char::is_numeric);
    let quoted =
        if is_bare { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) };
    (!name.contains(char::is_control)).then_some(quoted)
}

/// `n_mels => ` and the like, after a comma in a call of one of our functions.
fn named_arguments(before: &str) -> Vec<String> {
    let mut depth = 0;
    let opening = before.rfind(|c| {
        depth += i32::from(c == ')') - i32::from(c == '(');
        depth < 0
    });
    let name = opening.and_then(|at| before[..at].rsplit(|c| !is_in_name(c)).next());
    let function = name.filter(|_| before.trim_end().ends_with(',')).and_then(find_function);
    let params = function.into_iter().flat_map(|function| function.params().skip(1));
    params.filter(|param| !param.hidden).map(|param| format!("{} => ", param.name)).collect()
}

impl Hinter for SqlHelper {
    type Hint = String;
}

impl Highlighter for SqlHelper {}

impl Helper for SqlHelper {}
