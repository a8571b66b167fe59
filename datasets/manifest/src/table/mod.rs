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

use arrow::array::{ArrayRef, StringArray, UInt64Array, new_empty_array};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use indexmap::IndexMap;
use wavefeed_tensor::AudioRef;

use self::given::Roles;
use super::columns::Role;
use super::error::{ManifestError, Result};
use super::parted::{Column, Parts, Texts, Values};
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

type Columns = IndexMap<String, Column>;

/// Where each row of a table came from.
#[derive(Clone, Debug)]
pub(crate) struct RowOrigins {
    name: String,
    /// What messages call a position: a row, a line or a file.
    noun: &'static str,
    positions: Column,
}

impl RowOrigins {
    fn location(&self, row: usize) -> String {
        let position = self.positions.at(row);
        match position.and_then(|(part, row)| Ok(array_value_to_string(&part, row)?)) {
            Ok(position) => format!("{self}, {} {position}", self.noun),
            // What the message is about matters more than a temporary file that cannot be read.
            Err(_) => self.to_string(),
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
    /// The parts of every column.
    pub(crate) parts: Parts,
    pub(crate) columns: Columns,
    /// The folder that relative paths start from: the file's own, until `choose_base` runs.
    pub(crate) base: PathBuf,
    pub(crate) layout: Layout,
    pub(crate) roles: Roles,
}

impl Table {
    /// A table with no columns yet, whose messages identify a row by its number.
    pub(crate) fn new(name: impl Display, base: &Path, parts: Parts) -> Self {
        let numbers = parts.ranges().map(|rows| -> ArrayRef {
            Arc::new(UInt64Array::from_iter_values(rows.map(|row| row as u64 + 1)))
        });
        let positions = Column::new(DataType::UInt64, numbers);
        let origin = RowOrigins { name: name.to_string(), noun: "row", positions };
        Self {
            origin,
            parts,
            columns: Columns::new(),
            base: base.to_owned(),
            layout: Layout::Listed,
            roles: Roles::default(),
        }
    }

    pub(crate) fn of_file(path: &Path, parts: Parts) -> Self {
        Self::new(path.display(), folder_of(path), parts)
    }

    /// Makes later messages identify each row by its value in the column `path`, as it is now.
    pub(crate) fn locate_rows_by_path(&mut self) {
        if let Some(paths) = self.get("path").cloned() {
            (self.origin.noun, self.origin.positions) = ("file", paths);
        }
    }

    pub(crate) fn rows(&self) -> usize {
        self.parts.rows()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Column> {
        self.columns.get(name)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.columns.contains_key(name)
    }

    /// The column `audio`, if it holds references.
    pub(crate) fn audio(&self) -> Option<&Column> {
        self.get("audio").filter(|audio| AudioRef::is_type(audio.data_type()))
    }

    pub(crate) fn has_audio(&self) -> bool {
        self.audio().is_some()
    }

    pub(crate) fn set(&mut self, name: &str, column: impl Into<Column>) {
        self.columns.insert(name.to_owned(), column.into());
    }

    /// Sets a column from an array of all rows, for a format that is read whole.
    pub(crate) fn set_whole(&mut self, name: &str, column: ArrayRef) -> Result<()> {
        Column::shelved(&self.parts, column).map(|column| self.set(name, column))
    }

    pub(crate) fn set_whole_text(&mut self, name: &str, column: StringArray) -> Result<()> {
        self.set_whole(name, column.into_any())
    }

    /// Fills the missing values of the column `name`, as text, or else adds the column.
    pub(crate) fn fill(&mut self, name: &str, values: Texts) -> Result<()> {
        let filled = match self.text(name)? {
            Some(own) => own.zip(&values).map(|(own, values)| {
                own.iter().zip(&values).map(|(own, value)| own.or(value)).collect()
            }),
            None => values,
        };
        self.set(name, filled);
        Ok(())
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
    pub(crate) fn text(&self, name: &str) -> Result<Option<Texts>> {
        let Some(column) = self.get(name) else { return Ok(None) };
        match cast(&new_empty_array(column.data_type()), &DataType::Utf8) {
            Ok(_) => Ok(column.cast(DataType::Utf8).texts()),
            Err(_) => {
                Err(self.invalid(format_args!("`{name}` must be text, not {}", column.data_type())))
            }
        }
    }

    /// A required column, cast to text.
    pub(crate) fn require(&self, name: &str) -> Result<Texts> {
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
