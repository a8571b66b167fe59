//! Splits one record of a delimited file.
//!
//! The `csv` crate's parser does the splitting. By itself it would read on from an unpaired quote to
//! the next one or to the end of the file, and lose rows silently, so its fields are checked here.

use std::borrow::Cow;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder, Terminator};

use crate::paths::is_audio;

/// A field without its quotes and outer spaces.
#[derive(Debug)]
pub(crate) struct Field<'a> {
    pub(crate) text: Cow<'a, str>,
    pub(crate) is_quoted: bool,
}

/// Why a record with an unclosed quote could not be split.
#[derive(Debug, PartialEq)]
pub(crate) enum UnclosedQuote {
    /// The next line may close the quote.
    NeedsNextLine,
    /// The quote is a mistake: the text after it belongs to other rows.
    Malformed,
}

/// Splits a record, treating quotes as ordinary text.
pub(crate) fn split_plain(record: &str, separator: char) -> Vec<Field<'_>> {
    record
        .split(separator)
        .map(|text| Field { text: text.trim().into(), is_quoted: false })
        .collect()
}

/// Splits records that have CSV quoting.
pub(crate) struct Splitter {
    parser: Reader,
    pub(crate) separator: char,
    unquoted: Vec<u8>,
}

impl Splitter {
    pub(crate) fn new(separator: char) -> Self {
        // Disable the terminator with a byte that UTF-8 never has: the caller finds where records
        // end.
        let terminator = Terminator::Any(0xff);
        let parser = ReaderBuilder::new().delimiter(separator as u8).terminator(terminator).build();
        Self { parser, separator, unquoted: Vec::new() }
    }

    /// Splits a record. A field that starts with a quote but is not fully quoted keeps its quotes.
    pub(crate) fn split<'a>(&mut self, record: &'a str) -> Result<Vec<Field<'a>>, UnclosedQuote> {
        // With a separator at the end, the parser finishes the last field unless a quote is open.
        let (input, mut start) = (format!("{record}{}", self.separator), 0);
        self.unquoted.resize(input.len(), 0);
        self.parser.reset();
        let mut fields = Vec::new();
        while start < input.len() {
            let rest = input[start..].trim_start_matches(' ');
            let (result, read, written) =
                self.parser.read_field(rest.as_bytes(), &mut self.unquoted);
            if result == ReadFieldResult::InputEmpty {
                return Err(UnclosedQuote::NeedsNextLine);
            }
            let end = input.len() - rest.len() + read;
            let raw = record[start..end - 1].trim();
            let inner = raw.strip_prefix('"').and_then(|raw| raw.strip_suffix('"'));
            let is_quoted =
                inner.is_some_and(|inner| !inner.split("\"\"").any(|part| part.contains('"')));
            let mut later_lines =
                inner.unwrap_or(raw).lines().skip(1).flat_map(|line| line.split(self.separator));
            if raw.contains('\n') && (!is_quoted || later_lines.any(is_audio)) {
                return Err(UnclosedQuote::Malformed);
            }
            let unquoted = || String::from_utf8_lossy(&self.unquoted[..written]).trim().to_owned();
            fields.push(Field {
                text: if is_quoted { unquoted().into() } else { raw.into() },
                is_quoted,
            });
            start = end;
        }
        Ok(fields)
    }
}
