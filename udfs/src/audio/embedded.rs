//! Recordings embedded in a column of a Parquet file.

use std::fs::File;
use std::io;

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

/// Reads the bytes of embedded recordings.
#[derive(Debug, Default)]
pub(super) struct Embedded;

impl Embedded {
    /// The encoded recording in one row of a `struct{bytes, path}` column.
    pub(super) fn read(&self, path: &str, column: &str, row: u64) -> io::Result<Vec<u8>> {
        let builder = ParquetRecordBatchReaderBuilder::try_new(File::open(path)?)?;
        let mask = ProjectionMask::columns(builder.parquet_schema(), [column]);
        let mut reader =
            builder.with_projection(mask).with_offset(row as usize).with_limit(1).build()?;
        let absent = || io::Error::other("the row holds no audio");
        let batch = reader.next().ok_or_else(absent)?.map_err(io::Error::other)?;
        let fields = batch.columns().first().and_then(|column| column.as_struct_opt());
        let bytes = fields.and_then(|fields| fields.column_by_name("bytes")).ok_or_else(absent)?;
        let bytes = cast(bytes, &DataType::LargeBinary).map_err(io::Error::other)?;
        bytes.is_valid(0).then(|| bytes.as_binary::<i64>().value(0).to_vec()).ok_or_else(absent)
    }
}
