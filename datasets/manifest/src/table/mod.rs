//! The table read from one file, and the steps that combine such tables into the manifest.

mod base;
mod builder;
pub(crate) mod channel_files;
mod clip_builder;
mod combine;
mod complete;
pub(crate) mod given;
mod headers;
mod ids;
pub(crate) mod references;
pub(crate) mod roles;
pub(crate) mod samples;
mod skipped;
pub(crate) mod times;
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

use self::given::Roles;
use super::columns::Role;
use super::error::{ManifestError, Result};
use super::paths::folder_of;

pub(crate) use builder::TableBuilder;
pub(crate) use clip_builder::ClipTableBuilder;
pub(crate) use combine::combine;
pub(crate) use complete::complete;
pub(crate) use skipped::leave_out_skipped;
pub(crate) use typing::Kind;

/// The first columns of a manifest, in order.
const STANDARD: [&str; 8] =
    ["id", "audio", "path", "start", "duration", "source", "folder", "split"];

type Columns = IndexMap<String, ArrayRef>;

/// Where each row of a table came from.
#[derive(Clone, Debug)]
pub(crate) struct RowOrigins {
    name: String,
    positions: Positions,
}

/// How error messages identify a row.
#[derive(Clone, Debug)]
pub(crate) enum Positions {
    Rows,
    /// The index in the source of each row that was kept.
    SomeRows(Vec<usize>),
    Lines(Vec<usize>),
    Files(StringArray),
}

impl RowOrigins {
    fn location(&self, row: usize) -> String {
        match &self.positions {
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

/// Which file and folder names under the source may imply the splits of a table's rows.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Layout {
    /// The source is a manifest file, whose paths may point anywhere.
    Listed,
    /// The source is a folder, and the column `path` lists files under it.
    Folders,
    /// The table was read from this file under the source folder.
    Shard(String),
}

/// The rows of one file or folder.
#[derive(Debug)]
pub(crate) struct Table {
    pub(crate) origin: RowOrigins,
    pub(crate) rows: usize,
    pub(crate) columns: Columns,
    /// The folder that relative paths start from: the file's own, until `choose_base` runs.
    pub(crate) base: PathBuf,
    pub(crate) layout: Layout,
    pub(crate) roles: Roles,
}

impl Table {
    /// A table with a row count and no columns yet.
    pub(crate) fn new(name: impl Display, base: &Path, rows: usize, positions: Positions) -> Self {
        let origin = RowOrigins { name: name.to_string(), positions };
        Self {
            origin,
            rows,
            columns: Columns::new(),
            base: base.to_owned(),
            layout: Layout::Listed,
            roles: Roles::default(),
        }
    }

    pub(crate) fn of_file(path: &Path, rows: usize, positions: Positions) -> Self {
        Self::new(path.display(), folder_of(path), rows, positions)
    }

    /// Makes later messages identify each row by its entry in `files`.
    pub(crate) fn locate_rows_by(&mut self, files: StringArray) {
        self.origin.positions = Positions::Files(files);
    }

    pub(crate) fn get(&self, name: &str) -> Option<&ArrayRef> {
        self.columns.get(name)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.columns.contains_key(name)
    }

    pub(crate) fn has_audio(&self) -> bool {
        self.get("audio").is_some_and(|audio| AudioRef::is_type(audio.data_type()))
    }

    pub(crate) fn set(&mut self, name: &str, column: ArrayRef) {
        self.columns.insert(name.to_owned(), column);
    }

    pub(crate) fn set_text(&mut self, name: &str, column: StringArray) {
        self.set(name, Arc::new(column));
    }

    /// Adds the column `name`, if it is missing, as a copy of the first of `originals` that exists.
    pub(crate) fn alias(&mut self, name: &str, originals: &[&str]) {
        let original = originals.iter().find(|original| self.has(original));
        if let Some(&original) = original.filter(|_| !self.has(name)) {
            self.set(name, self.columns[original].clone());
            if name == Role::Text.name() {
                self.roles.note(Role::Text, original);
            }
        }
    }

    /// Frees a column name by renaming that column to `original_NAME`. Returns whether it did.
    pub(crate) fn set_aside(&mut self, name: &str) -> bool {
        let index = self.columns.get_index_of(name);
        index.is_some_and(|index| {
            self.columns.replace_index(index, format!("original_{name}")).is_ok()
        })
    }

    /// A column cast to text, if it exists.
    pub(crate) fn text(&self, name: &str) -> Result<Option<StringArray>> {
        let Some(column) = self.get(name) else { return Ok(None) };
        match cast(column, &DataType::Utf8) {
            Ok(text) => Ok(Some(text.as_string().clone())),
            Err(_) => {
                Err(self.invalid(format_args!("`{name}` must be text, not {}", column.data_type())))
            }
        }
    }

    /// A required column, cast to text.
    pub(crate) fn require(&self, name: &str) -> Result<StringArray> {
        self.text(name)?.ok_or_else(|| self.invalid(format_args!("it has no column `{name}`")))
    }

    /// The file and line or row that a row came from, for messages.
    pub(crate) fn location(&self, row: usize) -> String {
        self.origin.location(row)
    }

    pub(crate) fn invalid(&self, problem: impl Display) -> ManifestError {
        ManifestError::invalid(&self.origin, problem)
    }

    pub(crate) fn invalid_row(&self, row: usize, problem: impl Display) -> ManifestError {
        ManifestError::invalid(self.origin.location(row), problem)
    }
}
