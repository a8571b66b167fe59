//! Appends payloads to a new pack.

use std::path::PathBuf;

use wavefeed_files::NewFile;
use wavefeed_udfs::{Location, PackId};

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
        let file = match &mut self.file {
            Some(file) => file,
            unopened => unopened.insert(NewFile::create(&self.path).at(&self.path)?),
        };
        file.append(payload).at(&self.path)?;
        let offset = self.size;
        self.size += payload.len() as u64;
        Ok(Location { pack: self.pack, offset, checksum: Location::checksum_of(payload) })
    }

    /// Bytes appended so far.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Closes the pack once it is safe on the disk. Nothing may point into it before then.
    pub fn finish(self) -> Result<()> {
        self.file.map_or(Ok(()), NewFile::finish).at(&self.path)
    }
}
