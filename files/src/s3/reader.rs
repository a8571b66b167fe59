//! Turns small reads of an object into few ranged requests.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::Object;

/// A request for less than this takes no less time.
const LEAST: u64 = 128 << 10;

const MOST: u64 = 8 << 20;

/// A reader that skips less than this, as from one header of an archive to the next, is going on.
const SKIP: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Reader {
    object: Arc<Object>,
    /// That of the first answer, so that the rest is of the same object.
    etag: Option<String>,
    buffer: Bytes,
    buffer_start: u64,
}

impl Reader {
    pub(crate) fn new(object: Object) -> Self {
        Self { object: Arc::new(object), etag: None, buffer: Bytes::new(), buffer_start: 0 }
    }

    /// Fetches the start of an object, and with it its size.
    pub(crate) fn start(object: Object) -> io::Result<(Self, u64)> {
        let mut reader = Self::new(object);
        let size = reader.fill(0..LEAST)?;
        Ok((reader, size))
    }

    /// Just this range, or what the object has of it.
    pub(crate) fn get(&self, range: Range<u64>) -> io::Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        Ok(self.object.get_range(range, self.etag.clone())?.0)
    }

    /// Reads from the start of `left`. Requests double for as long as the reader goes on in order.
    pub(crate) fn read(&mut self, out: &mut [u8], left: Range<u64>) -> io::Result<usize> {
        let buffer_end = self.buffer_start + self.buffer.len() as u64;
        if !(self.buffer_start..buffer_end).contains(&left.start) {
            let goes_on = left.start.checked_sub(buffer_end).is_some_and(|skipped| skipped < SKIP);
            let ahead = if goes_on { 2 * self.buffer.len() as u64 } else { 0 };
            let size = ahead.max(out.len() as u64).clamp(LEAST, MOST);
            self.fill(left.start..left.end.min(left.start.saturating_add(size)))?;
        }
        (&self.buffer[(left.start - self.buffer_start) as usize..]).read(out)
    }

    fn fill(&mut self, range: Range<u64>) -> io::Result<u64> {
        let start = range.start;
        let (bytes, facts) = self.object.get_range(range, self.etag.clone())?;
        (self.buffer, self.buffer_start, self.etag) = (bytes, start, facts.e_tag);
        Ok(facts.size)
    }
}
