//! Appends payloads to a new pack.

use std::path::PathBuf;

use wavefeed_files::NewFile;
use wavefeed_udfs::{Checksum, Location, PackId};

use super::Store;
use super::error::{At, Result};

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
    /// Begins a pack in a dataset.
    pub fn new(store: &Store) -> Self {
        let pack = PackId::random();
        Self { pack, path: store.pack_path(pack), file: None, size: 0 }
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
        self.file.map_or(Ok(()), NewFile::finish).at(&self.path)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            unopened => unopened.insert(NewFile::create(&self.path).at(&self.path)?),
        };
        file.append(bytes).at(&self.path)?;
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
