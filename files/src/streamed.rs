//! A file that goes to the disk as it is written, so that its last sync has little to wait for.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;

/// Whole steps are sent, since a page that is on its way may hold up the next write to it.
const STEP: u64 = 2 << 20;

#[derive(Debug)]
pub(crate) struct Streamed {
    file: File,
    size: u64,
}

impl Streamed {
    /// The file must be empty.
    pub(crate) fn new(file: File) -> Self {
        Self { file, size: 0 }
    }

    pub(crate) fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}

impl Write for Streamed {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (before, written) = (self.size, self.file.write(bytes)?);
        self.size += written as u64;
        let filled = before / STEP * STEP..self.size / STEP * STEP;
        if !filled.is_empty() {
            send(&self.file, filled);
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Starts the writing and does not wait for it. If it fails, the sync does too.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "neither std nor rustix has this call")]
fn send(file: &File, bytes: Range<u64>) {
    use std::os::fd::AsRawFd;
    let (offset, length) = (bytes.start as _, (bytes.end - bytes.start) as _);
    // SAFETY: the call takes no pointer, and the descriptor stays open while it is borrowed.
    unsafe { libc::sync_file_range(file.as_raw_fd(), offset, length, libc::SYNC_FILE_RANGE_WRITE) };
}

#[cfg(not(target_os = "linux"))]
fn send(_: &File, _: Range<u64>) {}
