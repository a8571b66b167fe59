//! One array as bytes in a temporary file.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::Buffer;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;

use crate::writer::bytes_in;
use crate::{Result, compact};

/// Arrow's own compression always uses level 3, which takes three times as long for transcripts
/// and saves little more.
const ZSTD_LEVEL: i32 = 1;

/// An Arrow stream of one column.
pub(crate) fn encode(column: &ArrayRef) -> Result<Vec<u8>> {
    let batch = RecordBatch::try_from_iter_with_nullable([("", compact(column), true)])?;
    let bytes = Vec::with_capacity(bytes_in(column)? * 9 / 8 + 4096);
    let mut writer = StreamWriter::try_new(bytes, batch.schema_ref())?;
    writer.write(&batch)?;
    writer.into_inner()
}

pub(crate) fn decode(bytes: Vec<u8>) -> Result<ArrayRef> {
    let batch = StreamDecoder::new().decode(&mut Buffer::from_vec(bytes))?;
    batch.and_then(|batch| batch.columns().first().cloned()).ok_or_else(changed)
}

/// Paths and ids repeat most of their bytes, so compression saves nine tenths of the disk space.
pub(crate) fn compress(column: &ArrayRef) -> Result<Vec<u8>> {
    Ok(zstd::bulk::compress(&encode(column)?, ZSTD_LEVEL)?)
}

pub(crate) fn decompress(bytes: &[u8]) -> Result<ArrayRef> {
    let size = zstd::zstd_safe::get_frame_content_size(bytes).ok().flatten().ok_or_else(changed)?;
    decode(zstd::bulk::decompress(bytes, size as usize)?)
}

fn changed() -> ArrowError {
    ArrowError::IpcError("a temporary file has changed".into())
}
