//! Encodes a small table and a JSON note as the bytes of an Arrow IPC file.

use std::io::Cursor;

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use arrow::ipc::reader::FileReader;
use arrow::ipc::writer::FileWriter;
use serde::Serialize;
use serde::de::DeserializeOwned;

const NOTE: &str = "note";

/// The bytes of a table and its note.
pub fn encode(table: &RecordBatch, note: &impl Serialize) -> Result<Vec<u8>, ArrowError> {
    let mut writer = FileWriter::try_new(Vec::new(), table.schema_ref())?;
    writer.write_metadata(NOTE, serde_json::to_string(note).map_err(from_json)?);
    writer.write(table)?;
    writer.into_inner()
}

/// The table and the note that [`encode`] was given.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<(RecordBatch, T), ArrowError> {
    let mut reader = FileReader::try_new(Cursor::new(bytes), None)?;
    let note = reader.custom_metadata().get(NOTE).map_or("null", String::as_str);
    let note = serde_json::from_str(note).map_err(from_json)?;
    let table = reader.next().unwrap_or_else(|| Ok(RecordBatch::new_empty(reader.schema())))?;
    Ok((table, note))
}

fn from_json(error: serde_json::Error) -> ArrowError {
    ArrowError::JsonError(error.to_string())
}
