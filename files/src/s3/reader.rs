//! Turns small reads of an object into few ranged requests.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::Object;

/// A smaller request would be no faster.
const MIN_REQUEST_BYTES: u64 = 128 << 10;

const MAX_REQUEST_BYTES: u64 = 8 << 20;

/// A forward skip shorter than this, such as to an archive's next header, counts as sequential.
const MAX_SKIP: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Reader {
    object: Arc<Object>,
    /// The ETag of the first response. Later requests must match it, to read the same object.
    etag: Option<String>,
    buffer: Bytes,
    buffer_start: u64,
}

impl Reader {
    pub(crate) fn new(object: Object) -> Self {
        Self { object: Arc::new(object), etag: None, buffer: Bytes::new(), buffer_start: 0 }
    }

    /// Fetches the start of an object. Returns the reader and the object's size.
    pub(crate) fn start(object: Object) -> io::Result<(Self, u64)> {
        let mut reader = Self::new(object);
        let size = reader.fill(0..MIN_REQUEST_BYTES)?;
        Ok((reader, size))
    }

    /// Fetches the part of `range` that exists, bypassing the buffer.
    pub(crate) fn get(&self, range: Range<u64>) -> io::Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        Ok(self.object.get_range(range, self.etag.clone())?.0)
    }

    /// Reads from the start of `remaining`. The request size doubles while reads are sequential.
    pub(crate) fn read(&mut self, out: &mut [u8], rest: Range<u64>) -> io::Result<usize> {
        let buffer_end = self.buffer_start + self.buffer.len() as u64;
        if !(self.buffer_start..buffer_end).contains(&rest.start) {
            let is_sequential =
                rest.start.checked_sub(buffer_end).is_some_and(|skipped| skipped < MAX_SKIP);
            let ahead = if is_sequential { 2 * self.buffer.len() as u64 } else { 0 };
            let size = ahead.max(out.len() as u64).clamp(MIN_REQUEST_BYTES, MAX_REQUEST_BYTES);
            self.fill(rest.start..rest.end.min(rest.start.saturating_add(size)))?;
        }
        (&self.buffer[(rest.start - self.buffer_start) as usize..]).read(out)
    }

    fn fill(&mut self, range: Range<u64>) -> io::Result<u64> {
        let start = range.start;
        let (bytes, meta) = self.object.get_range(range, self.etag.clone())?;
        (self.buffer, self.buffer_start, self.etag) = (bytes, start, meta.e_tag);
        Ok(meta.size)
    }
}
