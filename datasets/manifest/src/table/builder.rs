//! Collects values as text, row by row. A column's type is inferred after the last row.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayBuilder, StringArray, StringBuilder, UInt64Array};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use indexmap::IndexMap;
use rayon::prelude::*;
use wavefeed_spool::Shelved;

use super::{Kind, Table, typing};
use crate::error::{ManifestError, Problem, Result, quoted};
use crate::parted::{Column, Parted, Parts, Texts, Values};
use crate::strings::{append, check_size};

const MAX_COLUMNS: usize = 10_000;

/// Limits sparsity: if every row had its own keys, the table would be quadratic in the file's size.
const MAX_CELLS_PER_VALUE: usize = 64;
const FREE_CELLS: usize = 1 << 24;

/// The values of one column, as text.
#[derive(Debug, Default)]
struct Cells {
    /// The finished parts, up to the last that has a value.
    parts: Vec<Option<Shelved>>,
    /// The open part.
    values: StringBuilder,
    kind: Option<Kind>,
}

impl Cells {
    fn pad(&mut self, rows: usize) {
        if rows > self.values.len() {
            self.values.append_nulls(rows - self.values.len());
        }
    }

    fn end_part(&mut self, index: usize, rows: usize) -> Result<(), ArrowError> {
        if !self.values.is_empty() {
            self.pad(rows);
            let part = Shelved::new(Arc::new(self.values.finish()))?;
            self.add_parts(index, [Some(part)]);
        }
        Ok(())
    }

    fn add_parts(&mut self, first: usize, parts: impl IntoIterator<Item = Option<Shelved>>) {
        self.parts.resize_with(first, || None);
        self.parts.extend(parts);
    }

    fn into_texts(self, parts: &Parts) -> Texts {
        let nulls = Texts::nulls(parts);
        Texts::new(parts, move |index| match self.parts.get(index) {
            Some(Some(part)) => Ok(StringArray::from_any(part.get()?)),
            _ => nulls.part(index),
        })
    }

    fn merge_kind(&mut self, kind: Kind) {
        self.kind =
            Some(if self.kind.is_none_or(|known| known == kind) { kind } else { Kind::Text });
    }
}

/// Builds a [`Table`]. A cell that is never set is null.
#[derive(Debug, Default)]
pub(crate) struct TableBuilder {
    columns: IndexMap<String, Cells>,
    /// The size of each finished part, and the line of each of its rows.
    parts: Vec<(usize, Shelved)>,
    /// The lines of the open part, and the bytes of its values.
    lines: Vec<u64>,
    bytes: usize,
    rows: usize,
    values: usize,
    /// The column expected next. Rows usually list their keys in one order, so this avoids hashing.
    next_column: usize,
}

impl TableBuilder {
    pub(crate) fn start_row(&mut self, line: usize) -> Result<(), Problem> {
        if self.is_part_full() {
            self.end_part()?;
        }
        self.lines.push(line as u64);
        self.rows += 1;
        self.next_column = 0;
        self.check_density()
    }

    /// Whether the next row begins a part. Every cell takes four bytes, even a null.
    pub(super) fn is_part_full(&self) -> bool {
        let rows = self.lines.len();
        rows >= Parts::usual_rows()
            || self.bytes + 4 * rows * self.columns.len() >= Parts::usual_bytes()
    }

    fn end_part(&mut self) -> Result<(), Problem> {
        let (index, rows) = (self.parts.len(), self.lines.len());
        if rows > 0 {
            let mut columns = Vec::from_iter(self.columns.values_mut());
            let ended = columns.par_iter_mut().try_for_each(|column| column.end_part(index, rows));
            let lines = Arc::new(UInt64Array::from(std::mem::take(&mut self.lines)));
            self.parts.push((rows, ended.and_then(|()| Shelved::new(lines)).map_err(problem)?));
            self.bytes = 0;
        }
        Ok(())
    }

    /// Adds a column if it is new, and returns its index.
    pub(crate) fn declare(&mut self, name: &str) -> Result<usize, Problem> {
        let expected =
            self.columns.get_index(self.next_column).is_some_and(|(known, _)| known == name);
        let index = match expected
            .then_some(self.next_column)
            .or_else(|| self.columns.get_index_of(name))
        {
            Some(index) => index,
            None if self.columns.len() == MAX_COLUMNS => {
                return Err(format!("there are more columns than the limit of {MAX_COLUMNS}"));
            }
            None => self.columns.insert_full(name.to_owned(), Cells::default()).0,
        };
        self.next_column = index + 1;
        Ok(index)
    }

    /// Whether the current row has a value in a column.
    pub(crate) fn is_set(&self, name: &str) -> bool {
        self.columns.get(name).is_some_and(|column| column.values.len() == self.lines.len())
    }

    /// Sets a cell of the current row.
    pub(crate) fn set(&mut self, name: &str, value: &str, kind: Kind) -> Result<(), Problem> {
        let index = self.declare(name)?;
        let column = &mut self.columns[index];
        if column.values.len() == self.lines.len() {
            return Err(format!("{} is given twice; keep one", quoted(name)));
        }
        column.pad(self.lines.len() - 1);
        column.merge_kind(kind);
        self.values += 1;
        self.bytes += value.len();
        append(&mut column.values, &[value]).map_err(|error| error.to_string())
    }

    pub(crate) fn set_text(&mut self, name: &str, value: &str) -> Result<(), Problem> {
        self.set(name, value, Kind::Text)
    }

    pub(crate) fn set_seconds(&mut self, name: &str, seconds: f64) -> Result<(), Problem> {
        self.set(name, &format!("{seconds:?}"), Kind::Number)
    }

    /// Appends the rows of `later`.
    pub(crate) fn append(&mut self, later: Self) -> Result<(), Problem> {
        if self.is_part_full() || !later.parts.is_empty() {
            self.end_part()?;
        }
        let (parts, rows) = (self.parts.len(), self.lines.len());
        self.parts.extend(later.parts);
        self.lines.extend(later.lines);
        self.bytes += later.bytes;
        self.rows += later.rows;
        self.values += later.values;
        for (name, mut added) in later.columns {
            let index = self.declare(&name)?;
            self.check_density()?;
            let (column, values) = (&mut self.columns[index], added.values.finish());
            added.kind.into_iter().for_each(|kind| column.merge_kind(kind));
            column.add_parts(parts, added.parts);
            column.pad(rows);
            check_size(column.values.values_slice().len() + values.value_data().len())
                .and_then(|()| column.values.append_array(&values))
                .map_err(|error| error.to_string())?;
        }
        Ok(())
    }

    fn check_density(&self) -> Result<(), Problem> {
        if self.rows * self.columns.len() > FREE_CELLS + MAX_CELLS_PER_VALUE * self.values {
            return Err(format!(
                "under 1 cell in {MAX_CELLS_PER_VALUE} of the {} columns has a value, which is past the limit; \
                 give the rows the same keys",
                self.columns.len()
            ));
        }
        Ok(())
    }

    /// Infers the column types, and returns the table for the file at `path`.
    pub(crate) fn finish(mut self, path: &Path) -> Result<Table> {
        let ended = self.check_density().and_then(|()| self.end_part());
        ended.map_err(|problem| ManifestError::in_file(path, problem))?;
        let (sizes, lines): (Vec<_>, Vec<_>) = self.parts.into_iter().unzip();
        let parts = Parts::of_sizes(sizes);
        let typed = |(name, column): (String, Cells)| {
            let kind = column.kind.unwrap_or(Kind::Text);
            typing::typed(&name, column.into_texts(&parts), kind).map(|typed| (name, typed))
        };
        let columns = Vec::from_iter(self.columns).into_par_iter().map(typed);
        let mut table = Table::of_file(path, parts.clone());
        table.columns.extend(columns.collect::<Result<Vec<_>>>()?);
        table.origin.noun = "line";
        table.origin.positions = Column::new(DataType::UInt64, Parted::of_shelved(&parts, lines));
        Ok(table)
    }
}

/// The message for a part that could not be shelved.
pub(super) fn problem(cause: ArrowError) -> Problem {
    ManifestError::from(cause).to_string()
}
