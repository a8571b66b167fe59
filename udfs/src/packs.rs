//! Positional reads of stored payloads through a bounded set of open files.

use std::fs::File;
use std::io;
use std::num::NonZeroUsize;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use bytemuck::{Pod, Zeroable};
use lru::LruCache;
use rustix::process::{Resource, getrlimit};
use uuid::Uuid;

use crate::context::lock;
use crate::{Fault, Location};

const EXTENSION: &str = ".blob";

/// The name of a pack: a file of payloads laid end to end, never changed once it is in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct PackId([u8; 16]);

impl PackId {
    /// A name that no other pack has, in any dataset.
    pub fn random() -> Self {
        Self(Uuid::new_v4().into_bytes())
    }

    /// The pack that a file is named for.
    pub fn from_file_name(name: &str) -> Option<Self> {
        Uuid::try_parse(name.strip_suffix(EXTENSION)?).ok().map(|id| Self(id.into_bytes()))
    }

    /// The name of its file.
    pub fn file_name(self) -> String {
        format!("{}{EXTENSION}", Uuid::from_bytes(self.0))
    }
}

/// The packs of every dataset that a query reads.
#[derive(Debug)]
pub struct Packs {
    folders: Mutex<Vec<PathBuf>>,
    open: Mutex<LruCache<PackId, Arc<File>>>,
}

impl Default for Packs {
    fn default() -> Self {
        // A process may run several feeds, and needs descriptors for itself too.
        let allowed = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 8;
        let capacity = NonZeroUsize::new(allowed.min(8192) as usize).unwrap_or(NonZeroUsize::MIN);
        Self { folders: Mutex::default(), open: Mutex::new(LruCache::new(capacity)) }
    }
}

impl Packs {
    /// Looks for packs in this folder too.
    pub fn add_folder(&self, folder: &Path) {
        lock(&self.folders).push(folder.to_owned());
    }

    pub(crate) fn close_all(&self) {
        lock(&self.open).clear();
    }

    pub(crate) fn read(&self, location: &Location, out: &mut [u8]) -> Result<(), Fault> {
        self.file(location.pack)
            .and_then(|file| file.read_exact_at(out, location.offset))
            .map_err(|cause| Fault::Pack { path: self.path(location.pack), cause })
    }

    pub(crate) fn damaged(&self, location: &Location) -> Fault {
        let cause = format!("the payload at byte {} does not match its checksum", location.offset);
        Fault::Pack { path: self.path(location.pack), cause: io::Error::other(cause) }
    }

    fn file(&self, pack: PackId) -> io::Result<Arc<File>> {
        if let Some(file) = lock(&self.open).get(&pack) {
            return Ok(Arc::clone(file));
        }
        let file = Arc::new(File::open(self.path(pack))?);
        lock(&self.open).put(pack, Arc::clone(&file));
        Ok(file)
    }

    /// Where the pack is, or else where it should be.
    fn path(&self, pack: PackId) -> PathBuf {
        let name = pack.file_name();
        let mut paths: Vec<_> =
            lock(&self.folders).iter().map(|folder| folder.join(&name)).collect();
        paths.sort_by_cached_key(|path| path.exists());
        paths.pop().unwrap_or_else(|| name.into())
    }
}
