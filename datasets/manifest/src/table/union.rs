//! Concatenates tables, matching their columns by name.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringBuilder};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field};
use arrow::json::writer::{EncoderOptions, make_encoder};
use indexmap::IndexSet;
use itertools::Itertools;
use wavefeed_tensor::AudioRef;

use super::{Columns, RowOrigins, Table};
use crate::error::{ManifestError, Result};
use crate::parted::{Column, Parted, Parts};
use crate::strings::append;

/// The rows of all tables.
pub(super) struct Union {
    pub(super) parts: Parts,
    pub(super) columns: Columns,
    /// Each table's origin, and which rows are its own.
    origins: Vec<RowOrigins>,
    tables: Parts,
}

impl Union {
    pub(super) fn of(tables: Vec<Table>) -> Result<Self> {
        let names: IndexSet<&String> = tables.iter().flat_map(|it| it.columns.keys()).collect();
        let parts = Parts::of_sizes(tables.iter().flat_map(|table| table.parts.sizes()));
        let parts_by_table = Parts::of_sizes(tables.iter().map(|table| table.parts.count()));
        let mut columns = Columns::new();
        for name in names {
            let data_type = common_type(&tables, name)?;
            let of_table = |table: &Table| -> Result<Parted<ArrayRef>> {
                let data_type = data_type.clone();
                Ok(match table.get(name) {
                    Some(column) if *column.data_type() == data_type => Parted::clone(column),
                    Some(column) if column.has_values()? => {
                        column.try_map(move |part| convert(&part, &data_type))
                    }
                    _ => Parted::clone(&Column::nulls(&table.parts, data_type)),
                })
            };
            let pieces: Vec<_> = tables.iter().map(of_table).try_collect()?;
            let parts_by_table = parts_by_table.clone();
            let values = Parted::new(&parts, move |index| {
                let (table, index) = parts_by_table.locate(index);
                pieces[table].part(index)
            });
            columns.insert(name.clone(), Column::new(data_type, values));
        }
        let rows_by_table = Parts::of_sizes(tables.iter().map(Table::rows));
        let origins = tables.into_iter().map(|table| table.origin).collect();
        Ok(Self { parts, columns, origins, tables: rows_by_table })
    }

    /// The file and line or row that a row came from, for messages.
    pub(super) fn location(&self, row: usize) -> String {
        let (table, row) = self.tables.locate(row);
        self.origins[table].location(row)
    }
}

/// The common type of a column across tables: their one type, a wider numeric type, or else text.
/// A table in which the column has no values does not count.
fn common_type(tables: &[Table], name: &str) -> Result<DataType> {
    let columns = tables.iter().filter_map(|table| Some((table, table.get(name)?))).collect_vec();
    if let Ok(only) = columns.iter().map(|(_, column)| column.data_type()).all_equal_value() {
        return Ok(only.clone());
    }
    let mut filled = Vec::new();
    for &(table, column) in &columns {
        filled.extend(column.has_values()?.then_some((table, column)));
    }
    let Some(&(first, column)) = filled.first().or(columns.first()) else {
        return Ok(DataType::Utf8);
    };
    let has_no_text = |data_type: &DataType| {
        matches!(data_type, DataType::BinaryView | DataType::LargeBinary)
            || AudioRef::is_type(data_type)
    };
    filled.iter().try_fold(column.data_type().clone(), |common, (table, column)| {
        match column.data_type() {
            other if *other == common => Ok(common),
            other if has_no_text(other) || has_no_text(&common) => Err(ManifestError::invalid(
                &table.origin,
                format_args!(
                    "`{name}` holds another kind of value here than in {}; rename one of them",
                    first.origin
                ),
            )),
            other if other.is_integer() && common.is_integer() => Ok(DataType::Int64),
            other if other.is_numeric() && common.is_numeric() => Ok(DataType::Float64),
            _ => Ok(DataType::Utf8),
        }
    })
}

fn convert(column: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    if !column.data_type().is_nested() {
        return Ok(cast_with_options(
            column,
            data_type,
            &CastOptions { safe: false, ..CastOptions::default() },
        )?);
    }
    let (field, options) =
        (Arc::new(Field::new("", column.data_type().clone(), true)), EncoderOptions::default());
    let mut encoder = make_encoder(&field, column, &options)?;
    let (mut text, mut json) = (StringBuilder::new(), Vec::new());
    for row in 0..column.len() {
        if encoder.is_null(row) {
            text.append_null();
        } else {
            json.clear();
            encoder.encode(row, &mut json);
            append(&mut text, &[&String::from_utf8_lossy(&json)])?;
        }
    }
    Ok(Arc::new(text.finish()))
}
