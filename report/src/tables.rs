//! Small operations on tables of clips.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringViewArray};
use wavefeed_spool::compact;
use wavefeed_sql::Session;

use crate::error::Result;

/// The ids of rows that come from `facts`.
pub(crate) fn ids(rows: &RecordBatch) -> impl Iterator<Item = &str> {
    rows["id"].as_string_view().iter().map(Option::unwrap_or_default)
}

/// Selects `columns` from the rows of `table` with these ids. Replaces the table `wanted`.
pub(crate) fn look_up<'a>(
    session: &mut Session,
    table: &str,
    columns: &str,
    ids: impl IntoIterator<Item = &'a str>,
) -> Result<RecordBatch> {
    let ids: ArrayRef = Arc::new(StringViewArray::from_iter_values(ids));
    session.set_table("wanted", RecordBatch::try_from_iter([("id", ids)])?)?;
    // A join holds its left side in memory, and `id IN (SELECT …)` would put `table` on the left.
    Ok(session.collect(&format!(
        "SELECT {columns} FROM wanted RIGHT SEMI JOIN {table}
         ON wanted.id = CAST({table}.id AS VARCHAR)"
    ))?)
}

/// The same rows, without the buffers that they share with the table that they were taken from.
pub(crate) fn copied(rows: &RecordBatch) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new(rows.schema(), rows.columns().iter().map(compact).collect())?)
}

pub(crate) fn with_column(rows: &RecordBatch, name: &str, values: ArrayRef) -> Result<RecordBatch> {
    let columns = rows.schema_ref().fields().iter().zip(rows.columns()).map(|(field, old)| {
        (field.name(), Arc::clone(if field.name() == name { &values } else { old }), true)
    });
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}
