//! Local copies of objects, so that a job that reads one twice fetches it once.

use std::collections::HashMap;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::{env, fs};

use rustix::fs::statvfs;

use crate::{File, is_remote, locked};

/// Copies follow each other in a temporary file up to this size, which is freed with its last copy.
const FILE_BYTES: u64 = 64 << 20;

/// The limit on all temporary files, which also bounds their descriptors.
const MAX_BYTES: u64 = 256 * FILE_BYTES;

/// No copy is made that would leave the disk less room than this, even if all those that are held
/// had yet to be written.
const SPARED_BYTES: u64 = 1 << 30;

const REQUEST_BYTES: u64 = 4 << 20;

/// The start and the size of an archive's member; `None` for a whole file.
type Member = Option<(u64, u64)>;

/// The copies that one job holds. They lie in temporary files that have no name.
#[derive(Debug, Default)]
pub struct Copies(Mutex<Held>);

#[derive(Debug, Default)]
struct Held {
    copies: HashMap<(PathBuf, Member), File>,
    /// The temporary files, each with the size that it may reach.
    files: Vec<(Weak<fs::File>, u64)>,
    /// The bytes that have been given out of the last file.
    used: u64,
}

impl Copies {
    /// As [`File::open_member`], but opens the copy if there is one.
    pub fn open(&self, path: &Path, member: Member) -> io::Result<File> {
        let copy = || locked(&self.0).copies.get(&(path.to_owned(), member)).map(File::reopened);
        is_remote(path).then(copy).flatten().map_or_else(|| File::open_member(path, member), Ok)
    }

    /// Fetches an object and opens the copy, which stays until it is [released](Self::release).
    /// Opens the original if that is local, or if there is no room.
    pub fn fetch(&self, path: &Path, member: Member) -> io::Result<File> {
        let original = File::open_member(path, member)?;
        let (mut reader, size) = (original.clone(), original.size());
        let Some((file, start)) = is_remote(path).then(|| self.reserve(size)).flatten() else {
            return Ok(original);
        };
        let (mut buffer, mut copied) = (vec![0; size.min(REQUEST_BYTES) as usize], 0);
        while let count @ 1.. = reader.read(&mut buffer)? {
            if file.write_all_at(&buffer[..count], start + copied).is_err() {
                return Ok(original);
            }
            copied += count as u64;
        }
        // A member that its archive cuts short must fail as it does without a copy.
        if copied < size {
            return Ok(original);
        }
        let copy = File::of_copy(path, file, start, size);
        locked(&self.0).copies.insert((path.to_owned(), member), copy.reopened());
        Ok(copy)
    }

    /// Gives up a copy, if there is one.
    pub fn release(&self, path: &Path, member: Member) {
        // Closing a file is slow, so the lock goes first.
        let _copy = locked(&self.0).copies.remove(&(path.to_owned(), member));
    }

    /// A temporary file, and the offset in it of room for this many bytes.
    fn reserve(&self, size: u64) -> Option<(Arc<fs::File>, u64)> {
        let mut held = locked(&self.0);
        let has_room = held.used.saturating_add(size) <= FILE_BYTES;
        if let Some(file) = held.files.last().filter(|_| has_room).and_then(|(it, _)| it.upgrade())
        {
            held.used += size;
            return Some((file, held.used - size));
        }
        held.files.retain(|(file, _)| file.strong_count() > 0);
        let disk = statvfs(env::temp_dir()).ok()?;
        let room = disk.f_bavail.saturating_mul(disk.f_frsize).saturating_sub(SPARED_BYTES);
        let (own, others) = (size.max(FILE_BYTES), held.files.iter().map(|(_, bytes)| bytes));
        if own.saturating_add(others.sum()) > room.min(MAX_BYTES) {
            return None;
        }
        let file = Arc::new(tempfile::tempfile().ok()?);
        held.files.push((Arc::downgrade(&file), own));
        held.used = size;
        Some((file, 0))
    }
}
