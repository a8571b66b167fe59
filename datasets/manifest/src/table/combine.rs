//! Combines the tables of all sources into the manifest.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema};

use super::{STANDARD, Table, ids, union};
use crate::Purpose;
use crate::error::Result;

/// Concatenates the tables and assigns each row its id.
pub(crate) fn combine(
    tables: Vec<Table>,
    purpose: Purpose,
    warnings: &mut Vec<String>,
) -> Result<RecordBatch> {
    let is_clips = purpose == Purpose::Manifest || tables.iter().any(Table::has_audio);
    let mut all = union::Union::of(tables)?;
    if is_clips {
        let ids = ids::assign(&mut all, purpose, warnings)?;
        all.columns.insert("id".to_owned(), Arc::new(ids));
        let rank = |name: &str| {
            STANDARD.iter().position(|standard| *standard == name).unwrap_or(STANDARD.len())
        };
        all.columns.sort_by_key(|name, _| rank(name));
    }
    let field =
        |(name, column): (&String, &ArrayRef)| Field::new(name, column.data_type().clone(), true);
    let schema = Arc::new(Schema::new(all.columns.iter().map(field).collect::<Vec<_>>()));
    let options = RecordBatchOptions::new().with_row_count(Some(all.rows));
    Ok(RecordBatch::try_new_with_options(schema, all.columns.into_values().collect(), &options)?)
}
