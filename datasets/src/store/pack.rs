//! Appends payloads to a new pack.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use wavefeed_udfs::{Location, PackId};

use super::error::{At, Result};
use super::{Store, files};

/// A pack that is being filled. Its file appears with its first payload.
#[derive(Debug)]
pub struct PackWriter {
    pack: PackId,
    path: PathBuf,
    folder: PathBuf,
    file: Option<BufWriter<File>>,
    size: u64,
}

impl PackWriter {
    /// Begins a pack in a dataset.
    pub fn new(store: &Store) -> Self {
        let pack = PackId::random();
        Self {
            pack,
            path: store.pack_path(pack),
            folder: store.packs_folder(),
            file: None,
            size: 0,
        }
    }

    /// Appends one payload.
    pub fn append(&mut self, payload: &[u8]) -> Result<Location> {
        let file = match &mut self.file {
            Some(file) => file,
            unopened => {
                let file =
                    fs::create_dir_all(&self.folder).and_then(|()| File::create_new(&self.path));
                unopened.insert(BufWriter::with_capacity(256 << 10, file.at(&self.path)?))
            }
        };
        file.write_all(payload).at(&self.path)?;
        let offset = self.size;
        self.size += payload.len() as u64;
        Ok(Location { pack: self.pack, offset, checksum: Location::checksum_of(payload) })
    }

    /// Bytes appended so far.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Closes the pack once it is safe on the disk. Nothing may point into it before then.
    pub fn finish(mut self) -> Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        file.flush().and_then(|()| file.get_ref().sync_data()).at(&self.path)?;
        self.file = None;
        files::sync(&self.folder)
    }
}

impl Drop for PackWriter {
    /// A pack that was never finished is of no use, and may be what filled the disk.
    fn drop(&mut self) {
        if self.file.is_some() {
            let _ = fs::remove_file(&self.path);
        }
    }
}
