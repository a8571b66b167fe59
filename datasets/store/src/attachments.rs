//! Tables that a version stores besides its clips, each in an Arrow file named by its content hash.

use std::fmt;
use std::io::Cursor;

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use arrow::ipc::CompressionType;
use arrow::ipc::reader::FileReader;
use arrow::ipc::writer::{FileWriter, IpcWriteOptions};
use xxhash_rust::xxh3::xxh3_128;

pub(crate) const FOLDER: &str = "attachments";

/// Identifies an attachment. Its `Display` text is its key in the version's record.
#[derive(Clone, Copy, Debug)]
pub enum Attachment<'a> {
    /// The rows of the `--table` of this name.
    Table(&'a str),
    /// The rows of the source at this index, which was a table in memory.
    Source(usize),
    /// The content hash of each file that `clips`, or the `--table` of this name, refers to.
    Files(&'a str),
    /// The rows that a user's function has rejected, with the keys that they had.
    FunctionRejects,
    /// The ids and values that were given for the added column of this name.
    Values(&'a str),
}

impl fmt::Display for Attachment<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Table(name) => write!(f, "table {name}"),
            Self::Source(position) => write!(f, "source {position}"),
            Self::Files(table) => write!(f, "files of {table}"),
            Self::FunctionRejects => f.write_str("function rejects"),
            Self::Values(column) => write!(f, "values of {column}"),
        }
    }
}

/// The name and the bytes of the file that holds these rows.
pub(crate) fn encode(rows: &RecordBatch) -> Result<(String, Vec<u8>), ArrowError> {
    let options = IpcWriteOptions::default().try_with_compression(Some(CompressionType::ZSTD))?;
    let mut writer = FileWriter::try_new_with_options(Vec::new(), rows.schema_ref(), options)?;
    writer.write(rows)?;
    let bytes = writer.into_inner()?;
    Ok((file_name(&bytes), bytes))
}

/// Decodes a file; `None` if its bytes do not match the hash in its name.
pub(crate) fn decode(name: &str, bytes: &[u8]) -> Option<RecordBatch> {
    let bytes = (file_name(bytes) == name).then_some(bytes)?;
    FileReader::try_new(Cursor::new(bytes), None).ok()?.next()?.ok()
}

fn file_name(bytes: &[u8]) -> String {
    format!("{:032x}.arrow", xxh3_128(bytes))
}
