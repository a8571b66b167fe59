//! The crate's errors.

use std::path::PathBuf;

/// Why a network could not be built, saved or loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The feed does not have the columns or shapes that the network needs.
    #[error("the feed does not fit the network: {0}")]
    Layout(String),
    /// A setting of the recipe is out of range.
    #[error("`{name}` must be {range}")]
    Setting {
        /// The key in the recipe.
        name: &'static str,
        /// The valid values.
        range: &'static str,
    },
    /// A file of weights or of optimiser state could not be written or read.
    #[error("{}: {reason}", path.display())]
    Weights {
        /// The file.
        path: PathBuf,
        /// What went wrong.
        reason: String,
    },
}

pub(crate) type Result<T> = std::result::Result<T, Error>;
