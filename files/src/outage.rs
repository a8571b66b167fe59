//! Faults of a whole store, which must never pass for faults of its files.
//!
//! A read fails deep in a decoder or a probe, whose callers rightly take that for one bad file. So
//! such faults are also counted here, and whoever would act on failures looks here first.

use std::io;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use rustix::fs::statvfs;
use rustix::io::Errno;

use crate::{absolute, locked};

static COUNT: AtomicU64 = AtomicU64::new(0);
static LATEST: Mutex<String> = Mutex::new(String::new());

/// A store could not be reached or refused its credentials, or no more files can be opened.
#[derive(Debug, thiserror::Error)]
#[error("{0} run the command again, which keeps the finished work")]
pub struct Outage(String);

/// Watches for outages anywhere in this process.
#[derive(Clone, Copy, Debug)]
pub struct Outages(u64);

impl Outages {
    /// Begins to watch.
    pub fn from_now() -> Self {
        Self(COUNT.load(SeqCst))
    }

    /// Fails if there has been one since.
    pub fn check(self) -> Result<(), Outage> {
        if COUNT.load(SeqCst) == self.0 { Ok(()) } else { Err(Outage(locked(&LATEST).clone())) }
    }
}

pub(crate) fn note(path: &Path, error: io::Error) -> io::Error {
    note_with_remedy(path, error, "once the store answers,")
}

fn note_with_remedy(path: &Path, error: io::Error, remedy: &str) -> io::Error {
    *locked(&LATEST) = format!("{}: {error}; {remedy}", path.display());
    COUNT.fetch_add(1, SeqCst);
    error
}

/// Notes the errors that any file would give: a network file system has gone away, or the process
/// is out of descriptors.
pub(crate) fn note_if_general(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    use io::ErrorKind as Kind;
    move |error| match error.kind() {
        Kind::HostUnreachable
        | Kind::NetworkDown
        | Kind::NetworkUnreachable
        | Kind::NotConnected
        | Kind::StaleNetworkFileHandle
        | Kind::TimedOut => note(path, error),
        // A soft mount that timed out says this, but so does one bad sector.
        _ if Errno::from_io_error(&error) == Some(Errno::IO) && !mount_answers(path) => {
            note(path, error)
        }
        _ if matches!(Errno::from_io_error(&error), Some(Errno::MFILE | Errno::NFILE)) => {
            note_with_remedy(path, error, "raise `ulimit -n` or use fewer threads, and")
        }
        _ => error,
    }
}

/// Asks for the free space, which a network file system does not answer from its cache.
fn mount_answers(path: &Path) -> bool {
    let path = absolute(path);
    statvfs(path.parent().unwrap_or(path.as_path())).is_ok()
}
