//! A bounded cache on a local disk, for objects that never change.

use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use wavefeed_files::{self as files, File, list};
use xxhash_rust::xxh3::xxh3_128_with_seed;

const BLOCK: u64 = 512 << 10;

/// The most blocks in one folder.
const SET: u64 = 64;

const NAME: &str = "wavefeed-cache-";

/// Blocks of objects, each a file in the folder that its hash picks. A folder holds a fixed number,
/// so processes share the cache and its bound without an index or a lock.
///
/// An epoch reads every block once, so evicting one to admit another would gain nothing. Only blocks
/// from before the cache was opened give way, and the rest of a large dataset is read past it.
#[derive(Debug)]
pub struct DiskCache {
    root: PathBuf,
    sets: u64,
    blocks_in_set: usize,
    opened: SystemTime,
}

impl DiskCache {
    /// Keeps about `bytes` in a folder of its own under `folder`, in place of one of another size.
    pub fn open(folder: &Path, bytes: u64) -> io::Result<Self> {
        let blocks = bytes / BLOCK;
        let (root, sets) = (folder.join(format!("{NAME}{blocks}")), blocks.div_ceil(SET).max(1));
        fs::create_dir_all(&root)?;
        for other in list(folder)? {
            let is_cache =
                other.name().strip_prefix(NAME).is_some_and(|n| n.parse::<u64>().is_ok());
            if is_cache && other.path != root {
                // Another rank may be clearing it too.
                let _ = fs::remove_dir_all(&other.path);
            }
        }
        Ok(Self { root, sets, blocks_in_set: (blocks / sets) as usize, opened: SystemTime::now() })
    }

    /// Fills `out` from `offset` in a whole file. A local file is read as it is.
    pub(super) fn read_exact_at(
        &self,
        file: &File,
        mut out: &mut [u8],
        mut offset: u64,
    ) -> io::Result<()> {
        if !files::is_remote(file.path()) {
            return file.read_exact_at(out, offset);
        }
        while !out.is_empty() {
            let (block, skip) = (offset / BLOCK, offset % BLOCK);
            let key = xxh3_128_with_seed(file.path().as_os_str().as_encoded_bytes(), block);
            let set = self.root.join((key as u64 % self.sets).to_string());
            let place = set.join(format!("{key:032x}"));
            let (part, rest) = out.split_at_mut(out.len().min((BLOCK - skip) as usize));
            if fs::File::open(&place).and_then(|kept| kept.read_exact_at(part, skip)).is_err() {
                if self.make_room(&set).is_none() {
                    file.read_exact_at(part, offset)?;
                } else {
                    let bytes = file.read_up_to(block * BLOCK, BLOCK)?;
                    let wanted = bytes.get(skip as usize..skip as usize + part.len());
                    part.copy_from_slice(wanted.ok_or_else(|| {
                        io::Error::new(io::ErrorKind::UnexpectedEof, "the file ends too soon")
                    })?);
                    self.keep(&set, &place, &bytes);
                }
            }
            (offset, out) = (offset + part.len() as u64, rest);
        }
        Ok(())
    }

    fn keep(&self, set: &Path, place: &Path, bytes: &[u8]) {
        // Synced, or a power cut could leave zeros to be read as sound. A full disk is only a miss.
        let _ = files::write_synced(place, bytes);
        // Others may have taken the room meanwhile.
        if set.read_dir().is_ok_and(|blocks| blocks.count() > self.blocks_in_set) {
            let _ = fs::remove_file(place);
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
