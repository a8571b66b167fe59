//! Arrays that a step sets aside, and reads several times before it ends.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, Weak};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::Buffer;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;

use crate::scratch::Scratch;
use crate::writer::{bytes_in, encode};
use crate::{Result, compact, part_bytes};

/// All shelved arrays share one file and one allowance of memory, so that a hundred thousand shards
/// need no more of either than one file of all their rows. Both are freed with the last array.
#[derive(Debug, Default)]
struct Shelf {
    file: RwLock<Scratch>,
    bytes: AtomicUsize,
}

impl Shelf {
    fn shared() -> Arc<Self> {
        static SHARED: Mutex<Weak<Shelf>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        let shelf = shared.upgrade().unwrap_or_default();
        *shared = Arc::downgrade(&shelf);
        shelf
    }
}

/// An array that is in memory, or else in a temporary file. Since it is read often and kept briefly,
/// it is compressed there only once the file has grown to gigabytes.
#[derive(Debug)]
pub struct Shelved {
    shelf: Arc<Shelf>,
    place: Place,
}

#[derive(Debug)]
enum Place {
    InMemory(ArrayRef),
    InFile(Range<u64>),
}

impl Shelved {
    /// Sets an array aside.
    pub fn new(values: ArrayRef) -> Result<Self> {
        let (shelf, bytes) = (Shelf::shared(), bytes_in(&values)?);
        let encoded = match shelf.bytes.fetch_add(bytes, Ordering::Relaxed) + bytes {
            all if all <= part_bytes() / 4 => {
                return Ok(Self { shelf, place: Place::InMemory(values) });
            }
            all if all <= part_bytes() * 64 => encode_plainly(&values, bytes)?,
            _ => encode(&values)?,
        };
        let range = shelf.file.write().unwrap_or_else(PoisonError::into_inner).append(&encoded)?;
        Ok(Self { shelf, place: Place::InFile(range) })
    }

    /// Reads the array.
    pub fn get(&self) -> Result<ArrayRef> {
        let range = match &self.place {
            Place::InMemory(values) => return Ok(Arc::clone(values)),
            Place::InFile(range) => range.clone(),
        };
        let bytes = self.shelf.file.read().unwrap_or_else(PoisonError::into_inner).read(range)?;
        let batch = StreamDecoder::new().decode(&mut Buffer::from_vec(bytes))?;
        let column = batch.and_then(|batch| batch.columns().first().cloned());
        column.ok_or_else(|| ArrowError::IpcError("a temporary file has changed".into()))
    }
}

fn encode_plainly(values: &ArrayRef, bytes: usize) -> Result<Vec<u8>> {
    let batch = RecordBatch::try_from_iter_with_nullable([("", compact(values), true)])?;
    let mut writer = StreamWriter::try_new(Vec::with_capacity(2 * bytes), batch.schema_ref())?;
    writer.write(&batch)?;
    writer.into_inner()
}
