//! Combines the tables of all sources into the manifest.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema};
use itertools::Itertools;
use rayon::prelude::*;
use wavefeed_spool::{Spool, SpoolWriter};

use super::union::Union;
use super::{STANDARD, Table, ids};
use crate::Purpose;
use crate::error::Result;
use crate::parted::{Column, Parted};

/// Concatenates the tables and assigns each row its id.
pub(crate) fn combine(
    tables: Vec<Table>,
    purpose: Purpose,
    warnings: &mut Vec<String>,
) -> Result<Spool> {
    let is_clips = purpose == Purpose::Manifest || tables.iter().any(Table::has_audio);
    let mut all = Union::of(tables)?;
    if is_clips {
        let ids = ids::assign(&mut all, purpose, warnings)?;
        all.columns.insert("id".to_owned(), ids.into());
        let rank = |name: &str| {
            STANDARD.iter().position(|standard| *standard == name).unwrap_or(STANDARD.len())
        };
        all.columns.sort_by_key(|name, _| rank(name));
    }
    spool(all)
}

fn spool(all: Union) -> Result<Spool> {
    let field =
        |(name, column): (&String, &Column)| Field::new(name, column.data_type().clone(), true);
    let schema = Arc::new(Schema::new(all.columns.iter().map(field).collect_vec()));
    let mut writer = SpoolWriter::new(Arc::clone(&schema));
    let columns = all.columns.into_values().collect_vec();
    let arrays = Parted::new(&all.parts, move |index| {
        columns.par_iter().map(|column| column.part(index)).collect::<Result<Vec<_>>>()
    });
    arrays.zip(&all.parts.ranges()).in_order(|(arrays, rows)| {
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        let batch = RecordBatch::try_new_with_options(Arc::clone(&schema), arrays, &options)?;
        Ok(writer.push(&batch)?)
    })?;
    Ok(writer.finish()?)
}
