//! Added columns whose values come in a table.

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use foldhash::HashSet;
use itertools::Itertools;
use wavefeed_manifest::canonical_type;
use wavefeed_spool::Spool;
use wavefeed_sql::printable;
use wavefeed_store::{ById, Progress, check_column, ids, storable};

use crate::error::{BuildError, Result};

/// Each column of a table except `id`, with a table of the ids as text and that column.
pub(super) fn columns(table: &RecordBatch) -> Result<Vec<(String, RecordBatch)>> {
    let refuse = |problem: &str| Err(BuildError::Request(format!("the table to add {problem}")));
    let ids = match table.column_by_name("id") {
        Some(ids) if ids.data_type().is_floating() => {
            return refuse("has fractional numbers in `id`; give the ids as text");
        }
        Some(ids) if table.num_columns() > 1 => cast(ids, &DataType::Utf8)?,
        _ => return refuse("needs a column `id`, and at least one more"),
    };
    match ids.as_string::<i32>().iter().duplicates().next() {
        _ if ids.null_count() > 0 => return refuse("has a null `id`; leave that row out"),
        Some(Some(id)) => return refuse(&format!("has the id {} twice", printable(id))),
        _ => {}
    }
    let named = table.schema_ref().fields().iter().map(|field| field.name()).zip(table.columns());
    let column = |(name, values): (&String, &ArrayRef)| {
        let data_type = storable(&canonical_type(values.data_type()));
        check_column(name, &data_type)?;
        let columns = [("id", ids.clone(), true), ("value", cast(values, &data_type)?, true)];
        Ok((name.clone(), RecordBatch::try_from_iter_with_nullable(columns)?))
    };
    named.filter(|(name, _)| *name != "id").map(column).collect()
}

/// The values of a table from [`columns`], under the name of its added column.
pub(super) fn by_id(name: &str, table: &RecordBatch) -> Result<ById> {
    let values = RecordBatch::try_from_iter_with_nullable([(name, table.column(1).clone(), true)])?;
    let mut by_id = ById::new(values.schema().fields.clone());
    Ok(by_id.insert(ids(table), &values).map(|()| by_id)?)
}

/// Reports the ids of a table that has just been given and that match no row of a version.
pub(super) fn check_ids(table: &RecordBatch, rows: &Spool, progress: &Progress) -> Result<()> {
    let (mut unmatched, mut own) = (ids(table).collect::<HashSet<_>>(), None);
    for part in rows.select(&["id"])?.parts() {
        for id in ids(&part?) {
            unmatched.remove(id);
            own.get_or_insert_with(|| printable(id).into_owned());
        }
    }
    let Some(first) = ids(table).find(|id| unmatched.contains(id)).map(printable) else {
        return Ok(());
    };
    if unmatched.len() == table.num_rows() {
        return Err(BuildError::Request(format!(
            "no id of the table to add is in the dataset; the table has such ids as {first}, and the dataset such as {}",
            own.unwrap_or_default()
        )));
    }
    progress.warn(format!(
        "{} of the table's ids are not in the dataset, such as {first}; their values are kept for rows that come later",
        unmatched.len()
    ));
    Ok(())
}
