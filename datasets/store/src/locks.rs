//! Who may change a dataset, and who is reading which version.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use rand::Rng;
use wavefeed_files::{self as files, Access, Lock};

use crate::error::{At, Result, StoreError};
use crate::layout::WRITER_FILE;
use crate::{Store, manifests};

/// The right to add packs and receipts beside other processes that do. Nobody can commit or `gc`
/// meanwhile.
#[derive(Debug)]
pub struct Contributor {
    _lock: Lock,
}

impl Store {
    /// Takes the right to add packs beside others who do, waiting as [`Self::lock`] does.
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

/// Keeps `gc` from a version. None where that cannot be done, as in a bucket that is only ours to
/// read: the version can still be read.
pub(crate) fn for_reading(store: &Store, version: u64) -> Result<Option<Lock>> {
    let path = version_lock(store, version);
    loop {
        match Lock::try_new(&path, Access::Shared) {
            // A gc is deciding on it.
            Ok(None) => pause(store),
            Err(error) if !store.is_remote() || error.kind() == ErrorKind::PermissionDenied => {
                return Ok(None);
            }
            lock => return lock.at(&path),
        }
    }
}

/// Bars readers from a version; none if one has it open.
pub(crate) fn for_dropping(store: &Store, version: u64) -> Result<Option<Lock>> {
    let path = version_lock(store, version);
    Lock::try_new(&path, Access::Exclusive).at(&path)
}

/// On a disk it is the version's manifest, so that readers need no write access.
fn version_lock(store: &Store, version: u64) -> PathBuf {
    match store.is_remote() {
        true => store.own_path(&format!("leases/{version}")),
        false => manifests::path(&store.root, version),
    }
}

/// Of a random length, since two who claim a lease at the same moment both give way.
fn pause(store: &Store) {
    let longest = if store.is_remote() { 1000 } else { 100 };
    thread::sleep(Duration::from_millis(rand::rng().random_range(50..longest)));
}
