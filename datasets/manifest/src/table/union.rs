//! Concatenates tables, matching their columns by name.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringBuilder, new_null_array};
use arrow::compute::{CastOptions, cast_with_options, concat};
use arrow::datatypes::{DataType, Field};
use arrow::json::writer::{EncoderOptions, make_encoder};
use indexmap::IndexSet;
use itertools::Itertools;
use wavefeed_tensor::AudioRef;

use super::{Columns, RowOrigins, Table};
use crate::error::{ManifestError, Result};
use crate::strings::append;

/// The rows of all tables.
pub(super) struct Union {
    pub(super) rows: usize,
    pub(super) columns: Columns,
    /// Each table's origin and first row.
    origins: Vec<(RowOrigins, usize)>,
}

impl Union {
    pub(super) fn of(mut tables: Vec<Table>) -> Result<Self> {
        let names: IndexSet<String> =
            tables.iter().flat_map(|table| table.columns.keys().cloned()).collect();
        let mut columns = Columns::new();
        for name in names {
            let data_type = common_type(&tables, &name)?;
            // Taking each column out of its table frees it as soon as it has been copied.
            let part = |table: &mut Table| match table.columns.swap_remove(&name) {
                Some(column) if *column.data_type() == data_type => Ok(column),
                Some(column) if !is_all_null(&column) => convert(&column, &data_type),
                _ => Ok(new_null_array(&data_type, table.rows)),
            };
            let parts: Vec<_> = tables.iter_mut().map(part).try_collect()?;
            columns.insert(name, concat(&parts.iter().map(AsRef::as_ref).collect_vec())?);
        }
        let (mut rows, mut origins) = (0, Vec::new());
        for table in tables {
            origins.push((table.origin, rows));
            rows += table.rows;
        }
        Ok(Self { rows, columns, origins })
    }

    /// The file and line or row that a row came from, for messages.
    pub(super) fn location(&self, row: usize) -> String {
        let (origin, first) =
            &self.origins[self.origins.partition_point(|(_, first)| *first <= row) - 1];
        origin.location(row - first)
    }
}

fn is_all_null(column: &ArrayRef) -> bool {
    column.logical_null_count() == column.len()
}

/// The common type of a column across tables: their one type, a wider numeric type, or else text.
fn common_type(tables: &[Table], name: &str) -> Result<DataType> {
    let columns = tables.iter().filter_map(|table| Some((table, table.get(name)?)));
    let (blank, filled): (Vec<_>, Vec<_>) = columns.partition(|(_, column)| is_all_null(column));
    let Some(&(first, column)) = filled.first().or(blank.first()) else {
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
