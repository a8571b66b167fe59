//! Reads a file, or a part of one, in order or by position.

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
use crate::{OutageWatch, check_allowed, os};

/// An open file, or a part of one. Clones share it, each at its own position.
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

/// A whole file.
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

    /// Opens `size` bytes from `start` as a file of their own. In a bucket this asks for nothing yet.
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

    /// Opens an archive's member, given by its start and size, or else the whole file.
    pub fn open_member(path: &Path, member: Option<(u64, u64)>) -> io::Result<Self> {
        member.map_or_else(|| Self::open(path), |(start, size)| Self::open_part(path, start, size))
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Tells of an outage in the reads of this file and its clones.
    pub fn watch(&self) -> OutageWatch {
        self.watch.clone()
    }

    /// Fills `out` from `offset`, and reads nothing else.
    pub fn read_exact_at(&self, out: &mut [u8], offset: u64) -> io::Result<()> {
        let range = self.place(offset, out.len() as u64);
        let read = match &self.body {
            _ if range.end - range.start < out.len() as u64 => Err(cut_short()),
            Body::Local(file) => {
                file.read_exact_at(out, range.start).map_err(mark_if_general(&self.path))
            }
            Body::Remote(file) => file.get(range).and_then(|bytes| {
                out.copy_from_slice(bytes.get(..out.len()).ok_or_else(cut_short)?);
                Ok(())
            }),
        };
        read.inspect_err(|error| self.watch.note(error))
    }

    /// As much of this range as the file has, in one request if it is in a bucket.
    pub fn read_up_to(&self, offset: u64, size: u64) -> io::Result<Bytes> {
        let range = self.place(offset, size);
        match &self.body {
            Body::Remote(file) => file.get(range),
            Body::Local(_) => {
                let mut bytes = Vec::new();
                Self { position: offset, ..self.clone() }.take(size).read_to_end(&mut bytes)?;
                Ok(bytes.into())
            }
        }
    }

    /// Fills `out` from `offset` if the page cache can, with no wait for a disk or a network.
    pub fn read_if_at_hand(&self, out: &mut [u8], offset: u64) -> bool {
        let Body::Local(file) = &self.body else { return false };
        let (wanted, range) = (out.len(), self.place(offset, out.len() as u64));
        range.end - range.start == wanted as u64 && os::read_cached(file, out, range.start)
    }

    /// Has the system start to bring these bytes into the page cache.
    pub fn will_read(&self, offset: u64, size: u64) {
        if let Body::Local(file) = &self.body {
            os::will_read(file, self.place(offset, size).start, size);
        }
    }

    /// Where bytes lie in the whole file, cut off at the end of this part.
    fn place(&self, offset: u64, size: u64) -> Range<u64> {
        self.start + offset.min(self.size)..self.start + offset.saturating_add(size).min(self.size)
    }
}

fn open_local(path: &Path) -> io::Result<(Body, u64)> {
    // Opening a pipe would otherwise wait for its other end.
    let flags = OFlags::NONBLOCK.bits() as i32;
    let file = fs::File::options().read(true).custom_flags(flags).open(check_allowed(path)?);
    let file = file.map_err(mark_if_general(path))?;
    match file.metadata()? {
        facts if facts.is_file() => Ok((Body::Local(Arc::new(file)), facts.len())),
        facts if facts.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        _ => Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file")),
    }
}

fn cut_short() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the file ends too soon")
}

impl Read for File {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let range = self.place(self.position, out.len() as u64);
        let out = &mut out[..(range.end - range.start) as usize];
        let count = match &mut self.body {
            _ if out.is_empty() => Ok(0),
            Body::Local(file) => {
                file.read_at(out, range.start).map_err(mark_if_general(&self.path))
            }
            Body::Remote(file) => file.read(out, range.start..self.start + self.size),
        };
        let count = count.inspect_err(|error| self.watch.note(error))?;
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
        // The size is the file's own word, so it is checked before anything is allocated.
        if start.saturating_add(size as u64) > self.size {
            return Err(cut_short().into());
        }
        let mut bytes = vec![0; size];
        self.read_exact_at(&mut bytes, start)?;
        Ok(bytes.into())
    }
}
