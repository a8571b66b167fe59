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

    /// Fills `out` from `offset` of a file that was opened whole.
    pub(super) fn read_exact_at(
        &self,
        file: &File,
        mut out: &mut [u8],
        mut offset: u64,
    ) -> io::Result<()> {
        while !out.is_empty() {
            let (block, skip) = (offset / BLOCK_BYTES, offset % BLOCK_BYTES);
            let (set, block_path) = self.paths(file, block);
            let (part, rest) = out.split_at_mut(out.len().min((BLOCK_BYTES - skip) as usize));
            if fs::File::open(&block_path)
                .and_then(|cached| cached.read_exact_at(part, skip))
                .is_err()
            {
                if self.make_room(&set).is_none() {
                    file.read_exact_at(part, offset)?;
                } else {
                    let bytes = file.read_up_to(block * BLOCK_BYTES, BLOCK_BYTES)?;
                    let wanted = bytes.get(skip as usize..skip as usize + part.len());
                    part.copy_from_slice(wanted.ok_or_else(|| {
                        io::Error::new(io::ErrorKind::UnexpectedEof, "the file ends too soon")
                    })?);
                    self.insert(&set, &block_path, &bytes);
                }
            }
            (offset, out) = (offset + part.len() as u64, rest);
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
