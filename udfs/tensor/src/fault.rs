//! Why one value could not be read or computed.

use std::io;
use std::path::PathBuf;

use wavefeed_dsp::{DecodeError, KernelError};

/// Why one value could not be read or computed.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// An argument that the function does not accept. The message says what it accepts.
    #[error("{0}")]
    Invalid(String),
    /// A kernel refused its input.
    #[error(transparent)]
    Kernel(#[from] KernelError),
    /// An audio file that does not exist.
    #[error(
        "{0} does not exist; correct the path, or give the folder it is relative to with --root"
    )]
    Missing(String),
    /// An audio file that exists but cannot be decoded.
    #[error("{audio}: {cause}")]
    Undecodable {
        /// The file, and the member if it is an archive.
        audio: String,
        /// The decoder's error.
        cause: DecodeError,
    },
    /// A [`FileCheck`](crate::FileCheck) refused an audio file. The text says why.
    #[error("{0}")]
    Refused(String),
    /// The store that holds the audio is unavailable.
    #[error(transparent)]
    Outage(#[from] wavefeed_files::Outage),
    /// A stored payload that is missing or damaged.
    #[error("cannot read {}: {cause}; run `wavefeed verify`, then `wavefeed build`, on its dataset", path.display())]
    Pack {
        /// The pack that should hold it.
        path: PathBuf,
        /// The read error.
        cause: io::Error,
    },
}

impl Fault {
    /// A [`Self::Invalid`] with this text.
    pub fn invalid(message: impl ToString) -> Self {
        Self::Invalid(message.to_string())
    }
}
