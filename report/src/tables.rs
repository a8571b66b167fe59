//! Small operations on tables of clips.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringViewArray};

use crate::error::Result;

/// The ids of rows that come from `facts`.
pub(crate) fn ids(rows: &RecordBatch) -> impl Iterator<Item = &str> {
    rows["id"].as_string_view().iter().map(Option::unwrap_or_default)
}

/// A table of one column, `id`.
pub(crate) fn id_table<'a>(ids: impl IntoIterator<Item = &'a str>) -> Result<RecordBatch> {
    let ids: ArrayRef = Arc::new(StringViewArray::from_iter_values(ids));
    Ok(RecordBatch::try_from_iter([("id", ids)])?)
}

/// The rows with other values in one column.
pub(crate) fn with_column(rows: &RecordBatch, name: &str, values: ArrayRef) -> Result<RecordBatch> {
    let columns = rows.schema_ref().fields().iter().zip(rows.columns()).map(|(field, old)| {
        (field.name(), Arc::clone(if field.name() == name { &values } else { old }), true)
    });
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}
