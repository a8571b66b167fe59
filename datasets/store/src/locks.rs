//! The dataset's write lock, and the read locks on its versions.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use rand::Rng;
use wavefeed_files::{self as files, Access, Lock};

use crate::error::{At, Result, StoreError};
use crate::layout::WRITER_FILE;
use crate::{Store, manifests};

/// A shared write lock, which lets several processes add packs and checkpoints at once. It blocks
/// commits and `gc`.
#[derive(Debug)]
pub struct Contributor {
    _lock: Lock,
}

impl Store {
    /// Takes the shared write lock, waiting as [`Self::lock`] does.
    pub fn contribute(&self, waiting: &mut dyn FnMut() -> bool) -> Result<Contributor> {
        Ok(Contributor { _lock: for_writing(self, Access::Shared, waiting)? })
    }
}

pub(crate) fn for_writing(
    store: &Store,
    access: Access,
    waiting: &mut dyn FnMut() -> bool,
) -> Result<Lock> {
    let file = store.own_path(WRITER_FILE);
    files::ensure_exists(&file).at(&file)?;
    let path = if store.is_remote() { store.own_path("leases/writer") } else { file };
    loop {
        if let Some(lock) = Lock::try_new(&path, access).at(&path)? {
            return Ok(lock);
        }
        if !waiting() {
            return Err(StoreError::Busy(store.root.clone()));
        }
        pause(store);
    }
}

/// Takes a read lock, which stops `gc` from dropping a version. Returns `None` if locking is
/// impossible, as in a read-only bucket; the version can still be read.
pub(crate) fn for_reading(store: &Store, version: u64) -> Result<Option<Lock>> {
    let path = version_lock(store, version);
    loop {
        match Lock::try_new(&path, Access::Shared) {
            // `gc` holds the lock while it decides whether to drop the version.
            Ok(None) => pause(store),
            Err(error) if !store.is_remote() || error.kind() == ErrorKind::PermissionDenied => {
                return Ok(None);
            }
            lock => return lock.at(&path),
        }
    }
}

/// Locks readers out of a version; `None` if a reader has it open.
pub(crate) fn for_dropping(store: &Store, version: u64) -> Result<Option<Lock>> {
    let path = version_lock(store, version);
    Lock::try_new(&path, Access::Exclusive).at(&path)
}

/// The path to lock. On a disk this is the Lance manifest, so that readers need no write access.
fn version_lock(store: &Store, version: u64) -> PathBuf {
    match store.is_remote() {
        true => store.own_path(&format!("leases/{version}")),
        false => manifests::path(&store.root, version),
    }
}

/// Sleeps for a random time, since two processes that claim a lease at once both back off.
fn pause(store: &Store) {
    let longest = if store.is_remote() { 1000 } else { 100 };
    thread::sleep(Duration::from_millis(rand::rng().random_range(50..longest)));
}
