//! Recordings embedded in a column of a Parquet file.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};
use std::{io, mem};

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::basic::{ConvertedType, Type};
use wavefeed_files::{Copies, File, OutageWatch, locked};

/// Reads the bytes of embedded recordings.
///
/// One compressed page can span a whole row group, so each thread keeps a cursor in each column.
/// Reading rows in order then takes a single pass.
#[derive(Default)]
pub(super) struct Embedded {
    cursors: Mutex<HashMap<(ThreadId, String), Cursor>>,
    /// What opens the tables, and every other file of the same job.
    pub(super) copies: Arc<Copies>,
}

impl Embedded {
    pub(super) fn new(copies: Arc<Copies>) -> Self {
        Self { cursors: Mutex::default(), copies }
    }

    /// The encoded recording in one row of a binary or `struct{bytes, path}` column.
    pub(super) fn read(&self, path: &str, column: &str, row: u64) -> io::Result<Vec<u8>> {
        // Arrow's readers panic on some damaged pages.
        catch_unwind(AssertUnwindSafe(|| self.read_unguarded(path, column, row)))
            .unwrap_or_else(|_| Err(io::Error::other("the Parquet file is damaged")))
    }

    fn read_unguarded(&self, path: &str, column: &str, row: u64) -> io::Result<Vec<u8>> {
        let key = (thread::current().id(), column.to_owned());
        let cached = locked(&self.cursors).remove(&key).filter(|cursor| cursor.path == path);
        let open = |known| Cursor::open(self.copies.open(path.as_ref(), None)?, known, column, row);
        let mut cursor = match cached {
            Some(cursor) if (cursor.next..cursor.end).contains(&row) => cursor,
            Some(cursor) => open(Some(cursor.metadata))?,
            None => open(None)?,
        };
        let bytes = cursor.read(row);
        cursor.watch.check()?;
        let bytes = bytes?;
        locked(&self.cursors).insert(key, cursor);
        bytes.ok_or_else(no_audio)
    }

    pub(super) fn close_all(&self) {
        drop(mem::take(&mut *locked(&self.cursors)));
    }
}

/// The columns of a Parquet file that could hold recordings, and the number of rows.
pub(super) fn audio_columns(file: File) -> io::Result<(Vec<String>, u64)> {
    let metadata = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new());
    file.watch().check()?;
    let metadata = metadata?;
    let binary = metadata.parquet_schema().columns().iter().filter(|leaf| {
        leaf.physical_type() == Type::BYTE_ARRAY && leaf.converted_type() == ConvertedType::NONE
    });
    let columns = binary.filter_map(|leaf| column_name(leaf.path().parts()).cloned()).collect();
    Ok((columns, metadata.metadata().file_metadata().num_rows().unsigned_abs()))
}

/// The column whose recordings a leaf with this path would hold.
fn column_name(path: &[String]) -> Option<&String> {
    match path {
        [name] => Some(name),
        [name, part] if part == "bytes" => Some(name),
        _ => None,
    }
}

/// A read position in one column of one row group.
struct Cursor {
    path: String,
    watch: OutageWatch,
    metadata: ArrowReaderMetadata,
    rows: ParquetRecordBatchReader,
    next: u64,
    end: u64,
}

impl Cursor {
    fn open(
        file: File,
        known: Option<ArrowReaderMetadata>,
        column: &str,
        row: u64,
    ) -> io::Result<Self> {
        let (path, watch) = (file.path().to_string_lossy().into_owned(), file.watch());
        let metadata =
            known.map_or_else(|| ArrowReaderMetadata::load(&file, ArrowReaderOptions::new()), Ok);
        watch.check()?;
        let metadata = metadata?;
        let mut leaves = metadata.parquet_schema().columns().iter();
        let leaf =
            leaves.position(|leaf| column_name(leaf.path().parts()).is_some_and(|it| it == column));
        let mask = ProjectionMask::leaves(metadata.parquet_schema(), [leaf.ok_or_else(no_audio)?]);
        let mut groups = metadata
            .metadata()
            .row_groups()
            .iter()
            .scan(0u64, |end, group| {
                let start = mem::replace(end, end.saturating_add(group.num_rows().unsigned_abs()));
                Some(start..*end)
            })
            .enumerate();
        let (group, range) = groups.find(|(_, range)| range.contains(&row)).ok_or_else(no_audio)?;
        let rows = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata.clone())
            .with_projection(mask)
            .with_row_groups(vec![group])
            .with_offset((row - range.start) as usize)
            .with_batch_size(1)
            .build()?;
        Ok(Self { path, watch, metadata, rows, next: row, end: range.end })
    }

    fn read(&mut self, row: u64) -> io::Result<Option<Vec<u8>>> {
        let batch = self
            .rows
            .nth((row - self.next) as usize)
            .ok_or_else(no_audio)?
            .map_err(io::Error::other)?;
        self.next = row + 1;
        let column = batch.column(0);
        let bytes = column.as_struct_opt().map_or(column, |parts| parts.column(0));
        let bytes = cast(bytes, &DataType::LargeBinary).map_err(io::Error::other)?;
        Ok((column.is_valid(0) && bytes.is_valid(0))
            .then(|| bytes.as_binary::<i64>().value(0).to_vec()))
    }
}

fn no_audio() -> io::Error {
    io::Error::other("the row holds no audio")
}
