//! Tables with a header, separated by tabs, pipes, semicolons or commas.

use std::cmp::Reverse;
use std::path::Path;

use itertools::Itertools;

use super::record::{Field, Splitter, UnclosedQuote, split_plain};
use super::text::{Blocks, Head, MAX_LINE};
use crate::error::{ManifestError, Problem, Result, quoted};
use crate::table::{Kind, Table, TableBuilder, roles};

pub(crate) const SEPARATORS: &[char] = &['\t', '|', ';', ','];

/// How many lines are searched for the header.
const HEADER_LINES: usize = 30;

const MAX_LINES_IN_A_RECORD: usize = 1000;

const UNCLOSED: &str =
    "a quote opens here and is not closed; put the field in quotes and double the quotes inside it";

/// A table's header.
#[derive(Clone, Debug)]
pub(crate) struct Header {
    pub(crate) separator: char,
    line: usize,
    /// In lower case and with underscores for spaces, so that SQL can use them without quotes.
    names: Vec<String>,
    is_quoted: bool,
    is_comment: bool,
}

impl Header {
    /// Finds the header: the first line that names a path column and has only narrower lines
    /// (titles) above it, or else the first line that is at least as wide as the next.
    pub(crate) fn find(head: &Head, separators: &[char]) -> Option<Self> {
        let candidates = |&separator: &char| {
            let mut splitter = Splitter::new(separator);
            let lines = head
                .lines()
                .take(HEADER_LINES)
                .map(|(line, text)| Self::of(line, text, &mut splitter));
            lines.filter(|header| header.width() > 0 && !header.is_comment).collect_vec()
        };
        let candidates = separators.iter().map(candidates).collect_vec();
        let with_paths = candidates.iter().flat_map(|lines| {
            lines.iter().enumerate().filter(|&(index, header)| {
                header.names_paths()
                    && lines[..index].iter().all(|title| title.width() < header.width())
            })
        });
        let widest = candidates.iter().filter_map(|lines| {
            let is_header = |&(index, header): &(usize, &Self)| {
                header.width() > 1
                    && lines
                        .get(index + 1)
                        .is_none_or(|next| next.names.len() <= header.names.len())
            };
            lines.iter().enumerate().find(is_header)
        });
        let found = with_paths
            .min_by_key(|(_, header)| (Reverse(header.width()), header.line))
            .or_else(|| widest.min_by_key(|(_, header)| (header.line, Reverse(header.width()))));
        found.map(|(_, header)| header).or_else(|| candidates.first()?.first()).cloned()
    }

    fn of(line: usize, text: &str, splitter: &mut Splitter) -> Self {
        let separator = splitter.separator;
        let fields = splitter.split(text).unwrap_or_else(|_| split_plain(text, separator));
        let name = |field: &Field<'_>| {
            let name = field.text.to_lowercase();
            let units = ["(s)", "[s]", "(sec)", "(seconds)"];
            units
                .iter()
                .find_map(|unit| name.strip_suffix(unit))
                .unwrap_or(&name)
                .split_whitespace()
                .join("_")
        };
        let is_quoted = fields.iter().any(|field| field.is_quoted);
        let is_comment = text.starts_with("# ");
        Self { separator, line, names: fields.iter().map(name).collect(), is_quoted, is_comment }
    }

    fn width(&self) -> usize {
        self.names.iter().filter(|name| !name.is_empty()).count()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.names().any(|known| known == name)
    }

    pub(crate) fn names_paths(&self) -> bool {
        self.names().any(roles::names_paths)
    }
}

/// Whether quotes in a file enclose fields or are text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Quoting {
    /// Quotes enclose fields in comma- and semicolon-separated files. With tabs or pipes they do so
    /// only if the whole file is quoted as a CSV writer or a spreadsheet would quote it.
    Usual,
    /// The format has no quoting. Quotes are text, unless a field that needs quoting shows that a
    /// spreadsheet saved the file.
    Unlikely,
    /// Quotes are text, unless the header is quoted too.
    Never,
}

/// Reads the table in a file whose separator is one of those given.
pub(crate) fn read(path: &Path, separators: &[char], quoting: Quoting) -> Result<Table> {
    let Some(header) = Header::find(&Head::of(path)?, separators) else {
        return Err(ManifestError::in_file(path, "the file is empty"));
    };
    let at_header = |problem| ManifestError::at_line(path, header.line, problem);
    if let Some(name) = header.names().filter(|name| !name.is_empty()).duplicates().next() {
        return Err(at_header(format!("two columns are called {}; rename one", quoted(name))));
    }
    let mut builder = TableBuilder::default();
    for name in header.names().filter(|name| !name.is_empty()) {
        builder.declare(name).map_err(at_header)?;
    }
    let is_quoted = match (quoting, header.separator) {
        (_, ',' | ';') => true,
        (Quoting::Never, _) => header.is_quoted,
        _ => header.is_quoted || is_written_with_quotes(path, &header, quoting),
    };
    records(path, &header, is_quoted, |line, fields| add_row(&mut builder, &header, line, fields))?;
    builder.finish(path)
}

fn is_written_with_quotes(path: &Path, header: &Header, quoting: Quoting) -> bool {
    // Spreadsheets quote fields with commas even in tab-separated files.
    let comma = if quoting == Quoting::Usual && header.separator == '\t' { ',' } else { '"' };
    let fits = |field: &Field<'_>| match field.is_quoted {
        true => {
            field.text.contains(['"', '\n', header.separator, comma])
                || quoting == Quoting::Unlikely && field.text.contains(',')
        }
        false => !field.text.contains('"'),
    };
    let mut is_needed = false;
    let checked = records(path, header, true, |_, fields| {
        is_needed |= fields.iter().any(|field| {
            field.is_quoted && field.text.contains(['"', '\n', header.separator, comma])
        });
        if fields.iter().all(fits) { Ok(()) } else { Err(Problem::new()) }
    });
    checked.is_ok() && is_needed
}

/// Visits the records under the header, with the line that each starts on.
fn records(
    path: &Path,
    header: &Header,
    is_quoted: bool,
    mut visit: impl FnMut(usize, &[Field<'_>]) -> Result<(), Problem>,
) -> Result<()> {
    let (mut splitter, mut open, mut first) = (Splitter::new(header.separator), String::new(), 0);
    for block in Blocks::of(path)? {
        for (line, text) in block?.lines().filter(|&(line, _)| line > header.line) {
            let is_continued = !open.is_empty();
            if is_continued {
                open.extend(["\n", text]);
            } else {
                first = line;
            }
            let split = match (is_quoted, is_continued) {
                (false, _) => Ok(split_plain(text, header.separator)),
                (true, false) => splitter.split(text),
                (true, true) if text.contains('"') => splitter.split(&open),
                (true, true) => Err(UnclosedQuote::NeedsNextLine),
            };
            match split {
                Ok(fields) => {
                    visit(first, &fields)
                        .map_err(|problem| ManifestError::at_line(path, first, problem))?;
                    open.clear();
                }
                Err(UnclosedQuote::NeedsNextLine) if !is_continued => open.push_str(text),
                Err(UnclosedQuote::NeedsNextLine)
                    if line - first < MAX_LINES_IN_A_RECORD && open.len() < MAX_LINE => {}
                Err(_) => return Err(ManifestError::at_line(path, first, UNCLOSED)),
            }
        }
    }
    if open.is_empty() { Ok(()) } else { Err(ManifestError::at_line(path, first, UNCLOSED)) }
}

fn add_row(
    builder: &mut TableBuilder,
    header: &Header,
    line: usize,
    fields: &[Field<'_>],
) -> Result<(), Problem> {
    let Some(last) = fields.iter().rposition(|field| !field.text.is_empty()) else { return Ok(()) };
    let named = header.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    // Editors trim trailing tabs, so a tab-separated row may be short.
    let is_short = fields.len() < named && header.separator != '\t';
    if is_short || last >= header.names.len() {
        return Err(format!(
            "the row has {} fields and the header on line {} has {named}; give every column a field, \
             and quote any that holds {:?}",
            fields.len(),
            header.line,
            header.separator
        ));
    }
    // Files joined by `cat` repeat their header.
    if fields.iter().zip(&header.names).all(|(field, name)| field.text.eq_ignore_ascii_case(name)) {
        return Ok(());
    }
    let kind = if header.separator == ';' { Kind::UntypedWithCommas } else { Kind::Untyped };
    builder.start_row(line)?;
    for (index, name) in header.names.iter().enumerate().take(fields.len()) {
        match (name.as_str(), &*fields[index].text) {
            ("", "") => {}
            ("", text) => builder.set(&format!("column_{}", index + 1), text, kind)?,
            (name, text) => builder.set(name, text, kind)?,
        }
    }
    Ok(())
}
