//! Added columns whose values come in a table.

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{cast, take};
use arrow::datatypes::DataType;
use foldhash::HashMap;
use itertools::Itertools;
use wavefeed_manifest::canonical_type;
use wavefeed_sql::printable;
use wavefeed_store::{Contents, Progress, check_column, storable};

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

/// The table's value for each row of a version, or null. With `progress`, the table has just been
/// given, and ids that match no row are reported.
pub(super) fn join(
    table: &RecordBatch,
    contents: &Contents,
    progress: Option<&Progress>,
) -> Result<ArrayRef> {
    let ids = || table.column(0).as_string_opt::<i32>().into_iter().flatten().flatten();
    let mut unmatched: HashMap<_, u32> = ids().zip(0..).collect();
    let order: UInt32Array = contents.ids().map(|id| unmatched.remove(id)).collect();
    if let Some((progress, first)) = progress.zip(ids().find(|id| unmatched.contains_key(id))) {
        let (first, own) = (printable(first), printable(contents.ids().next().unwrap_or_default()));
        if unmatched.len() == table.num_rows() {
            return Err(BuildError::Request(format!(
                "no id of the table to add is in the dataset; the table has such ids as {first}, and the dataset such as {own}"
            )));
        }
        progress.warn(format!(
            "{} of the table's ids are not in the dataset, such as {first}; their values are kept for rows that come later",
            unmatched.len()
        ));
    }
    Ok(take(table.column(1), &order, None)?)
}
