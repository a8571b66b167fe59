//! Runs a batch of rows, and isolates the bad rows if the batch fails. Used by builds and feeds.

use wavefeed_files::Outage;
use wavefeed_tensor::Fault;

use crate::Error;
use crate::user::Attempts;

/// Why some rows could not be computed.
#[derive(Debug)]
pub enum Failure<E> {
    /// An error that [`run_rows`] traces to its rows.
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
///
/// No user's function is called for a row alone. The row takes the function's result from the
/// earlier attempt, or runs again with the other rows that lack one, so a model's batches stay large.
///
/// If an error is [`Error::Fatal`] or [`Error::Stopped`], some rows have not run, and the caller
/// must stop its job.
pub fn run_rows<R: Copy, E>(
    rows: &[R],
    mut run: impl FnMut(&[R]) -> Result<(), Failure<E>>,
) -> Result<Vec<(R, Error)>, E> {
    let mut attempt = |rows: &[R]| match run(rows) {
        Ok(()) => Ok(None),
        Err(Failure::Row(error)) => Ok(Some(error)),
        Err(Failure::Job(error)) => Err(error),
    };
    let ends_job = |error: &Error| matches!(error, Error::Fatal(_) | Error::Stopped);
    let (attempts, mut bad, mut open) = (Attempts::begin(), Vec::new(), rows.to_vec());
    let mut may_defer = true;
    while !open.is_empty()
        && let Some(error) = attempt(&open)?
    {
        let first = open[0];
        if open.len() == 1 {
            bad.push((first, error));
            break;
        }
        attempts.retry(may_defer || ends_job(&error));
        let tried = open.len();
        for row in std::mem::take(&mut open) {
            match attempt(&[row])? {
                Some(Error::Deferred) => open.push(row),
                Some(error) => bad.push((row, error)),
                None => {}
            }
        }
        if bad.iter().any(|(_, error)| ends_job(error)) {
            break;
        }
        if ends_job(&error) {
            bad.push((first, error));
            break;
        }
        // If the rows fail only together, they must run alone after all.
        may_defer = open.len() < tried;
        attempts.retry(false);
    }
    Ok(bad)
}
