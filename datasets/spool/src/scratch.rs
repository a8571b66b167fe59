//! A temporary file that one thread appends to, and that many read.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use arrow::error::ArrowError;

use crate::Result;

#[derive(Debug, Default)]
pub(crate) struct Scratch {
    /// Made by the first append.
    file: Option<File>,
    size: u64,
}

impl Scratch {
    pub(crate) fn size(&self) -> u64 {
        self.size
    }

    pub(crate) fn append(&mut self, bytes: &[u8]) -> Result<Range<u64>> {
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok).map_err(explained)?;
        self.file.insert(file).write_all_at(bytes, self.size).map_err(explained)?;
        let start = self.size;
        self.size += bytes.len() as u64;
        Ok(start..self.size)
    }

    pub(crate) fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let read = |file: &File| file.read_exact_at(&mut bytes, range.start);
        self.file.iter().try_for_each(read).map_err(explained)?;
        Ok(bytes)
    }
}

fn explained(cause: io::Error) -> ArrowError {
    let folder = tempfile::env::temp_dir();
    let problem = format!(
        "cannot keep rows in a temporary file in {}: {cause}; set TMPDIR to a folder with more room",
        folder.display()
    );
    ArrowError::IoError(problem, cause)
}
