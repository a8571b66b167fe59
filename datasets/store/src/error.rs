//! Errors in reading or changing a dataset.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{io, iter};

use arrow::error::ArrowError;
use wavefeed_files::scrub;
use wavefeed_tensor::WriteError;

pub(crate) type Result<T, E = StoreError> = std::result::Result<T, E>;

/// A dataset could not be read or changed.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum StoreError {
    #[error("there is no dataset at {}; make one with `wavefeed build SOURCE DATASET --recipe NAME`", .0.display())]
    NotFound(PathBuf),
    #[error("{} is not a wavefeed dataset; give the folder that `wavefeed build` wrote", .0.display())]
    NotADataset(PathBuf),
    #[error("{} holds something other than a wavefeed dataset, and was left as it is; name a new or empty folder as the dataset, after the sources", .0.display())]
    Occupied(PathBuf),
    #[error("{} has no version yet; run its `wavefeed build` again to finish it", .0.display())]
    Unfinished(PathBuf),
    #[error("{} has no version or tag `{name}`; `wavefeed versions` lists those that it keeps", path.display())]
    NoSuchVersion { path: PathBuf, name: String },
    #[error("{} is in format {found}, and this wavefeed reads formats up to {}; upgrade wavefeed", path.display(), crate::layout::FORMAT)]
    NewerFormat { path: PathBuf, found: String },
    #[error(
        "version {version} of {} cannot be read: {why}. If the folder is being copied, let that finish. \
         Otherwise `wavefeed build` makes a new version from the sources, and `wavefeed restore` goes back to one that `wavefeed versions` lists",
        path.display()
    )]
    Unreadable { path: PathBuf, version: u64, why: String },
    #[error("the column `{name}` cannot be stored: {why}")]
    Column { name: String, why: &'static str },
    #[error("cannot use the tag `{tag}`: {why}")]
    Tag { tag: String, why: String },
    #[error("{} keeps no version before {version} to compare it with", path.display())]
    NoEarlierVersion { path: PathBuf, version: u64 },
    #[error("stopped; run it again to go on from the finished work")]
    Cancelled,
    #[error("another process is changing {}", .0.display())]
    Busy(PathBuf),
    #[error("{}: {cause}{}", path.display(), advice(cause))]
    Io { path: PathBuf, cause: io::Error },
    #[error("the dataset's path is refused: {0}")]
    Url(io::Error),
    #[error(transparent)]
    Outage(#[from] wavefeed_files::Outage),
    #[error(transparent)]
    Arrow(#[from] ArrowError),
    #[error(transparent)]
    Value(#[from] wavefeed_tensor::Fault),
}

impl From<WriteError> for StoreError {
    fn from(WriteError { path, cause }: WriteError) -> Self {
        Self::Io { path, cause }
    }
}

fn advice(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
            "; free some space and run the command again, which keeps the finished work"
        }
        io::ErrorKind::NotADirectory => "; a folder in that path is a file, so correct the path",
        _ => "",
    }
}

/// Adds a path to an error.
pub trait At<T> {
    /// Converts the error to a [`StoreError`] that names `path`.
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| StoreError::Io { path: path.to_owned(), cause })
    }
}

impl<T> At<T> for lance::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        let plain = |error: lance::Error| match cause_of::<io::Error>(&error) {
            Some(cause) => io::Error::new(cause.kind(), scrub(&cause.to_string())),
            None => io::Error::other(scrub(&error.to_string())),
        };
        self.map_err(plain).at(path)
    }
}

/// The first error of type `E` in the source chain of a Lance error.
pub(crate) fn cause_of<E: Error + 'static>(error: &lance::Error) -> Option<&E> {
    iter::successors(error.source(), |&cause| cause.source()).find_map(|cause| cause.downcast_ref())
}

impl StoreError {
    pub(crate) fn unreadable(root: &Path, version: u64, why: impl Into<String>) -> Self {
        Self::Unreadable { path: root.to_owned(), version, why: why.into() }
    }
}

/// For callers that can skip a damaged version.
pub trait IfReadable<T> {
    /// Turns [`StoreError::Unreadable`] into `None`, and passes other errors on.
    fn if_readable(self) -> Result<Option<T>>;
}

impl<T> IfReadable<T> for Result<T> {
    fn if_readable(self) -> Result<Option<T>> {
        match self {
            Err(StoreError::Unreadable { .. }) => Ok(None),
            other => other.map(Some),
        }
    }
}
