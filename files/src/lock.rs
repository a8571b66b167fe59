//! Inter-process locks that are released when the holding process ends.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

use crate::s3::Lease;
use crate::{check_allowed, is_remote};

/// Who else may hold a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Other holders of a shared lock.
    Shared,
    /// Nobody.
    Exclusive,
}

/// A lock that is held until it is dropped.
#[derive(Debug)]
pub struct Lock(LockKind);

#[derive(Debug)]
enum LockKind {
    File { _locked: File },
    Lease(Lease),
}

impl Lock {
    /// Locks an existing file or, in a bucket, a prefix reserved for locks. Returns `None` if
    /// another process holds a conflicting lock.
    pub fn try_new(path: &Path, access: Access) -> io::Result<Option<Self>> {
        let exclusive = access == Access::Exclusive;
        if is_remote(path) {
            return Ok(Lease::try_new(path, exclusive)?.map(|lease| Self(LockKind::Lease(lease))));
        }
        // Network file systems grant an exclusive lock only on a file that is open for writing.
        let file = File::options().read(true).append(exclusive).open(check_allowed(path)?)?;
        match if exclusive { file.try_lock() } else { file.try_lock_shared() } {
            Ok(()) => Ok(Some(Self(LockKind::File { _locked: file }))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Fails if another process may have taken the lock, for example after a long outage. Call this
    /// before each step that needs the lock.
    pub fn check(&self) -> io::Result<()> {
        match &self.0 {
            LockKind::File { .. } => Ok(()),
            LockKind::Lease(lease) => lease.check(),
        }
    }
}
