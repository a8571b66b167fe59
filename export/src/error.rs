//! The crate's errors.

use std::io;
use std::path::PathBuf;

use arrow::error::ArrowError;
use parquet::errors::ParquetError;
use wavefeed_sql::SqlError;

pub(crate) type Result<T, E = ExportError> = std::result::Result<T, E>;

/// An export failed, and left nothing behind.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum ExportError {
    /// The export cannot be made as asked. The text says what to ask for instead.
    #[error("{0}")]
    Request(String),
    #[error("{} exists, and was left as it is; name a new or empty folder", .0.display())]
    Exists(PathBuf),
    #[error("another export is writing {}; wait for it, or name another folder", .0.display())]
    Busy(PathBuf),
    #[error("cannot export the row {id:?}: {problem}")]
    Row { id: String, problem: String },
    #[error("cannot write the export: {0}")]
    Write(io::Error),
    #[error("the export was stopped")]
    Cancelled,
    #[error(transparent)]
    Sql(#[from] SqlError),
}

impl From<io::Error> for ExportError {
    fn from(cause: io::Error) -> Self {
        Self::Write(cause)
    }
}

impl From<ArrowError> for ExportError {
    fn from(error: ArrowError) -> Self {
        Self::Sql(error.into())
    }
}

impl From<ParquetError> for ExportError {
    fn from(error: ParquetError) -> Self {
        Self::Write(match error {
            ParquetError::External(cause) => io::Error::other(cause),
            other => io::Error::other(other),
        })
    }
}

impl From<serde_json::Error> for ExportError {
    fn from(error: serde_json::Error) -> Self {
        Self::Write(error.into())
    }
}

pub(crate) fn refuse<T>(message: impl Into<String>) -> Result<T> {
    Err(ExportError::Request(message.into()))
}
