//! One array as bytes in a temporary file.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::Buffer;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;

use crate::writer::bytes_in;
use crate::{Result, compact, part_bytes};

/// Arrow's own compression always uses level 3, which takes three times as long for transcripts
/// and saves little more.
pub(crate) const ZSTD_LEVEL: i32 = 1;

/// [`shrinks_well`] tries this many pieces of this size.
const SAMPLES: usize = 32;
const SAMPLE_BYTES: usize = 2048;

/// Once a file has this size, saving disk space is worth any time that compression takes.
pub(crate) fn most_plain_bytes() -> usize {
    part_bytes() * 64
}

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

/// Whether compression leaves less than a quarter, as it does of paths. It leaves half of
/// transcripts and all of hashes, and is slowest on those.
pub(crate) fn shrinks_well(encoded: &[u8]) -> Result<bool> {
    let runs = encoded.chunks(encoded.len().div_ceil(SAMPLES).max(1));
    let sample = Vec::from_iter(runs.map(|run| &run[..run.len().min(SAMPLE_BYTES)])).concat();
    Ok(4 * compress(&sample)?.len() < sample.len())
}

pub(crate) fn compress(encoded: &[u8]) -> Result<Vec<u8>> {
    Ok(zstd::bulk::compress(encoded, ZSTD_LEVEL)?)
}

pub(crate) fn decompress(bytes: &[u8]) -> Result<ArrayRef> {
    let size = zstd::zstd_safe::get_frame_content_size(bytes).ok().flatten().ok_or_else(changed)?;
    decode(zstd::bulk::decompress(bytes, size as usize)?)
}

fn changed() -> ArrowError {
    ArrowError::IpcError("a temporary file has changed".into())
}
