//! Outages: failures of a whole disk or bucket, which must not be mistaken for one bad file.
//!
//! A bad file makes its row a reject, but an outage stops the job. An outage is wrapped in the
//! `io::Error` of the call that failed.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use rustix::fs::statvfs;
use rustix::io::Errno;

use crate::absolute;

/// A store is unreachable or refused the credentials, or no more files can be opened.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0} run the command again, which keeps the finished work")]
pub struct Outage(Arc<str>);

/// The inner error of an `io::Error` that is an outage. It displays as the original error.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
struct Marked {
    outage: Outage,
    cause: String,
}

impl Outage {
    /// An outage of something other than a store. `remedy` leads into "run the command again".
    pub fn new(cause: impl std::fmt::Display, remedy: &str) -> Self {
        Self(format!("{cause}; {remedy}").into())
    }

    /// Extracts the outage, if any, from an error that this crate returned.
    pub fn of(error: &io::Error) -> Option<Self> {
        error.get_ref()?.downcast_ref().map(|marked: &Marked| marked.outage.clone())
    }
}

impl From<Outage> for io::Error {
    fn from(outage: Outage) -> Self {
        Self::other(Marked { cause: outage.to_string(), outage })
    }
}

/// For callers that can skip a bad file but must stop on an outage.
pub trait UnlessOutage<T> {
    /// As `Result::ok`, but an outage stays an error.
    fn ok_unless_outage(self) -> Result<Option<T>, Outage>;
}

impl<T> UnlessOutage<T> for io::Result<T> {
    fn ok_unless_outage(self) -> Result<Option<T>, Outage> {
        self.map(Some).or_else(|error| Outage::of(&error).map_or(Ok(None), Err))
    }
}

/// Records an outage during the reads of one open file. Decoders and parsers report a failed read
/// as their own error or as end of file, so their caller must check this watch afterwards.
#[derive(Clone, Debug, Default)]
pub struct OutageWatch(Arc<OnceLock<Outage>>);

impl OutageWatch {
    /// Fails if any read of the file failed because of an outage.
    pub fn check(&self) -> Result<(), Outage> {
        self.0.get().cloned().map_or(Ok(()), Err)
    }

    pub(crate) fn record(&self, error: &io::Error) {
        if let Some(outage) = Outage::of(error) {
            self.0.get_or_init(|| outage);
        }
    }
}

pub(crate) fn mark(path: &Path, error: io::Error) -> io::Error {
    mark_with_remedy(path, error, "once the store answers,")
}

fn mark_with_remedy(path: &Path, error: io::Error, remedy: &str) -> io::Error {
    let outage = Outage(format!("{}: {error}; {remedy}", path.display()).into());
    io::Error::new(error.kind(), Marked { outage, cause: error.to_string() })
}

/// Marks an error as an outage if every file would give it: a network file system is unreachable,
/// or the process is out of file descriptors.
pub(crate) fn mark_if_general(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    use io::ErrorKind as Kind;
    move |error| match error.kind() {
        Kind::HostUnreachable
        | Kind::NetworkDown
        | Kind::NetworkUnreachable
        | Kind::NotConnected
        | Kind::StaleNetworkFileHandle
        | Kind::TimedOut => mark(path, error),
        // `EIO` can mean a soft mount that timed out, or just one bad sector.
        _ if Errno::from_io_error(&error) == Some(Errno::IO) && !mount_answers(path) => {
            mark(path, error)
        }
        _ if matches!(Errno::from_io_error(&error), Some(Errno::MFILE | Errno::NFILE)) => {
            mark_with_remedy(path, error, "raise `ulimit -n` or use fewer threads, and")
        }
        _ => error,
    }
}

/// Probes the mount with `statvfs`, which a network file system does not answer from its cache.
fn mount_answers(path: &Path) -> bool {
    let path = absolute(path);
    statvfs(path.parent().unwrap_or(path.as_path())).is_ok()
}
