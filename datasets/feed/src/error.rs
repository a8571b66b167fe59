//! Errors of a feed.

use arrow::error::ArrowError;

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
    #[error(transparent)]
    Outage(#[from] wavefeed_files::Outage),
    #[error(transparent)]
    Arrow(#[from] ArrowError),
}

pub(crate) fn refuse<T>(message: impl Into<String>) -> Result<T> {
    Err(FeedError::Options(message.into()))
}
