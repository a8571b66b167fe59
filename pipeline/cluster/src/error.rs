//! What can go wrong between a driver, a scheduler and its workers.

use std::io;
use std::net::SocketAddr;

use wavefeed_pipeline::BuildError;

pub(crate) type Result<T, E = ClusterError> = std::result::Result<T, E>;

/// A cluster could not be started, reached or used.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum ClusterError {
    #[error("{0} is not a scheduler's URL; give df://HOST:PORT, as `wavefeed scheduler` prints it")]
    Url(String),
    #[error("cannot listen on {address}: {cause}; choose another --port, or 0 for a free one")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("cannot reach the scheduler at {url}: {cause}; start it with `wavefeed scheduler`")]
    Unreachable { url: String, cause: String },
    /// The scheduler runs another version.
    #[error("{0}")]
    Refused(String),
    #[error("a worker failed, so nothing was committed; finished work is kept: {0}")]
    Worker(String),
    #[error("{0}, and run the build again, which keeps the finished work")]
    SchedulerLost(Box<Self>),
    #[error("Ballista failed: {0}")]
    Ballista(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl ClusterError {
    pub(crate) fn ballista(cause: impl ToString) -> Self {
        Self::Ballista(cause.to_string())
    }
}

impl From<ClusterError> for BuildError {
    fn from(error: ClusterError) -> Self {
        Self::Executor(error.into())
    }
}
