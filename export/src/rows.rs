//! Takes a query's rows one at a time, and gives up when the export is cancelled.

use std::time::Duration;

use arrow::array::RecordBatch;
use wavefeed_sql::Rows;
use wavefeed_store::Progress;

use crate::error::{ExportError, Result};

const TICK: Duration = Duration::from_millis(50);

pub(crate) fn check_cancelled(progress: &Progress) -> Result<()> {
    progress.check_cancelled().map_err(|_| ExportError::Cancelled)
}

/// Each row as a batch of its own, with its tensors unread.
pub(crate) fn each<'a>(
    rows: &'a mut Rows,
    progress: &'a Progress,
) -> impl Iterator<Item = Result<RecordBatch>> + 'a {
    let (mut batch, mut taken) = (RecordBatch::new_empty(rows.schema().clone()), 0);
    let mut next = move || {
        loop {
            check_cancelled(progress)?;
            if taken < batch.num_rows() {
                taken += 1;
                return Ok(Some(batch.slice(taken - 1, 1)));
            }
            if rows.wait(TICK) {
                let Some(fresh) = rows.next_with_tensors() else { return Ok(None) };
                (batch, taken) = (fresh?, 0);
            }
        }
    };
    std::iter::from_fn(move || next().transpose()).fuse()
}
