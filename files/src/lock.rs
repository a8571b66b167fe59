//! Locks between processes, which end with the process that holds them.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

use crate::s3::Lease;
use crate::{check_allowed, is_remote};

/// Who else may hold a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Others who share it.
    Shared,
    /// Nobody.
    Exclusive,
}

/// A lock that is held until it is dropped.
#[derive(Debug)]
pub struct Lock(Held);

#[derive(Debug)]
enum Held {
    File { _locked: File },
    Lease(Lease),
}

impl Lock {
    /// Takes the lock on a file that exists or, in a bucket, on a prefix kept for the purpose.
    /// None if another holder stands in the way.
    pub fn try_new(path: &Path, access: Access) -> io::Result<Option<Self>> {
        let exclusive = access == Access::Exclusive;
        if is_remote(path) {
            return Ok(Lease::try_new(path, exclusive)?.map(|lease| Self(Held::Lease(lease))));
        }
        // Network file systems give an exclusive lock only on a file that is open for writing.

        let file = File::options().read(true).append(exclusive).open(check_allowed(path)?)?;
        match if exclusive { file.try_lock() } else { file.try_lock_shared() } {
            Ok(()) => Ok(Some(Self(Held::File { _locked: file }))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Fails if the lock may have passed to another, as after a long outage. Call it before a step
    /// that needs the lock.
    pub fn check(&self) -> io::Result<()> {
        match &self.0 {
            Held::File { .. } => Ok(()),
            Held::Lease(lease) => lease.check(),
        }
    }
}
