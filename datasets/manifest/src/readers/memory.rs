//! Reads Arrow tables: a user's own, another dataset's clips, and the contents of Parquet files.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use itertools::Itertools;
use wavefeed_spool::Spool;

use crate::ReadContext;
use crate::error::{Result, quoted};
use crate::parted::{Column, Parted, Parts};
use crate::table::{Table, roles};

pub(crate) fn from_memory(
    name: &str,
    rows: &RecordBatch,
    context: &mut ReadContext,
) -> Result<Table> {
    let mut table = Table::new(name, &context.working_directory, Parts::of_rows(rows.num_rows()));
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
        let values = Parted::of_whole(&table.parts, column.clone());
        add_column(&mut table, field.name(), &Column::new(column.data_type().clone(), values))?;
    }
    roles::attach_audio(&mut table, context)?;
    Ok(table)
}

pub(crate) fn from_clips(name: &str, rows: &Spool, context: &ReadContext) -> Result<Table> {
    let sizes: Vec<_> = rows.project(&[])?.parts().map_ok(|part| part.num_rows()).try_collect()?;
    let mut table = Table::new(name, &context.working_directory, Parts::of_sizes(sizes));
    for (index, field) in rows.schema().fields().iter().enumerate() {
        let own = rows.project(&[index])?;
        let values = Parted::new(&table.parts, move |part| Ok(own.part(part)?.column(0).clone()));
        let column = Column::new(field.data_type().clone(), values);
        match field.data_type() {
            DataType::BinaryView => table.set(field.name(), column),
            _ => add_column(&mut table, field.name(), &column)?,
        }
    }
    table.require("id")?;
    Ok(table)
}

/// Adds a column, cast to the canonical type for its values.
pub(super) fn add_column(table: &mut Table, name: &str, column: &Column) -> Result<()> {
    if table.has(name) {
        return Err(
            table.invalid(format_args!("two columns are called {}; rename one", quoted(name)))
        );
    }
    table.set(name, column.cast(canonical_type(column.data_type())));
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
