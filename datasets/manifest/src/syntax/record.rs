//! Splits one record of a delimited file.
//!
//! General CSV parsers read on from an unpaired quote to the next one or to the end of the file,
//! and so lose rows without a word. This one tells its caller.

use std::borrow::Cow;

use crate::paths::is_audio;

/// A field without its quotes and outer spaces.
#[derive(Debug)]
pub(crate) struct Field<'a> {
    pub(crate) text: Cow<'a, str>,
    pub(crate) is_quoted: bool,
}

/// Why a record has no fields yet.
#[derive(Debug, PartialEq)]
pub(crate) enum Unclosed {
    /// The next line may close the quote.
    SoFar,
    /// What follows the quote is other rows.
    ForGood,
}

/// The fields of a record in which quotes are ordinary text.
pub(crate) fn split_plain(record: &str, separator: char) -> Vec<Field<'_>> {
    record
        .split(separator)
        .map(|text| Field { text: text.trim().into(), is_quoted: false })
        .collect()
}

/// The fields of a record with CSV quoting. A field that only begins with a quotation is text.
pub(crate) fn split_quoted(record: &str, separator: char) -> Result<Vec<Field<'_>>, Unclosed> {
    let (mut fields, mut rest) = (Vec::new(), Some(record));
    while let Some(text) = rest {
        if let Some(opened) = text.trim_start_matches(' ').strip_prefix('"') {
            let (inner, after) = opened.split_at(closing_quote(opened).ok_or(Unclosed::SoFar)?);
            let after = after[1..].trim_start_matches(' ');
            let is_whole_field = after.is_empty() || after.starts_with(separator);
            let mut later_lines = inner.lines().skip(1).flat_map(|line| line.split(separator));
            if inner.contains('\n') && (!is_whole_field || later_lines.any(is_audio)) {
                return Err(Unclosed::ForGood);
            }
            if is_whole_field {
                let text = match inner.trim() {
                    text if text.contains('"') => text.replace("\"\"", "\"").into(),
                    text => text.into(),
                };
                fields.push(Field { text, is_quoted: true });
                rest = after.strip_prefix(separator);
                continue;
            }
        }
        let (field, after) =
            text.split_once(separator).map_or((text, None), |(field, after)| (field, Some(after)));
        fields.push(Field { text: field.trim().into(), is_quoted: false });
        rest = after;
    }
    Ok(fields)
}

/// The position of the first quote that is not doubled.
fn closing_quote(text: &str) -> Option<usize> {
    let mut from = 0;
    loop {
        let at = from + text[from..].find('"')?;
        if !text[at + 1..].starts_with('"') {
            return Some(at);
        }
        from = at + 2;
    }
}
