//! Finds a table's header and separator.

use std::cmp::Reverse;

use itertools::Itertools;

use super::record::{Splitter, split_plain};
use super::text::Head;
use crate::paths::is_audio;
use crate::table::{roles, times};

/// How many lines are searched for the header.
const HEADER_LINES: usize = 30;

/// Common column names other than those of paths and times.
const USUAL_NAMES: &[&str] = &[
    "id",
    "name",
    "basename",
    "key",
    "text",
    "sentence",
    "transcript",
    "transcription",
    "normalized_text",
    "speaker",
    "speaker_id",
    "speaker_name",
    "language",
    "lang",
    "label",
    "split",
];

/// A header cell in lower case and with underscores for spaces, so that SQL needs no quotes.
pub(crate) fn column_name(cell: &str) -> String {
    let name = cell.to_lowercase();
    let units = ["(s)", "[s]", "(sec)", "(seconds)"];
    let name = units.iter().find_map(|unit| name.strip_suffix(unit)).unwrap_or(&name);
    name.split_whitespace().join("_")
}

/// The line of a table that names its columns, or its first row if it has no such line.
#[derive(Clone, Debug)]
pub(crate) struct Header {
    pub(crate) separator: char,
    pub(super) line: usize,
    pub(super) names: Vec<String>,
    pub(super) is_quoted: bool,
    pub(super) is_comment: bool,
    /// Whether the first cell differs from the one below only in its digits, as ids do.
    is_like_next: bool,
}

impl Header {
    /// Finds the header. In order of preference, that is the first line that names a path column
    /// and has only narrower lines (titles) above it, a comment just above the rows, or the first
    /// line that is at least as wide as the next.
    pub(crate) fn find(head: &Head, separators: &[char]) -> Option<Self> {
        let lines_of = |&separator: &char| {
            let mut splitter = Splitter::new(separator);
            let lines = head.lines().take(HEADER_LINES);
            let lines = lines.map(|(line, text)| Self::of(line, text, &mut splitter));
            let mut lines = lines.filter(|header| header.width() > 0).collect_vec();
            for next in 1..lines.len() {
                let [id, next_id] = [next - 1, next].map(|index| lines[index].names[0].as_str());
                let letters = |id: &str| id.replace(char::is_numeric, "");
                lines[next - 1].is_like_next =
                    id != next_id && letters(id) != id && letters(id) == letters(next_id);
            }
            lines
        };
        let all = separators.iter().map(lines_of).collect_vec();
        let uncommented = all
            .iter()
            .map(|lines| lines.iter().filter(|line| !line.is_comment).collect_vec())
            .collect_vec();
        let with_paths = uncommented.iter().flat_map(|lines| {
            let above_rows = lines.iter().take_while(|line| !line.is_row_with_audio());
            let is_header = |&(index, header): &(usize, &&Self)| {
                header.names_paths()
                    && lines[..index].iter().all(|title| title.width() < header.width())
            };
            above_rows.enumerate().filter(is_header).map(|(_, header)| *header)
        });
        let commented = all.iter().filter_map(|lines| Self::in_comment(lines));
        let widest = uncommented.iter().filter_map(|lines| {
            let is_first = |&(index, header): &(usize, &&Self)| {
                let is_wide = |next: &&Self| next.names.len() <= header.names.len();
                header.width() > 1
                    && (header.is_row_with_audio() || lines.get(index + 1).is_none_or(is_wide))
            };
            lines.iter().enumerate().find(is_first).map(|(_, header)| *header)
        });
        with_paths
            .min_by_key(|header| (Reverse(header.width()), header.line))
            .or_else(|| commented.max_by_key(|header| header.width()))
            .or_else(|| widest.min_by_key(|header| (header.line, Reverse(header.width()))))
            .or_else(|| uncommented.first()?.first().copied())
            .cloned()
    }

    /// A comment above the first row that names that row's fields.
    fn in_comment(lines: &[Self]) -> Option<&Self> {
        let (first, row) = lines.iter().find_position(|line| !line.is_comment)?;
        let comments = || lines[..first].iter().rev().filter(|comment| !comment.is_data());
        let fits = |comment: &&Self| comment.names.len() == row.names.len();
        let is_named = |comment: &&Self| {
            comment.usual_names() > row.usual_names()
                || row.is_row_with_audio() && comment.names_paths()
        };
        // A sentence with commas can have as many fields as a row.
        let is_terse = |comment: &&Self| {
            comment.width() > 1
                && comment
                    .names()
                    .all(|name| name.split('_').count() <= 2 && !name.contains([':', '=']))
        };
        let named = comments()
            .filter(is_named)
            .find(|comment| fits(comment) || comment.width() > 1 && comment.names_paths());
        named.or_else(|| comments().filter(fits).find(is_terse).filter(|_| row.is_data()))
    }

    fn of(line: usize, text: &str, splitter: &mut Splitter) -> Self {
        let separator = splitter.separator;
        let bare = without_comment_sign(text, separator);
        let is_comment = bare.len() < text.len()
            && (text.starts_with("##")
                || text.trim_start_matches(['#', '/', '%']).starts_with(' '));
        let fields = splitter.split(bare).unwrap_or_else(|_| split_plain(bare, separator));
        let names = fields.iter().map(|field| column_name(&field.text)).collect();
        let is_quoted = fields.iter().any(|field| field.is_quoted);
        Self { separator, line, names, is_quoted, is_comment, is_like_next: false }
    }

    /// A header of `column_1`, `column_2` and so on, above this row.
    pub(super) fn numbered(self) -> Self {
        let names = (1..=self.names.len()).map(|number| format!("column_{number}")).collect();
        Self { names, line: self.line - 1, ..self }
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

    /// How many of the cells are common column names.
    pub(crate) fn usual_names(&self) -> usize {
        let is_usual = |name: &&str| {
            USUAL_NAMES.contains(name) || roles::names_paths(name) || times::names_time(name)
        };
        self.names().filter(is_usual).count()
    }

    fn is_row_with_audio(&self) -> bool {
        self.width() > 1 && self.names().any(is_audio)
    }

    /// Whether this line is a row of data, and so cannot be the header.
    pub(crate) fn is_data(&self) -> bool {
        let numbers = self.names().filter_map(|name| times::parse_seconds(name).ok()).collect_vec();
        // Years and the indices of features are column names.
        let counts_up =
            numbers.len() > 1 && numbers.windows(2).all(|pair| pair[1] == pair[0] + 1.0);
        self.names().any(is_audio)
            || (!numbers.is_empty() || self.is_like_next) && !counts_up && self.usual_names() == 0
    }
}

/// Removes a leading `#`, `//` or `%`, unless that sign is the whole name of the first column.
pub(super) fn without_comment_sign(text: &str, separator: char) -> &str {
    let rest = match text.strip_prefix("// ").or_else(|| text.strip_prefix("% ")) {
        Some(rest) => rest,
        None => text.trim_start_matches('#'),
    };
    let rest = rest.trim_start_matches(' ');
    if rest.starts_with(separator) || text.starts_with(' ') { text } else { rest }
}
