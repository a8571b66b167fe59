//! Computes cells and appends their payloads to a pack.

use std::sync::atomic::AtomicUsize;

use arrow::array::ArrayRef;
use itertools::Itertools;
use wavefeed_tensor::{Format, PackWriter, Packs, TENSOR, TensorBuilder, payloads, tensors};
use wavefeed_udfs::{Piece, Pieces};

use super::Task;
use crate::error::Result;
use crate::plan::{Attempt, Job};

/// These columns of these rows, with each tensor as a reference into the pack. Any `idle` threads
/// help with a long recording.
pub(crate) fn compute(
    job: &Job,
    tasks: &[Task],
    columns: &[usize],
    pack: &mut PackWriter,
    idle: &AtomicUsize,
) -> Attempt<Vec<ArrayRef>> {
    let mut cells = vec![None; columns.len()];
    if let &[task] = tasks {
        for (cell, &column) in cells.iter_mut().zip(columns) {
            match in_pieces(job, task, column, pack, idle)? {
                Ok(stored) => *cell = stored,
                Err(reason) => return Ok(Err(reason)),
            }
        }
    }
    let (open, columns): (Vec<_>, Vec<usize>) =
        cells.iter_mut().zip(columns).filter(|(cell, _)| cell.is_none()).unzip();
    let values = match job.compute(&tasks.iter().map(|task| task.row).collect_vec(), &columns)? {
        Ok(values) => values,
        Err(reason) => return Ok(Err(reason)),
    };
    for (cell, values) in open.into_iter().zip(values) {
        *cell = Some(store(values, job.program.context().packs(), pack)?);
    }
    Ok(Ok(cells.into_iter().flatten().collect()))
}

/// Computes a cell as [`compute`] does, but keeps only its format, if it is a tensor.
pub(crate) fn measure(job: &Job, task: Task, column: usize) -> Result<Option<Format>, String> {
    if let Some(mut pieces) = pieces(job, task, column) {
        loop {
            match pieces.advance().map_err(|error| error.to_string())? {
                Piece::Values(_) => {}
                Piece::End(format) => return Ok(Some(format)),
                Piece::Void => break,
            }
        }
    }
    let values = job.compute(&[task.row], &[column]).map_err(|error| error.to_string())??;
    Ok(tensors(&values[0]).next().flatten().map(|tensor| *tensor.format()))
}

/// The cell of a long recording, unless it must be computed whole.
fn in_pieces(
    job: &Job,
    task: Task,
    column: usize,
    pack: &mut PackWriter,
    idle: &AtomicUsize,
) -> Attempt<Option<ArrayRef>> {
    let Some(pieces) = pieces(job, task, column) else { return Ok(Ok(None)) };
    let mut payload = pack.begin_payload();
    match pieces.pour(idle, |bytes| payload.append(bytes))? {
        Ok(Piece::End(format)) => {
            let mut stored = TensorBuilder::with_capacity(1);
            stored.push_stored(&format, &payload.finish());
            Ok(Ok(Some(stored.finish())))
        }
        void_or_failed => {
            payload.abandon();
            Ok(void_or_failed.map(|_| None).map_err(|error| error.to_string()))
        }
    }
}

fn pieces(job: &Job, task: Task, column: usize) -> Option<Pieces<'_>> {
    let output = job.columns[column].output;
    job.program.pieces(&job.inputs, task.row as usize, output, task.cost.into())
}

fn store(values: ArrayRef, packs: &Packs, pack: &mut PackWriter) -> Result<ArrayRef> {
    if *values.data_type() != TENSOR {
        return Ok(values);
    }
    let _ahead = packs.read_ahead(payloads(&values));
    let mut stored = TensorBuilder::with_capacity(values.len());
    for tensor in tensors(&values) {
        match tensor {
            Some(tensor) => {
                stored.push_stored(tensor.format(), &pack.append(&tensor.bytes(packs)?)?)
            }
            None => stored.push_null(),
        }
    }
    Ok(stored.finish())
}
