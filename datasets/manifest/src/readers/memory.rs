//! Reads Arrow tables: a user's own, another dataset's clips, and the contents of Parquet files.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType;

use crate::ReadContext;
use crate::error::{Result, quoted};
use crate::table::{Positions, Table, roles};

pub(crate) fn from_memory(
    name: &str,
    rows: &RecordBatch,
    context: &mut ReadContext,
) -> Result<Table> {
    let mut table = Table::new(name, &context.working_directory, rows.num_rows(), Positions::Rows);
    for (field, column) in rows.schema().fields().iter().zip(rows.columns()) {
        let embedded = column
            .as_struct_opt()
            .and_then(|parts| parts.column_by_name("bytes").zip(parts.column_by_name("path")));
        let column = match embedded {
            Some((bytes, paths)) if bytes.logical_null_count() == bytes.len() => paths,
            Some(_) => {
                let problem = "holds bytes, and audio is read only from files; write the table as Parquet and name that file";
                return Err(table.invalid(format_args!("`{}` {problem}", field.name())));
            }
            None => column,
        };
        add_column(&mut table, field.name(), column)?;
    }
    roles::attach_audio(&mut table, context)?;
    Ok(table)
}

pub(crate) fn from_clips(name: &str, rows: &RecordBatch, context: &ReadContext) -> Result<Table> {
    let mut table = Table::new(name, &context.working_directory, rows.num_rows(), Positions::Rows);
    for (field, column) in rows.schema().fields().iter().zip(rows.columns()) {
        match column.data_type() {
            DataType::BinaryView => table.set(field.name(), column.clone()),
            _ => add_column(&mut table, field.name(), column)?,
        }
    }
    table.require("id")?;
    Ok(table)
}

/// Adds a column, cast to the canonical type for its values.
pub(super) fn add_column(table: &mut Table, name: &str, column: &ArrayRef) -> Result<()> {
    if table.has(name) {
        return Err(
            table.invalid(format_args!("two columns are called {}; rename one", quoted(name)))
        );
    }
    table.set(name, cast(column, &canonical_type(column.data_type()))?);
    Ok(())
}

/// The type in which wavefeed holds a column of a user's table.
pub fn canonical_type(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Dictionary(_, values) => canonical_type(values),
        DataType::LargeUtf8 | DataType::Utf8View | DataType::Null => DataType::Utf8,
        // A `BinaryView` would be mistaken for a tensor.
        DataType::Binary | DataType::BinaryView => DataType::LargeBinary,
        other => other.clone(),
    }
}
