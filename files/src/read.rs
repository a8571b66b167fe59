//! Sequential and positional reads of a file, or of a byte range of a file.

use std::fs;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use parquet::errors::Result as ParquetResult;
use parquet::file::reader::{ChunkReader, Length};
use rustix::fs::OFlags;

use crate::outage::mark_if_general;
use crate::s3::{Object, Reader};
use crate::{Mapped, OutageWatch, check_allowed, os};

/// An open file, or a byte range of one. Clones share the handle but have their own position.
#[derive(Clone, Debug)]
pub struct File {
    path: Arc<Path>,
    body: Body,
    start: u64,
    size: u64,
    position: u64,
    watch: OutageWatch,
}

#[derive(Clone, Debug)]
enum Body {
    Local(Arc<fs::File>),
    Remote(Reader),
}

/// Reads a whole file.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    match Object::at(path)? {
        Some(object) => object.get().map(Vec::from),
        None => fs::read(check_allowed(path)?).map_err(mark_if_general(path)),
    }
}

impl File {
    /// Opens a file.
    pub fn open(path: &Path) -> io::Result<Self> {
        let (body, size) = match Object::at(path)? {
            Some(object) => Reader::start(object).map(|(file, size)| (Body::Remote(file), size))?,
            None => open_local(path)?,
        };
        Ok(Self {
            path: path.into(),
            body,
            start: 0,
            size,
            position: 0,
            watch: OutageWatch::default(),
        })
    }

    /// Opens `size` bytes from `start` as if they were a file. For S3, this sends no request yet.
    pub fn open_part(path: &Path, start: u64, size: u64) -> io::Result<Self> {
        let body = match Object::at(path)? {
            Some(object) => Body::Remote(Reader::new(object)),
            None => open_local(path)?.0,
        };
        Ok(Self {
            path: path.into(),
            body,
            start,
            size: size.min(u64::MAX - start),
            position: 0,
            watch: OutageWatch::default(),
        })
    }

    /// Opens an archive member, given as `(start, size)`, or the whole file if `member` is `None`.
    pub fn open_member(path: &Path, member: Option<(u64, u64)>) -> io::Result<Self> {
        member.map_or_else(|| Self::open(path), |(start, size)| Self::open_part(path, start, size))
    }

    /// Presents `size` bytes from `start` of a local file as the object at `path`.
    pub(crate) fn of_copy(path: &Path, file: Arc<fs::File>, start: u64, size: u64) -> Self {
        let (body, watch) = (Body::Local(file), OutageWatch::default());
        Self { path: path.into(), body, start, size, position: 0, watch }
    }

    /// The same bytes from their start, with a watch of their own.
    pub(crate) fn reopened(&self) -> Self {
        Self { position: 0, watch: OutageWatch::default(), ..self.clone() }
    }

    /// The file's path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The size in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// A watch that records any outage during reads of this file and its clones.
    pub fn watch(&self) -> OutageWatch {
        self.watch.clone()
    }

    /// Fills `out` from `offset`, without reading ahead.
    pub fn read_exact_at(&self, out: &mut [u8], offset: u64) -> io::Result<()> {
        let range = self.byte_range(offset, out.len() as u64);
        let read = match &self.body {
            _ if range.end - range.start < out.len() as u64 => Err(unexpected_eof()),
            Body::Local(file) => {
                file.read_exact_at(out, range.start).map_err(mark_if_general(&self.path))
            }
            Body::Remote(file) => file.get(range).and_then(|bytes| {
                out.copy_from_slice(bytes.get(..out.len()).ok_or_else(unexpected_eof)?);
                Ok(())
            }),
        };
        read.inspect_err(|error| self.watch.record(error))
    }

    /// Reads up to `size` bytes from `offset`. For S3, this takes one request.
    pub fn read_up_to(&self, offset: u64, size: u64) -> io::Result<Bytes> {
        let range = self.byte_range(offset, size);
        match &self.body {
            Body::Remote(file) => file.get(range),
            Body::Local(_) => {
                let mut bytes = Vec::new();
                Self { position: offset, ..self.clone() }.take(size).read_to_end(&mut bytes)?;
                Ok(bytes.into())
            }
        }
    }

    /// Fills `out` from `offset` if the bytes are in the page cache. Never waits for I/O.
    pub fn read_if_cached(&self, out: &mut [u8], offset: u64) -> bool {
        let Body::Local(file) = &self.body else { return false };
        let (wanted, range) = (out.len(), self.byte_range(offset, out.len() as u64));
        range.end - range.start == wanted as u64 && os::read_cached(file, out, range.start)
    }

    /// Maps the file into memory, if it is local and was opened from its start.
    pub fn map(&self) -> Option<Mapped> {
        let Body::Local(file) = &self.body else { return None };
        (self.start == 0).then(|| Mapped::new(file))?
    }

    /// Asks the operating system to prefetch these bytes into the page cache.
    pub fn will_read(&self, offset: u64, size: u64) {
        if let Body::Local(file) = &self.body {
            os::will_read(file, self.byte_range(offset, size).start, size);
        }
    }

    /// The byte range in the underlying file, clamped to the end of the opened range.
    fn byte_range(&self, offset: u64, size: u64) -> Range<u64> {
        self.start + offset.min(self.size)..self.start + offset.saturating_add(size).min(self.size)
    }
}

fn open_local(path: &Path) -> io::Result<(Body, u64)> {
    // Without this flag, opening a pipe would block until it has a writer.
    let flags = OFlags::NONBLOCK.bits() as i32;
    let file = fs::File::options().read(true).custom_flags(flags).open(check_allowed(path)?);
    let file = file.map_err(mark_if_general(path))?;
    match file.metadata()? {
        metadata if metadata.is_file() => Ok((Body::Local(Arc::new(file)), metadata.len())),
        metadata if metadata.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        _ => Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file")),
    }
}

fn unexpected_eof() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the file ends too soon")
}

impl Read for File {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let range = self.byte_range(self.position, out.len() as u64);
        let out = &mut out[..(range.end - range.start) as usize];
        let count = match &mut self.body {
            _ if out.is_empty() => Ok(0),
            Body::Local(file) => {
                file.read_at(out, range.start).map_err(mark_if_general(&self.path))
            }
            Body::Remote(file) => file.read(out, range.start..self.start + self.size),
        };
        let count = count.inspect_err(|error| self.watch.record(error))?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for File {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(change) => self.size.checked_add_signed(change),
            SeekFrom::Current(change) => self.position.checked_add_signed(change),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

impl Length for File {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for File {
    type T = BufReader<Self>;

    fn get_read(&self, position: u64) -> ParquetResult<Self::T> {
        Ok(BufReader::new(Self { position, ..self.clone() }))
    }

    fn get_bytes(&self, start: u64, size: usize) -> ParquetResult<Bytes> {
        // The size comes from the Parquet file itself, so check it before allocating.
        if start.saturating_add(size as u64) > self.size {
            return Err(unexpected_eof().into());
        }
        let mut bytes = vec![0; size];
        self.read_exact_at(&mut bytes, start)?;
        Ok(bytes.into())
    }
}
