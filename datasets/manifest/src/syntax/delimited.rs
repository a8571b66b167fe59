//! Tables with a header, separated by tabs, pipes, semicolons or commas.

use itertools::Itertools;

use super::header::{column_name, without_comment_sign};
use super::record::{Field, Splitter, UnclosedQuote, split_plain};
use super::text::{Blocks, Head, MAX_LINE, TextFile};
use crate::ReadContext;
use crate::error::{ManifestError, Problem, Result, quoted};
use crate::table::{Kind, Table, TableBuilder};

pub(crate) use super::header::Header;

pub(crate) const SEPARATORS: &[char] = &['\t', '|', ';', ','];

const MAX_LINES_IN_A_RECORD: usize = 1000;

const UNCLOSED: &str =
    "a quote opens here and is not closed; put the field in quotes and double the quotes inside it";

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
pub(crate) fn read(
    path: impl Into<TextFile>,
    separators: &[char],
    quoting: Quoting,
) -> Result<Table> {
    let path = &path.into();
    let header = find_header(path, separators)?;
    if header.is_data() {
        let problem = "the table has no header, since this line is data; add a first line that names \
            its columns, such as `path,text`, or name them by position, as in --column path=column_1";
        return Err(ManifestError::at_line(path, header.line, problem));
    }
    read_under(&header, path, quoting)
}

/// Like [`read`], but a table without a header is read too if the user names columns by position.
pub(crate) fn read_source(
    path: &TextFile,
    separators: &[char],
    context: &ReadContext,
) -> Result<Table> {
    match find_header(path, separators)? {
        first if first.is_data() && context.has_numbered_columns() => {
            read_under(&first.numbered(), path, Quoting::Usual)
        }
        _ => read(path, separators, Quoting::Usual),
    }
}

fn find_header(path: &TextFile, separators: &[char]) -> Result<Header> {
    Header::find(&Head::of(path)?, separators)
        .ok_or_else(|| ManifestError::in_file(path, "the file is empty"))
}

fn read_under(header: &Header, path: &TextFile, quoting: Quoting) -> Result<Table> {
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
        _ => header.is_quoted || is_written_with_quotes(path, header, quoting),
    };
    records(path, header, is_quoted, |line, fields| add_row(&mut builder, header, line, fields))?;
    builder.finish(path)
}

fn is_written_with_quotes(path: &TextFile, header: &Header, quoting: Quoting) -> bool {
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
    path: &TextFile,
    header: &Header,
    is_quoted: bool,
    mut visit: impl FnMut(usize, &[Field<'_>]) -> Result<(), Problem>,
) -> Result<()> {
    let (mut splitter, mut open, mut first) = (Splitter::new(header.separator), String::new(), 0);
    for block in Blocks::of(path)? {
        for (line, text) in block?.lines().filter(|&(line, _)| line > header.line) {
            let is_continued = !open.is_empty();
            if header.is_comment && !is_continued && text.starts_with("# ") {
                continue;
            }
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
    let is_name = |(field, name): (&Field<'_>, &String)| {
        let text = without_comment_sign(&field.text, header.separator);
        // Comparing the first letters spares most rows an allocation.
        text.bytes().zip(name.bytes()).take(2).all(|(a, b)| a.eq_ignore_ascii_case(&b))
            && column_name(text) == *name
    };
    if fields.iter().zip(&header.names).all(is_name) {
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
