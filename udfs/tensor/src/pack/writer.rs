//! Appends payloads to a new pack.

use std::io;
use std::path::{Path, PathBuf};

use wavefeed_files::NewFile;

use super::{Checksum, Location, PackId};

type Result<T> = std::result::Result<T, WriteError>;

/// A pack could not be written.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct WriteError {
    /// The pack's file.
    pub path: PathBuf,
    /// The I/O error.
    pub cause: io::Error,
}

/// Writes a new pack. The file is created with the first payload, and is deleted if the writer is
/// dropped unfinished.
#[derive(Debug)]
pub struct PackWriter {
    pack: PackId,
    path: PathBuf,
    file: Option<NewFile>,
    size: u64,
}

impl PackWriter {
    /// Begins a pack in a dataset's folder of packs.
    pub fn new(folder: &Path) -> Self {
        let pack = PackId::random();
        Self { pack, path: folder.join(pack.file_name()), file: None, size: 0 }
    }

    /// Appends one payload.
    pub fn append(&mut self, payload: &[u8]) -> Result<Location> {
        let mut writer = self.begin_payload();
        writer.append(payload)?;
        Ok(writer.finish())
    }

    /// Begins a payload that is written in chunks.
    pub fn begin_payload(&mut self) -> PayloadWriter<'_> {
        PayloadWriter { offset: self.size, pack: self, checksum: Checksum::default() }
    }

    /// Bytes appended so far.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Makes the pack durable and closes it. Nothing may refer to the pack before this returns.
    pub fn finish(self) -> Result<()> {
        self.file
            .map_or(Ok(()), NewFile::finish)
            .map_err(|cause| WriteError { path: self.path, cause })
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let failed = |cause| WriteError { path: self.path.clone(), cause };
        let file = match &mut self.file {
            Some(file) => file,
            unopened => unopened.insert(NewFile::create(&self.path).map_err(failed)?),
        };
        file.append(bytes).map_err(failed)?;
        self.size += bytes.len() as u64;
        Ok(())
    }
}

/// A payload that is being appended in chunks.
pub struct PayloadWriter<'a> {
    pack: &'a mut PackWriter,
    offset: u64,
    checksum: Checksum,
}

impl PayloadWriter<'_> {
    /// Appends the next chunk.
    pub fn append(&mut self, chunk: &[u8]) -> Result<()> {
        self.checksum.add(chunk);
        self.pack.write(chunk)
    }

    /// Abandons the payload. Its bytes are deleted if the pack has no others, and else stay unused.
    pub fn abandon(self) {
        if self.offset == 0 {
            (self.pack.file, self.pack.size) = (None, 0);
        }
    }

    /// Returns the location of the complete payload.
    pub fn finish(self) -> Location {
        Location { pack: self.pack.pack, offset: self.offset, checksum: self.checksum.finish() }
    }
}
