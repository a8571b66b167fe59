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
    /// What the system said.
    pub cause: io::Error,
}

/// A pack that is being filled. Its file appears with its first payload, and stays only if it is
/// finished.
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
        let mut whole = self.begin_payload();
        whole.append(payload)?;
        Ok(whole.finish())
    }

    /// Begins a payload that comes in pieces.
    pub fn begin_payload(&mut self) -> PayloadWriter<'_> {
        PayloadWriter { offset: self.size, pack: self, checksum: Checksum::default() }
    }

    /// Bytes appended so far.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Closes the pack once it is safe on the disk. Nothing may point into it before then.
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

/// A payload that is being appended piece by piece.
pub struct PayloadWriter<'a> {
    pack: &'a mut PackWriter,
    offset: u64,
    checksum: Checksum,
}

impl PayloadWriter<'_> {
    /// Appends the next piece.
    pub fn append(&mut self, piece: &[u8]) -> Result<()> {
        self.checksum.add(piece);
        self.pack.write(piece)
    }

    /// Gives it up. Its bytes go if the pack has no others, and are otherwise never pointed to.
    pub fn abandon(self) {
        if self.offset == 0 {
            (self.pack.file, self.pack.size) = (None, 0);
        }
    }

    /// Where the whole lies.
    pub fn finish(self) -> Location {
        Location { pack: self.pack.pack, offset: self.offset, checksum: self.checksum.finish() }
    }
}
