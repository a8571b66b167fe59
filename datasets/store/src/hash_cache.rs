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

/// The marks that a stamp can carry are below this number.
const MARKS: u8 = 16;

/// A stamp with a mark, a small number in which a build records what else it knows about the file.
/// The mark 0 leaves the stamp as it is.
pub fn marked(stamp: u128, mark: u8) -> u128 {
    stamp ^ u128::from(mark % MARKS)
}

/// A dataset's saved content hashes by stamp, each with whether this build has needed it. As bytes,
/// they need no padding.
#[derive(Debug, Default)]
pub struct CachedHashes(HashMap<[u8; 16], ([u8; 16], bool)>);

impl CachedHashes {
    /// The hash that was saved under a [`stamp`](crate::stamp), with any mark.
    pub fn get(&self, stamp: u128) -> Option<u128> {
        (0..MARKS).find_map(|mark| self.with_mark(stamp, mark))
    }

    /// The hash that was saved under a stamp with this mark.
    pub fn with_mark(&self, stamp: u128, mark: u8) -> Option<u128> {
        self.0.get(&marked(stamp, mark).to_ne_bytes()).map(|(hash, _)| u128::from_ne_bytes(*hash))
    }

    /// Adds a stamp and a content hash, which [`HashCache::tidy`] then keeps.
    pub fn keep(&mut self, [stamp, content]: Pair) {
        self.0.insert(stamp.to_ne_bytes(), (content.to_ne_bytes(), true));
    }

    fn kept(&self) -> impl Iterator<Item = Pair> {
        let kept = self.0.iter().filter(|(_, (_, is_kept))| *is_kept);
        kept.map(|(stamp, (content, _))| [*stamp, *content].map(u128::from_ne_bytes))
    }
}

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
    /// Loads a dataset's saved content hashes.
    pub fn load(store: &Store) -> Result<CachedHashes> {
        let read = |file: &Entry| files::read(&file.path).unwrap_or_default();
        let saved = files::concurrently(&store.own_files(FOLDER)?, store.is_remote(), read);
        let pairs = saved.iter().flat_map(|bytes| bytes.chunks_exact(size_of::<Pair>()));
        // A power cut can leave zeros in a file that was not synced.
        let pairs =
            pairs.map(bytemuck::pod_read_unaligned::<Pair>).filter(|[_, content]| *content != 0);
        let entry = |[stamp, hash]: Pair| (stamp.to_ne_bytes(), (hash.to_ne_bytes(), false));
        Ok(CachedHashes(pairs.map(entry).collect()))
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

    /// Replaces the cache with the kept `hashes` if it is mostly stale or spread over many files.
    pub fn tidy(writer: &Writer, hashes: &CachedHashes) -> Result<()> {
        let old = writer.store().own_files(FOLDER)?;
        let bytes: u64 = old.iter().filter_map(|file| file.size).sum();
        if old.len() > MAX_FILES || bytes > 2 * (size_of::<Pair>() * hashes.kept().count()) as u64 {
            write(writer.store(), &Vec::from_iter(hashes.kept()))?;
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
