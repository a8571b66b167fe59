//! Caches the content hash of each file that has been read. If the cache is lost, files are hashed
//! again but no cell is recomputed.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use uuid::Uuid;
use wavefeed_files::{self as files, Entry, locked};

use crate::error::{At, Result};
use crate::{Store, Writer};

/// Each save writes a new file, since workers on many machines save concurrently.
const FOLDER: &str = "hashes";

const SAVE_EVERY: Duration = Duration::from_secs(10);

const MAX_FILES: usize = 8;

/// A file's stamp, and the hash of its content.
type Pair = [u128; 2];

/// The hashes that a build has computed and not yet saved.
#[derive(Debug)]
pub struct HashCache {
    unsaved: Mutex<(Vec<Pair>, Instant)>,
}

impl Default for HashCache {
    fn default() -> Self {
        Self { unsaved: Mutex::new((Vec::new(), Instant::now())) }
    }
}

impl HashCache {
    /// Loads a dataset's saved content hashes, keyed by [`stamp`](crate::stamp).
    pub fn load(store: &Store) -> Result<HashMap<u128, u128>> {
        let read = |file: &Entry| files::read(&file.path).unwrap_or_default();
        let saved = files::concurrently(&store.own_files(FOLDER)?, store.is_remote(), read);
        let pairs = saved.iter().flat_map(|bytes| bytes.chunks_exact(size_of::<Pair>()));
        // A power cut can leave zeros in a file that was not synced.
        let pairs =
            pairs.map(bytemuck::pod_read_unaligned::<Pair>).filter(|[_, content]| *content != 0);
        Ok(pairs.map(Into::into).collect())
    }

    /// Queues a file's hash for the next save.
    pub fn add(&self, stamp: u128, content: u128) {
        locked(&self.unsaved).0.push([stamp, content]);
    }

    /// Saves what has been added, if the last save was a while ago.
    pub fn save_if_due(&self, store: &Store) -> Result<()> {
        let is_due = locked(&self.unsaved).1.elapsed() > SAVE_EVERY;
        if is_due { self.save(store) } else { Ok(()) }
    }

    /// Saves what has been added.
    pub fn save(&self, store: &Store) -> Result<()> {
        let (pairs, _) =
            std::mem::replace(&mut *locked(&self.unsaved), (Vec::new(), Instant::now()));
        write(store, &pairs)
    }

    /// Replaces the cache with `current` if the cache is mostly stale or spread over many files.
    pub fn tidy(writer: &Writer, current: &[Pair]) -> Result<()> {
        let old = writer.store().own_files(FOLDER)?;
        let bytes: u64 = old.iter().filter_map(|file| file.size).sum();
        if old.len() > MAX_FILES || bytes > 2 * size_of_val(current) as u64 {
            write(writer.store(), current)?;
            writer.remove(&old.into_iter().map(|file| file.path).collect::<Vec<_>>())?;
        }
        Ok(())
    }
}

fn write(store: &Store, pairs: &[Pair]) -> Result<()> {
    if pairs.is_empty() {
        return Ok(());
    }
    let path = store.own_path(FOLDER).join(Uuid::new_v4().to_string());
    files::write(&path, bytemuck::cast_slice(pairs)).at(&path)
}
