//! Collects values as text, row by row. A column's type is inferred after the last row.

use std::path::Path;

use arrow::array::{ArrayBuilder, StringBuilder};
use indexmap::IndexMap;
use rayon::prelude::*;

use super::{Kind, Positions, Table, typing};
use crate::error::{ManifestError, Problem, Result, quoted};
use crate::strings::{append, check_size};

const MAX_COLUMNS: usize = 10_000;

/// Limits sparsity: if every row had its own keys, the table would be quadratic in the file's size.
const MAX_CELLS_PER_VALUE: usize = 64;
const FREE_CELLS: usize = 1 << 24;

#[derive(Debug, Default)]
struct Column {
    values: StringBuilder,
    kind: Option<Kind>,
}

impl Column {
    fn pad(&mut self, rows: usize) {
        if rows > self.values.len() {
            self.values.append_nulls(rows - self.values.len());
        }
    }

    fn merge_kind(&mut self, kind: Kind) {
        self.kind =
            Some(if self.kind.is_none_or(|known| known == kind) { kind } else { Kind::Text });
    }
}

/// Builds a [`Table`]. A cell that is never set is null.
#[derive(Debug, Default)]
pub(crate) struct TableBuilder {
    columns: IndexMap<String, Column>,
    lines: Vec<usize>,
    values: usize,
    /// The column expected next. Rows usually list their keys in one order, so this avoids hashing.
    next_column: usize,
}

impl TableBuilder {
    pub(crate) fn start_row(&mut self, line: usize) -> Result<(), Problem> {
        self.lines.push(line);
        self.next_column = 0;
        self.check_density()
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
            None => self.columns.insert_full(name.to_owned(), Column::default()).0,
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
        let rows = self.lines.len();
        self.lines.extend(later.lines);
        self.values += later.values;
        for (name, mut added) in later.columns {
            let index = self.declare(&name)?;
            self.check_density()?;
            let (column, values) = (&mut self.columns[index], added.values.finish());
            added.kind.into_iter().for_each(|kind| column.merge_kind(kind));
            column.pad(rows);
            check_size(column.values.values_slice().len() + values.value_data().len())
                .and_then(|()| column.values.append_array(&values))
                .map_err(|error| error.to_string())?;
        }
        Ok(())
    }

    fn check_density(&self) -> Result<(), Problem> {
        if self.lines.len() * self.columns.len() > FREE_CELLS + MAX_CELLS_PER_VALUE * self.values {
            return Err(format!(
                "under 1 cell in {MAX_CELLS_PER_VALUE} of the {} columns has a value, which is past the limit; \
                 give the rows the same keys",
                self.columns.len()
            ));
        }
        Ok(())
    }

    /// Infers the column types, and returns the table for the file at `path`.
    pub(crate) fn finish(self, path: &Path) -> Result<Table> {
        self.check_density().map_err(|problem| ManifestError::in_file(path, problem))?;
        let rows = self.lines.len();
        let typed = |(name, mut column): (String, Column)| {
            column.pad(rows);
            let array =
                typing::typed(&name, column.values.finish(), column.kind.unwrap_or(Kind::Text));
            (name, array)
        };
        let mut table = Table::of_file(path, rows, Positions::Lines(self.lines));
        let columns: Vec<_> = self.columns.into_iter().collect();
        table.columns.extend(columns.into_par_iter().map(typed).collect::<Vec<_>>());
        Ok(table)
    }
}
