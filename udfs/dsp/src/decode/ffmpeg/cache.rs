//! Keeps ffmpeg's output in temporary files, so that a recording is decoded once for its header and
//! all its segments, on any number of threads.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::process;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::NeedsFfmpeg;
use crate::decode::AudioReader;
use crate::decode::error::{DecodeError, Result};

/// Past this total size, the oldest files are deleted as soon as no reader has them open.
const KEPT_BYTES: u64 = 4 << 30;
/// Smaller outputs are packed into shared files of about this size, so that few files stay open.
const SHARED_FILE_BYTES: u64 = 64 << 20;

/// The recordings that ffmpeg has decoded.
#[derive(Default)]
pub struct FfmpegCache {
    entries: Mutex<HashMap<u128, Arc<Mutex<Entry>>>>,
    files: Mutex<Files>,
}

#[derive(Default)]
enum Entry {
    #[default]
    Missing,
    Decoded(Weak<File>, Range<u64>),
    /// Cached too, so that each segment of a bad file does not run ffmpeg again.
    Failed(String),
}

#[derive(Default)]
struct Files {
    /// Each full file and its size, oldest first.
    full: VecDeque<(Arc<File>, u64)>,
    /// The shared file that takes small outputs, its size, and the process that writes to it. A
    /// forked process must not append to its parent's file.
    shared: Option<(Arc<File>, u64, u32)>,
}

impl FfmpegCache {
    /// Opens a recording, and runs ffmpeg unless the output for `key` is still kept.
    pub fn open(&self, key: u128, recording: NeedsFfmpeg) -> Result<AudioReader, DecodeError> {
        let entry = Arc::clone(locked(&self.entries).entry(key).or_default());
        // Other threads that need the same recording wait here.
        let mut entry = locked(&entry);
        let kept = match &*entry {
            Entry::Missing => None,
            Entry::Decoded(file, bytes) => file.upgrade().map(|file| (file, bytes.clone())),
            Entry::Failed(cause) => return Err(DecodeError::Ffmpeg(cause.clone())),
        };
        let (file, bytes) = match kept {
            Some(kept) => kept,
            None => {
                let output = recording.decode().inspect_err(|error| {
                    if let DecodeError::Ffmpeg(cause) = error {
                        *entry = Entry::Failed(cause.clone());
                    }
                })?;
                locked(&self.files).keep(output).map_err(DecodeError::Temporary)?
            }
        };
        *entry = Entry::Decoded(Arc::downgrade(&file), bytes.clone());
        drop(entry);
        AudioReader::open(FileRange { file, bytes, position: 0 }, None)
    }

    /// Forgets every recording, and deletes the files that no reader has open.
    pub fn clear(&self) {
        locked(&self.entries).clear();
        *locked(&self.files) = Files::default();
    }
}

impl Files {
    /// Keeps an output, and returns the file and the byte range that now hold it.
    fn keep(&mut self, mut output: File) -> io::Result<(Arc<File>, Range<u64>)> {
        let len = output.metadata()?.len();
        if len >= SHARED_FILE_BYTES {
            let file = Arc::new(output);
            self.add_full(Arc::clone(&file), len);
            return Ok((file, 0..len));
        }
        let (file, start) = match self.shared.take() {
            Some((file, size, writer)) if writer == process::id() => (file, size),
            _ => (Arc::new(tempfile::tempfile()?), 0),
        };
        output.rewind()?;
        let end = start + io::copy(&mut output, &mut &*file)?;
        if end >= SHARED_FILE_BYTES {
            self.add_full(Arc::clone(&file), end);
        } else {
            self.shared = Some((Arc::clone(&file), end, process::id()));
        }
        Ok((file, start..end))
    }

    fn add_full(&mut self, file: Arc<File>, size: u64) {
        while self.full.iter().map(|(_, size)| size).sum::<u64>() + size > KEPT_BYTES
            && self.full.pop_front().is_some()
        {}
        self.full.push_back((file, size));
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Reads a range of a file by position, since other readers share the file.
struct FileRange {
    file: Arc<File>,
    bytes: Range<u64>,
    position: u64,
}

impl Read for FileRange {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let offset = self.bytes.start + self.position;
        let len = self.bytes.end.saturating_sub(offset).min(out.len() as u64) as usize;
        let count = self.file.read_at(&mut out[..len], offset)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for FileRange {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let len = self.bytes.end - self.bytes.start;
        self.position = match to {
            SeekFrom::Start(offset) => offset,
            SeekFrom::End(delta) => len.saturating_add_signed(delta),
            SeekFrom::Current(delta) => self.position.saturating_add_signed(delta),
        };
        Ok(self.position)
    }
}
