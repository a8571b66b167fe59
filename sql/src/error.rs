//! What can go wrong with a query.

use std::io;
use std::path::PathBuf;

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use wavefeed_datasets::feed::FeedError;
use wavefeed_datasets::manifest::ManifestError;
use wavefeed_datasets::store::StoreError;

pub(crate) type Result<T, E = SqlError> = std::result::Result<T, E>;

/// A query could not be planned or run.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum SqlError {
    /// The query is wrong, or asks what cannot be done. The text says what to write instead.
    #[error("{0}")]
    Query(String),
    /// A function or DataFusion failed.
    #[error(transparent)]
    Engine(#[from] wavefeed_udfs::Error),
    #[error("the recipe {name}: {problem}")]
    Recipe { name: String, problem: String },
    #[error("the recorded source {} is gone; name the sources again, before the dataset", .0.display())]
    SourceGone(PathBuf),
    #[error(
        "the dataset was built from a table in memory, which it cannot read again; pass the table once more"
    )]
    SourceInMemory,
    #[error("cannot write the result: {0}")]
    Output(#[from] io::Error),
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Feed(#[from] FeedError),
}

impl From<DataFusionError> for SqlError {
    fn from(error: DataFusionError) -> Self {
        Self::Engine(error.into())
    }
}

impl From<ArrowError> for SqlError {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::IoError(_, cause) => Self::Output(cause),
            other => DataFusionError::from(other).into(),
        }
    }
}

pub(crate) fn refuse<T>(message: impl Into<String>) -> Result<T> {
    Err(SqlError::Query(message.into()))
}
