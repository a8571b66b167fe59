//! A bounded cache on a local disk, for objects that never change.

use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use wavefeed_files::{self as files, File, list};
use xxhash_rust::xxh3::xxh3_128_with_seed;

const BLOCK_BYTES: u64 = 512 << 10;

/// The maximum number of blocks in one set.
const MAX_SET_BLOCKS: u64 = 64;

const FOLDER_PREFIX: &str = "wavefeed-cache-";

/// A set-associative cache of object blocks. Each block is a file, and its hash selects its set,
/// which is a folder. A set has a fixed capacity, so processes can share the cache and its size
/// limit without an index or a lock.
///
/// An epoch reads every block once, so evicting one block for another gains nothing. Only blocks
/// written before the cache was opened are evicted. The rest of a large dataset bypasses the cache.
#[derive(Debug)]
pub struct DiskCache {
    root: PathBuf,
    sets: u64,
    blocks_in_set: usize,
    opened: SystemTime,
}

impl DiskCache {
    /// Opens a cache of about `bytes` in a subfolder of `folder`. Deletes caches of other sizes.
    pub fn open(folder: &Path, bytes: u64) -> io::Result<Self> {
        let blocks = bytes / BLOCK_BYTES;
        let (root, sets) = (
            folder.join(format!("{FOLDER_PREFIX}{blocks}")),
            blocks.div_ceil(MAX_SET_BLOCKS).max(1),
        );
        fs::create_dir_all(&root)?;
        for other in list(folder)? {
            let is_cache =
                other.name().strip_prefix(FOLDER_PREFIX).is_some_and(|n| n.parse::<u64>().is_ok());
            if is_cache && other.path != root {
                // Another rank may be deleting the same cache.
                let _ = fs::remove_dir_all(&other.path);
            }
        }
        Ok(Self { root, sets, blocks_in_set: (blocks / sets) as usize, opened: SystemTime::now() })
    }

    /// Fills `out` from `offset` of a file that was opened whole. Consecutive blocks that the cache
    /// lacks come in one request.
    pub(super) fn read_exact_at(&self, file: &File, out: &mut [u8], offset: u64) -> io::Result<()> {
        let end = offset.saturating_add(out.len() as u64);
        let within = |bytes: Range<u64>| {
            (bytes.start.max(offset) - offset) as usize..(bytes.end.min(end) - offset) as usize
        };
        let mut missing = Vec::new();
        for block in offset / BLOCK_BYTES..end.div_ceil(BLOCK_BYTES) {
            let (start, (set, path)) = (block * BLOCK_BYTES, self.paths(file, block));
            let (part, skip) = (within(start..start + BLOCK_BYTES), offset.saturating_sub(start));
            if fs::File::open(path).and_then(|it| it.read_exact_at(&mut out[part], skip)).is_err() {
                missing.push((block, self.make_room(&set).is_some()));
            }
        }
        for run in missing.chunk_by(|(block, _), (next, _)| block + 1 == *next) {
            // A block that will not be kept is fetched only as far as it is wanted.
            let ((first, keeps_first), (last, keeps_last)) = (run[0], run[run.len() - 1]);
            let (from, to) = (first * BLOCK_BYTES, (last + 1) * BLOCK_BYTES);
            let from = if keeps_first { from } else { from.max(offset) };
            let to = if keeps_last { to } else { to.min(end) };
            let (bytes, part) = (file.read_up_to(from, to - from)?, within(from..to));
            let wanted = bytes.get(offset.saturating_sub(from) as usize..);
            let wanted = wanted.and_then(|rest| rest.get(..part.len())).ok_or_else(|| {
                io::Error::new(io::ErrorKind::UnexpectedEof, "the file ends too soon")
            })?;
            out[part].copy_from_slice(wanted);
            for &(block, _) in run.iter().filter(|(_, is_kept)| *is_kept) {
                let (set, path) = self.paths(file, block);
                let rest = &bytes[(block * BLOCK_BYTES - from) as usize..];
                self.insert(&set, &path, &rest[..rest.len().min(BLOCK_BYTES as usize)]);
            }
        }
        Ok(())
    }

    /// Removes the blocks that hold any of these bytes of a file.
    pub(super) fn remove(&self, file: &File, bytes: Range<u64>) {
        for block in bytes.start / BLOCK_BYTES..bytes.end.div_ceil(BLOCK_BYTES) {
            // The block may not be in the cache.
            let _ = fs::remove_file(self.paths(file, block).1);
        }
    }

    /// The folder of a block's set, and the block's file.
    fn paths(&self, file: &File, block: u64) -> (PathBuf, PathBuf) {
        let key = xxh3_128_with_seed(file.path().as_os_str().as_encoded_bytes(), block);
        let set = self.root.join((key as u64 % self.sets).to_string());
        let block_path = set.join(format!("{key:032x}"));
        (set, block_path)
    }

    fn insert(&self, set: &Path, block_path: &Path, bytes: &[u8]) {
        // Without fsync, a power failure could leave zeros to be read as audio. Errors mean a miss.
        let _ = files::write_synced(block_path, bytes);
        // Other processes may have filled the set in the meantime.
        if set.read_dir().is_ok_and(|blocks| blocks.count() > self.blocks_in_set) {
            let _ = fs::remove_file(block_path);
        }
    }

    fn make_room(&self, set: &Path) -> Option<()> {
        let blocks: Vec<_> = set.read_dir().into_iter().flatten().flatten().collect();
        if blocks.len() < self.blocks_in_set {
            return Some(());
        }
        let dated =
            |block: &fs::DirEntry| Some((block.metadata().ok()?.modified().ok()?, block.path()));
        let (_, oldest) =
            blocks.iter().filter_map(dated).min().filter(|(time, _)| *time < self.opened)?;
        fs::remove_file(oldest).ok()
    }
}
