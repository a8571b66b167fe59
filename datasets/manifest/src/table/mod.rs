//! The rows of one file, and the steps from those to the manifest.

mod base;
mod builder;
mod combine;
mod complete;
mod ids;
mod listing;
pub(super) mod references;
pub(super) mod roles;
pub(super) mod samples;
mod skipped;
pub(super) mod times;
mod typing;
mod union;

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use indexmap::IndexMap;
use wavefeed_tensor::AudioRef;

use super::error::{ManifestError, Result};
use super::paths::folder_of;

pub(super) use builder::TableBuilder;
pub(super) use combine::combine;
pub(super) use complete::complete;
pub(super) use listing::Listing;
pub(super) use skipped::leave_out_skipped;
pub(super) use typing::Kind;

/// The columns that lead a manifest, in order.
const STANDARD: [&str; 8] =
    ["id", "audio", "path", "start", "duration", "source", "folder", "split"];

type Columns = IndexMap<String, ArrayRef>;

/// Where each row of a table came from.
#[derive(Clone, Debug)]
pub(super) struct RowOrigins {
    name: String,
    places: Positions,
}

/// How a message points at a row.
#[derive(Clone, Debug)]
pub(super) enum Positions {
    Rows,
    /// The number in its source, from 0, of each row that was kept.
    SomeRows(Vec<usize>),
    Lines(Vec<usize>),
    Files(StringArray),
}

impl RowOrigins {
    fn place(&self, row: usize) -> String {
        match &self.places {
            Positions::Rows => format!("{self}, row {}", row + 1),
            Positions::SomeRows(rows) => format!("{self}, row {}", rows[row] + 1),
            Positions::Lines(lines) => format!("{self}, line {}", lines[row]),
            Positions::Files(files) => format!("{self}, file {}", files.value(row)),
        }
    }
}

impl Display for RowOrigins {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// Which names below its source may spell the splits of a table's rows.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Layout {
    /// The source is a file, whose paths may lead anywhere.
    Listed,
    /// The column `path` has files below the source.
    Folders,
    /// The table is this file below the source.
    Shard(String),
}

/// The rows of one file or folder.
#[derive(Debug)]
pub(super) struct Table {
    pub(super) origin: RowOrigins,
    pub(super) rows: usize,
    pub(super) columns: Columns,
    /// Where relative paths start: the file's own folder until a better one is chosen.
    pub(super) base: PathBuf,
    pub(super) layout: Layout,
}

impl Table {
    /// Rows without columns yet.
    pub(super) fn new(name: impl Display, base: &Path, rows: usize, places: Positions) -> Self {
        let origin = RowOrigins { name: name.to_string(), places };
        Self {
            origin,
            rows,
            columns: Columns::new(),
            base: base.to_owned(),
            layout: Layout::Listed,
        }
    }

    pub(super) fn of_file(path: &Path, rows: usize, places: Positions) -> Self {
        Self::new(path.display(), folder_of(path), rows, places)
    }

    /// From here on, messages name rows by a file each.
    pub(super) fn place_by(&mut self, files: StringArray) {
        self.origin.places = Positions::Files(files);
    }

    pub(super) fn get(&self, name: &str) -> Option<&ArrayRef> {
        self.columns.get(name)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.columns.contains_key(name)
    }

    pub(super) fn has_audio(&self) -> bool {
        self.get("audio").is_some_and(|audio| AudioRef::is_type(audio.data_type()))
    }

    pub(super) fn set(&mut self, name: &str, column: ArrayRef) {
        self.columns.insert(name.to_owned(), column);
    }

    pub(super) fn set_text(&mut self, name: &str, column: StringArray) {
        self.set(name, Arc::new(column));
    }

    /// Offers the first of `originals` that is there under a `name` that recipes expect, too.
    pub(super) fn alias(&mut self, name: &str, originals: &[&str]) {
        let original = originals.iter().find_map(|original| self.get(original));
        if let Some(column) = original.filter(|_| !self.has(name)) {
            self.set(name, column.clone());
        }
    }

    /// A column as text, if it is there.
    pub(super) fn text(&self, name: &str) -> Result<Option<StringArray>> {
        let Some(column) = self.get(name) else { return Ok(None) };
        match cast(column, &DataType::Utf8) {
            Ok(text) => Ok(Some(text.as_string().clone())),
            Err(_) => {
                Err(self.invalid(format_args!("`{name}` must be text, not {}", column.data_type())))
            }
        }
    }

    /// A column that the format cannot do without, as text.
    pub(super) fn require(&self, name: &str) -> Result<StringArray> {
        self.text(name)?.ok_or_else(|| self.invalid(format_args!("it has no column `{name}`")))
    }

    /// Where a row came from.
    pub(super) fn place(&self, row: usize) -> String {
        self.origin.place(row)
    }

    pub(super) fn invalid(&self, problem: impl Display) -> ManifestError {
        ManifestError::invalid(&self.origin, problem)
    }

    pub(super) fn invalid_row(&self, row: usize, problem: impl Display) -> ManifestError {
        ManifestError::invalid(self.origin.place(row), problem)
    }
}
