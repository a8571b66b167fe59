//! Errors of functions and programs.

use datafusion::error::DataFusionError;
use wavefeed_tensor::Fault;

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
            // Keep this wrapper, because only it has the call's position in the SQL text.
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
