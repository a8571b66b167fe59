//! Arrow tables: a user's own, another dataset's clips, and what Parquet files hold.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType;

use crate::Reading;
use crate::error::{Result, quoted};
use crate::table::{Positions, Table, roles};

pub(crate) fn from_memory(name: &str, rows: &RecordBatch, reading: &mut Reading) -> Result<Table> {
    let mut table = Table::new(name, &reading.working_directory, rows.num_rows(), Positions::Rows);
    for (field, column) in rows.schema().fields().iter().zip(rows.columns()) {
        let sound = column
            .as_struct_opt()
            .and_then(|parts| parts.column_by_name("bytes").zip(parts.column_by_name("path")));
        let column = match sound {
            Some((bytes, paths)) if bytes.logical_null_count() == bytes.len() => paths,
            Some(_) => {
                let problem = "holds bytes, and audio is read only from files; write the table as Parquet and name that file";
                return Err(table.invalid(format_args!("`{}` {problem}", field.name())));
            }
            None => column,
        };
        add_column(&mut table, field.name(), column)?;
    }
    roles::attach_audio(&mut table, reading)?;
    Ok(table)
}

pub(crate) fn from_clips(name: &str, rows: &RecordBatch, reading: &Reading) -> Result<Table> {
    let mut table = Table::new(name, &reading.working_directory, rows.num_rows(), Positions::Rows);
    for (field, column) in rows.schema().fields().iter().zip(rows.columns()) {
        match column.data_type() {
            DataType::BinaryView => table.set(field.name(), column.clone()),
            _ => add_column(&mut table, field.name(), column)?,
        }
    }
    table.require("id")?;
    Ok(table)
}

/// Adds a column in the one type that stands for its kind of value.
pub(super) fn add_column(table: &mut Table, name: &str, column: &ArrayRef) -> Result<()> {
    if table.has(name) {
        return Err(
            table.invalid(format_args!("two columns are called {}; rename one", quoted(name)))
        );
    }
    table.set(name, cast(column, &plain(column.data_type()))?);
    Ok(())
}

fn plain(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Dictionary(_, values) => plain(values),
        DataType::LargeUtf8 | DataType::Utf8View | DataType::Null => DataType::Utf8,
        // A `BinaryView` would be taken for a tensor.
        DataType::Binary | DataType::BinaryView => DataType::LargeBinary,
        other => other.clone(),
    }
}
