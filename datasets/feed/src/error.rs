//! Errors of a feed.

use arrow::error::ArrowError;
use wavefeed_tensor::Fault;

pub(crate) type Result<T, E = FeedError> = std::result::Result<T, E>;

/// A feed could not start, or could not make a batch.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum FeedError {
    #[error("{0}")]
    Options(String),
    #[error("the feed's query selects no rows; check its WHERE with `wavefeed sql`")]
    Empty,
    #[error("row {id}: {cause}")]
    Row { id: String, cause: String },
    #[error("the column `{column}` cannot be batched: {first}, but {second}; {remedy}")]
    Mixed { column: String, first: String, second: String, remedy: &'static str },
    #[error(
        "the saved position belongs to another feed: its {setting} was {saved}, and is now {current}; {remedy}"
    )]
    State { setting: String, saved: String, current: String, remedy: &'static str },
    #[error("the feed's threads failed: {0}")]
    Threads(String),
    #[error("{0}")]
    Scratch(String),
    #[error("{0}")]
    Table(String),
    #[error(transparent)]
    Outage(#[from] wavefeed_files::Outage),
    #[error(transparent)]
    Arrow(#[from] ArrowError),
}

impl FeedError {
    /// The error for a value that could not be read. It names the row, unless it is an outage.
    pub(crate) fn of_fault(id: String, fault: Fault) -> Self {
        match fault {
            Fault::Outage(outage) => outage.into(),
            other => Self::Row { id, cause: other.to_string() },
        }
    }

    pub(crate) fn scratch(cause: std::io::Error) -> Self {
        Self::Scratch(format!(
            "cannot keep the feed's rows in {}: {cause}; set TMPDIR to a local folder with more room",
            tempfile::env::temp_dir().display()
        ))
    }
}

pub(crate) fn refuse<T>(message: impl Into<String>) -> Result<T> {
    Err(FeedError::Options(message.into()))
}
