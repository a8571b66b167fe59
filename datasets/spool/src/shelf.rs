//! Arrays that a step sets aside, and reads several times before it ends.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, Weak};

use arrow::array::ArrayRef;
use wavefeed_files::locked;

use crate::encoding::{compress, decode, decompress, encode, most_plain_bytes};
use crate::scratch::Scratch;
use crate::writer::bytes_in;
use crate::{Result, part_bytes};

/// All shelved arrays share one file and one allowance of memory, so that a hundred thousand shards
/// need no more of either than one file of all their rows. Both are freed with the last array.
#[derive(Debug, Default)]
struct Shelf {
    file: RwLock<Scratch>,
    bytes: AtomicUsize,
}

impl Shelf {
    fn append(&self, bytes: &[u8]) -> Result<Range<u64>> {
        self.file.write().unwrap_or_else(PoisonError::into_inner).append(bytes)
    }

    fn read(&self, range: &Range<u64>) -> Result<Vec<u8>> {
        self.file.read().unwrap_or_else(PoisonError::into_inner).read(range.clone())
    }

    fn shared() -> Arc<Self> {
        static SHARED: Mutex<Weak<Shelf>> = Mutex::new(Weak::new());
        let mut shared = locked(&SHARED);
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
    Plain(Range<u64>),
    Compressed(Range<u64>),
}

impl Shelved {
    /// Sets an array aside.
    pub fn new(values: ArrayRef) -> Result<Self> {
        let (shelf, bytes) = (Shelf::shared(), bytes_in(&values)?);
        let place = match shelf.bytes.fetch_add(bytes, Ordering::Relaxed) + bytes {
            all if all <= part_bytes() / 4 => Place::InMemory(values),
            all if all <= most_plain_bytes() => Place::Plain(shelf.append(&encode(&values)?)?),
            _ => Place::Compressed(shelf.append(&compress(&encode(&values)?)?)?),
        };
        Ok(Self { shelf, place })
    }

    /// Reads the array.
    pub fn get(&self) -> Result<ArrayRef> {
        match &self.place {
            Place::InMemory(values) => Ok(Arc::clone(values)),
            Place::Plain(range) => decode(self.shelf.read(range)?),
            Place::Compressed(range) => decompress(&self.shelf.read(range)?),
        }
    }
}
