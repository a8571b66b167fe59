//! Runs a batch of rows, and isolates the bad rows if the batch fails. Used by builds and feeds.

use wavefeed_files::Outage;
use wavefeed_tensor::Fault;

use crate::Error;

/// Why some rows could not be computed.
#[derive(Debug)]
pub enum Failure<E> {
    /// A row is bad, and the others would succeed without it.
    Row(Error),
    /// The whole job must stop, as for an outage or a full disk.
    Job(E),
}

impl<E: From<Outage>> From<Error> for Failure<E> {
    fn from(error: Error) -> Self {
        match error {
            Error::Call { fault: Fault::Outage(outage), .. } => Self::Job(outage.into()),
            other => Self::Row(other),
        }
    }
}

/// Calls `run` on all the rows or, if one of them is bad, on each row alone. Returns the bad rows
/// with their errors.
pub fn run_rows<R, E>(
    rows: &[R],
    mut run: impl FnMut(&[R]) -> Result<(), Failure<E>>,
) -> Result<Vec<(&R, Error)>, E> {
    let mut bad = Vec::new();
    let mut attempts = vec![rows];
    while let Some(rows) = attempts.pop() {
        match (run(rows), rows) {
            (Ok(()), _) => {}
            (Err(Failure::Job(error)), _) => return Err(error),
            (Err(Failure::Row(error)), [row]) => bad.push((row, error)),
            (Err(Failure::Row(_)), _) => attempts.extend(rows.chunks(1).rev()),
        }
    }
    Ok(bad)
}
