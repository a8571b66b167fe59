//! What can go wrong in a function or a program.

use std::io;
use std::path::PathBuf;

use datafusion::error::DataFusionError;
use wavefeed_dsp::{DecodeError, KernelError};

use crate::message::{UNKNOWN_FUNCTION, describe, not_for_tensors};

/// The result of planning or running functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed call or expression.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// One of our functions refused its arguments or could not read its input.
    #[error("{function}: {fault}")]
    Call {
        /// The function's name in SQL.
        function: &'static str,
        /// Why it failed.
        fault: Fault,
    },
    /// An operator or one of DataFusion's functions was given a tensor.
    #[error("{}", not_for_tensors(.0))]
    NotForTensors(String),
    /// One column would hold both tensors and plain values.
    #[error(
        "{0} cannot mix a waveform or features with values of another type; use NULL where there is none"
    )]
    MixedWithTensors(String),
    /// DataFusion refused the expression around the calls.
    #[error("{}", describe(.0))]
    Sql(DataFusionError),
}

/// Why one value could not be read or computed.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// An argument that the function cannot take. The text says what it can.
    #[error("{0}")]
    Invalid(String),
    /// A kernel refused its input.
    #[error(transparent)]
    Kernel(#[from] KernelError),
    /// An audio file that is not there.
    #[error(
        "{0} does not exist; correct the path, or give the folder it is relative to with --root"
    )]
    Missing(String),
    /// An audio file that is there and cannot be decoded.
    #[error("{audio}: {cause}")]
    Undecodable {
        /// The file, and the member if it is an archive.
        audio: String,
        /// What the decoder found.
        cause: DecodeError,
    },
    /// An audio file that is not what it was when a version was built. The text names both.
    #[error("{0}")]
    Changed(String),
    /// The store that holds the audio is away.
    #[error(transparent)]
    Outage(#[from] wavefeed_files::Outage),
    /// A stored payload that is gone or changed.
    #[error("cannot read {}: {cause}; run `wavefeed verify`, then `wavefeed build`, on its dataset", path.display())]
    Pack {
        /// The pack that should hold it.
        path: PathBuf,
        /// What the read found.
        cause: io::Error,
    },
}

impl Fault {
    pub(crate) fn invalid(message: impl ToString) -> Self {
        Self::Invalid(message.to_string())
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        match error {
            Error::Sql(error) => error,
            call => Self::External(Box::new(call)),
        }
    }
}

impl From<DataFusionError> for Error {
    /// Recovers our own error from the layers that DataFusion wraps it in.
    fn from(error: DataFusionError) -> Self {
        match error {
            DataFusionError::External(cause) => match cause.downcast::<Self>() {
                Ok(ours) => *ours,
                Err(other) => Self::Sql(DataFusionError::External(other)),
            },
            // Only this layer knows where the function was called.
            DataFusionError::Diagnostic(ref diagnostic, _)
                if diagnostic.message.starts_with(UNKNOWN_FUNCTION) =>
            {
                Self::Sql(error)
            }
            DataFusionError::Context(_, cause) | DataFusionError::Diagnostic(_, cause) => {
                Self::from(*cause)
            }
            other => Self::Sql(other),
        }
    }
}
