//! The errors of a build.

use std::path::PathBuf;
use std::sync::Arc;

use arrow::error::ArrowError;
use wavefeed_files::Outage;
use wavefeed_sql::SqlError;
use wavefeed_store::StoreError;
use wavefeed_tensor::{Fault, WriteError};

/// The result of a build, or of a step of one.
pub type Result<T, E = BuildError> = std::result::Result<T, E>;

/// A build failed, and the dataset's versions are unchanged.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum BuildError {
    /// The request lacks something, or contradicts itself.
    #[error("{0}")]
    Request(String),
    /// The recipe's rows or columns cannot make a dataset.
    #[error("{0}")]
    Recipe(String),
    #[error(
        "{rejected} of {rows} rows failed, so nothing was committed; finished work is kept.{examples}\n\
         Fix the cause and build again, or accept the loss with --max-rejects COUNT or PERCENT%"
    )]
    TooManyRejects { rejected: usize, rows: usize, examples: String },
    #[error(
        "the dataset would shrink from {before} rows to {after}, so nothing was committed; \
         check the sources and the recipe's WHERE, or pass --allow-shrink"
    )]
    Shrinks { before: u64, after: u64 },
    #[error(
        "{rows} of the clips would change their split although their audio is the same, such as {example}; so nothing was committed. \
         A path, an id or the name of a source or folder has changed: put it back, name the split as in test=SOURCE, or hold out by what does not move, such as the speaker. \
         If the change is meant, pass --allow-resplit"
    )]
    Resplit { rows: usize, example: String },
    /// A user's function failed with something other than a reject. `ids` has the row's id, or the
    /// ids of the batch. `cause` is the function's own error, unless it ran on a cluster's worker.
    #[error(
        "the build stopped at {}; nothing was committed, and finished work is kept. {message}",
        rows_named(ids)
    )]
    Function {
        ids: Vec<String>,
        message: String,
        cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
    },
    #[error("{}", StoreError::Cancelled)]
    Cancelled,
    #[error("{} changed or disappeared after the build began; check the mounts and run it again, which keeps the finished work", .0.display())]
    Changed(PathBuf),
    #[error("cannot start threads: {0}")]
    Threads(String),
    /// The cluster, or another executor, failed.
    #[error(transparent)]
    Executor(Box<dyn std::error::Error + Send + Sync>),
    #[error(transparent)]
    Sql(#[from] SqlError),
    #[error(transparent)]
    Store(StoreError),
}

fn rows_named(ids: &[String]) -> String {
    format!("{} {}", if ids.len() == 1 { "row" } else { "rows" }, ids.join(", "))
}

impl BuildError {
    pub(crate) fn threads(cause: impl ToString) -> Self {
        Self::Threads(cause.to_string())
    }
}

impl From<StoreError> for BuildError {
    fn from(error: StoreError) -> Self {
        if matches!(error, StoreError::Cancelled) { Self::Cancelled } else { Self::Store(error) }
    }
}

impl From<WriteError> for BuildError {
    fn from(error: WriteError) -> Self {
        Self::Store(error.into())
    }
}

impl From<Outage> for BuildError {
    fn from(outage: Outage) -> Self {
        Self::Store(outage.into())
    }
}

impl From<ArrowError> for BuildError {
    fn from(error: ArrowError) -> Self {
        Self::Store(error.into())
    }
}

impl From<Fault> for BuildError {
    fn from(fault: Fault) -> Self {
        Self::Store(fault.into())
    }
}
