//! The crate's errors.

use std::io;
use std::path::{Path, PathBuf};

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why a run could not start or continue.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The dataset or one of the recipe's queries failed.
    #[error(transparent)]
    Query(#[from] wavefeed_sql::SqlError),
    /// The feed failed.
    #[error(transparent)]
    Feed(#[from] wavefeed_feed::FeedError),
    /// The network could not be built, saved or loaded.
    #[error(transparent)]
    Model(#[from] wavefeed_models::Error),
    /// The recipe's `train.toml` is missing or wrong.
    #[error("the recipe {recipe}: {problem}")]
    Recipe {
        /// The recipe's name.
        recipe: String,
        /// What is wrong with the recipe.
        problem: String,
    },
    /// The clips cannot be trained on as they are.
    #[error("{0}")]
    Data(String),
    /// The device that was asked for cannot be used.
    #[error("cannot train on {device}: {reason}")]
    Device {
        /// The device as it was asked for.
        device: String,
        /// What is missing, and how to get it.
        reason: String,
    },
    /// The run's folder cannot be used as asked.
    #[error("{}: {problem}", folder.display())]
    Run {
        /// The folder.
        folder: PathBuf,
        /// What is wrong, and what to do.
        problem: String,
    },
    /// The loss was infinite or not a number. No checkpoint holds that step.
    #[error(
        "the loss is {loss} at step {step}; lower the learning rate, or look at that batch's clips: {ids}"
    )]
    Diverged {
        /// The loss.
        loss: f32,
        /// The step, counted from 1.
        step: u64,
        /// The ids of the batch's rows.
        ids: String,
    },
    /// A file of the run could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// The system's error.
        cause: io::Error,
    },
}

/// For `map_err`: names the file that an I/O error is about.
pub(crate) fn at<E: Into<io::Error>>(path: &Path) -> impl FnOnce(E) -> Error {
    move |cause| Error::Io { path: path.into(), cause: cause.into() }
}
