//! The crate's errors.

use arrow::error::ArrowError;
use wavefeed_sql::SqlError;

pub(crate) type Result<T, E = ReportError> = std::result::Result<T, E>;

/// A report could not be made.
#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    /// A query failed.
    #[error(transparent)]
    Sql(#[from] SqlError),
    /// The feed's query gave nothing to show, for this reason.
    #[error("the feed: {0}")]
    Feed(String),
    /// A PNG or WAV file could not be encoded.
    #[error("cannot encode a preview: {0}")]
    Preview(#[from] std::io::Error),
    /// The template failed.
    #[error("cannot fill in the page: {0}")]
    Page(#[from] minijinja::Error),
}

impl From<ArrowError> for ReportError {
    fn from(error: ArrowError) -> Self {
        Self::Sql(error.into())
    }
}
