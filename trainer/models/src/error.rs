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
    /// The network needs a pretrained encoder, and none was given.
    #[error(
        "this network needs a pretrained wav2vec 2.0; download one, such as \
         facebook/wav2vec2-base-960h, and give its folder with --encoder"
    )]
    NoEncoder,
    /// A pretrained encoder cannot be used.
    #[error("the encoder {}: {problem}", path.display())]
    Encoder {
        /// The encoder's folder, or a file in it.
        path: PathBuf,
        /// What is wrong, and what to do.
        problem: String,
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
