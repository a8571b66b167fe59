//! Errors of functions and programs.

use std::fmt;
use std::sync::Arc;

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
    /// A user's function failed for a reason that is not the row's fault.
    #[error(transparent)]
    Fatal(Fatal),
    /// A user's function cannot be registered.
    #[error("the function `{function}`: {problem}")]
    Signature {
        /// The function's name in SQL.
        function: &'static str,
        /// What is wrong, and what to do.
        problem: &'static str,
    },
    /// A user's function was not called, because its job is stopping.
    #[error("the job was stopped")]
    Stopped,
    /// A user's function was not called, because [`run_rows`](crate::run_rows) will batch the row
    /// with others. That function never returns this error.
    #[error("the call was deferred")]
    Deferred,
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

/// An error of a user's function that stops the whole job.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Fatal {
    /// The function's name in SQL.
    pub function: &'static str,
    /// 1 if the error was traced to one row, or else the size of the batch that failed.
    pub rows: usize,
    /// The function's own error.
    pub cause: Arc<dyn std::error::Error + Send + Sync>,
}

impl fmt::Display for Fatal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self { function, rows: 1, cause } => write!(f, "{function} failed: {cause}"),
            Self { function, rows, cause } => {
                write!(f, "{function} failed on a batch of {rows} rows: {cause}")
            }
        }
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
