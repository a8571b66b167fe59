//! Opens the bytes of a text file, wherever they are.

use std::io::{BufRead, BufReader, Cursor, Read};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::bufread::MultiGzDecoder;
use wavefeed_files::File;

use crate::error::{ManifestError, Result};

/// A file to read as text: one in storage, or an archive's member or a workbook's sheet in memory.
#[derive(Clone, Debug)]
pub(crate) struct TextFile {
    path: PathBuf,
    bytes: Option<Arc<[u8]>>,
}

impl TextFile {
    /// `path` only names the text in messages.
    pub(crate) fn in_memory(path: PathBuf, bytes: Vec<u8>) -> Self {
        Self { path, bytes: Some(bytes.into()) }
    }
}

impl Deref for TextFile {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

impl<P: AsRef<Path> + ?Sized> From<&P> for TextFile {
    fn from(path: &P) -> Self {
        Self { path: path.as_ref().to_owned(), bytes: None }
    }
}

impl From<&TextFile> for TextFile {
    fn from(file: &TextFile) -> Self {
        file.clone()
    }
}

/// A file's bytes, decompressed if it is gzipped.
pub(crate) fn unpacked(path: impl Into<TextFile>) -> Result<Box<dyn Read>> {
    let path = &path.into();
    if let Some(bytes) = path.bytes.clone() {
        let is_gzipped = bytes.starts_with(b"\x1f\x8b");
        let bytes = Cursor::new(bytes);
        return Ok(if is_gzipped { Box::new(MultiGzDecoder::new(bytes)) } else { Box::new(bytes) });
    }
    let mut file = BufReader::new(File::open(path).map_err(ManifestError::io(path))?);
    let gzipped = file.fill_buf().map_err(ManifestError::io(path))?.starts_with(b"\x1f\x8b");
    Ok(if gzipped { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) })
}
