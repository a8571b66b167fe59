//! Buffered reads by position.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use symphonia::core::io::{MediaSource, MediaSourceStream};

use super::error::{Result, SourceFailed, truncated};

/// Small enough for the CPU cache, and large enough that most clips take one system call.
const PREFETCH_BYTES: usize = 64 << 10;

trait ReadSeek: Read + Seek + Send {}
impl<T: Read + Seek + Send> ReadSeek for T {}

/// The bytes of a file, or a range of them. Clones share the file and each have their own buffer.
#[derive(Clone)]
pub(super) struct Source {
    file: Arc<Mutex<dyn ReadSeek>>,
    range: Range<u64>,
    buffer: Vec<u8>,
    /// Where in the file the buffer starts.
    buffer_start: u64,
}

impl Source {
    pub(super) fn new(mut file: impl Read + Seek + Send + 'static) -> io::Result<Self> {
        let range = 0..file.seek(SeekFrom::End(0))?;
        Ok(Self { file: Arc::new(Mutex::new(file)), range, buffer: Vec::new(), buffer_start: 0 })
    }

    pub(super) fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Narrows the source to a range, whose start becomes offset 0.
    pub(super) fn slice(mut self, range: Range<u64>) -> Self {
        let in_file = |offset: u64| self.range.start + offset.min(self.len());
        self.range = in_file(range.start.min(range.end))..in_file(range.end);
        self
    }

    /// All that is buffered from `offset` on: `wanted` bytes or more, unless the source ends first.
    pub(super) fn at_least(&mut self, offset: u64, wanted: usize) -> io::Result<&[u8]> {
        let left = usize::try_from(self.len().saturating_sub(offset)).unwrap_or(usize::MAX);
        if left == 0 {
            return Ok(&[]);
        }
        let start = self.range.start + offset;
        let buffer_end = self.buffer_start + self.buffer.len() as u64;
        if start < self.buffer_start || start + wanted.min(left) as u64 > buffer_end {
            self.fill(start, wanted.max(PREFETCH_BYTES).min(left))?;
        }
        let bytes = &self.buffer[(start - self.buffer_start) as usize..];
        Ok(&bytes[..bytes.len().min(left)])
    }

    /// `wanted` bytes, unless the source ends first.
    pub(super) fn up_to(&mut self, offset: u64, wanted: usize) -> io::Result<&[u8]> {
        let bytes = self.at_least(offset, wanted)?;
        Ok(&bytes[..bytes.len().min(wanted)])
    }

    /// A field of a header.
    pub(super) fn array<const N: usize>(&mut self, offset: u64) -> Result<[u8; N]> {
        let bytes = self.at_least(offset, N)?.first_chunk().copied();
        bytes.ok_or_else(|| truncated("it ends inside a header"))
    }

    /// An unsigned field of `N` bytes, at most 8.
    pub(super) fn uint<const N: usize>(&mut self, offset: u64, endian: Endian) -> Result<u64> {
        Ok(endian.uint(&self.array::<N>(offset)?))
    }

    /// The same bytes as a stream for symphonia.
    pub(super) fn stream(&self) -> MediaSourceStream<'static> {
        let stream = Stream { source: self.clone(), position: 0 };
        MediaSourceStream::new(Box::new(stream), Default::default())
    }

    fn fill(&mut self, start: u64, len: usize) -> io::Result<()> {
        // Take the buffer, so that a failed read leaves no stale bytes.
        let mut buffer = std::mem::take(&mut self.buffer);
        buffer.resize(len, 0);
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut buffer)?;
        (self.buffer, self.buffer_start) = (buffer, start);
        Ok(())
    }
}

/// The order of a number's bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Endian {
    Little,
    Big,
}

impl Endian {
    /// Reads up to 8 bytes as an unsigned integer.
    pub(super) fn uint(self, bytes: &[u8]) -> u64 {
        let push = |value: u64, byte: &u8| value << 8 | u64::from(*byte);
        match self {
            Self::Little => bytes.iter().rev().fold(0, push),
            Self::Big => bytes.iter().fold(0, push),
        }
    }
}

struct Stream {
    source: Source,
    position: u64,
}

impl Read for Stream {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let buffered = self.source.at_least(self.position, 1);
        let count = buffered.map_err(|error| io::Error::other(SourceFailed(error)))?.read(out)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Stream {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(offset) => offset,
            SeekFrom::End(delta) => self.source.len().saturating_add_signed(delta),
            SeekFrom::Current(delta) => self.position.saturating_add_signed(delta),
        };
        Ok(self.position)
    }
}

impl MediaSource for Stream {
    fn is_seekable(&self) -> bool {
        true
    }

    fn byte_len(&self) -> Option<u64> {
        Some(self.source.len())
    }
}
