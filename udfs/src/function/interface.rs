//! The trait that every SQL function implements, whether built in or a user's.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::logical_expr::ColumnarValue;
use wavefeed_tensor::Fault;

use crate::Context;
use crate::user::{Row, Signature, Value};

/// A function that SQL can call.
///
/// A build stores a user's function's results as cells, so equal arguments must give equal results
/// for as long as the fingerprint is the same.
pub trait Function: Send + Sync + 'static {
    /// Its name, parameters and result type.
    fn signature(&self) -> Signature;

    /// Any text that changes whenever the results would. It is part of every cell's key.
    fn fingerprint(&self) -> String;

    /// How its rows are grouped. By default it gets one row at a time, on one thread at a time.
    fn batching(&self) -> Batching {
        Batching::default()
    }

    /// Whether its first argument, a tensor, comes as [`Value::Chunks`], so that a long recording
    /// is never in memory as a whole. Such a function gets one row at a time.
    fn takes_chunks(&self) -> bool {
        false
    }

    /// Whether [`Self::call`] may use rayon. A call that is not concurrent then runs on a new
    /// thread, because a rayon thread could start a second call while it waits inside the first.
    fn may_use_rayon(&self) -> bool {
        true
    }

    /// Computes one result for each row of a batch. If the whole batch fails, its rows are tried
    /// again in smaller batches to find the row that is the cause.
    fn call(&self, arguments: Arguments<'_>) -> Result<Results, FunctionError>;
}

/// How a function's rows are grouped into calls. With neither limit, a call has one row.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Batching {
    /// The most rows in a call.
    pub size: Option<usize>,
    /// The limit on a call's rows × the seconds of its longest row.
    pub seconds: Option<f64>,
    /// Whether several threads may call the function at once.
    pub concurrent: bool,
}

impl Batching {
    /// Whether a call may have more than one row.
    pub fn is_batched(&self) -> bool {
        self.size.map_or(self.seconds.is_some(), |size| size > 1)
    }

    /// The rows in a full batch whose longest row has this many seconds.
    pub fn rows(&self, longest: f64) -> usize {
        let fitting = self.seconds.map(|limit| (limit / longest.max(MIN_ROW_SECONDS)) as usize);
        fitting.into_iter().chain(self.size).min().unwrap_or(1).max(1)
    }
}

/// A shorter row, or one without audio, counts as this long, so that no batch is unbounded.
const MIN_ROW_SECONDS: f64 = 0.05;

/// The rows of one call. Iterate over it to take them.
#[derive(Debug)]
pub struct Arguments<'a> {
    pub(crate) context: &'a Context,
    /// Built-in functions read these columns in place.
    pub(crate) columns: &'a [ColumnarValue],
    pub(crate) count: usize,
    pub(crate) returns: &'a DataType,
    /// For a user's function, the rows with their tensors read.
    pub(crate) rows: Vec<Row>,
}

impl IntoIterator for Arguments<'_> {
    type Item = Row;
    type IntoIter = std::vec::IntoIter<Row>;

    fn into_iter(self) -> Self::IntoIter {
        self.rows.into_iter()
    }
}

/// The results of one call, in the order of its rows. Collect it from an iterator of [`Value`]s,
/// or of `Result`s if single rows can fail.
#[derive(Debug)]
pub struct Results(pub(crate) Collected);

#[derive(Debug)]
pub(crate) enum Collected {
    Column(ArrayRef),
    Rows(Vec<Result<Value, FunctionError>>),
}

impl FromIterator<Result<Value, FunctionError>> for Results {
    fn from_iter<I: IntoIterator<Item = Result<Value, FunctionError>>>(rows: I) -> Self {
        Self(Collected::Rows(rows.into_iter().collect()))
    }
}

impl FromIterator<Value> for Results {
    fn from_iter<I: IntoIterator<Item = Value>>(rows: I) -> Self {
        rows.into_iter().map(Ok).collect()
    }
}

/// Why a function gave no result.
#[derive(Debug, thiserror::Error)]
pub enum FunctionError {
    /// The row is bad. A build makes it a reject, and goes on.
    #[error(transparent)]
    Reject(#[from] Fault),
    /// The function is broken or lacks a resource. The build stops, and keeps its finished work.
    #[error(transparent)]
    Fatal(Arc<dyn std::error::Error + Send + Sync>),
}

impl FunctionError {
    /// Rejects a row for this reason.
    pub fn reject(reason: impl ToString) -> Self {
        Self::Reject(Fault::invalid(reason))
    }

    /// Stops the build with this error or message.
    pub fn fatal(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Fatal(cause.into().into())
    }
}
