//! Computes cells and appends their payloads to a pack.

use std::sync::atomic::AtomicUsize;

use arrow::array::ArrayRef;
use itertools::Itertools;
use wavefeed_tensor::{
    Format, PackWriter, Packs, TENSOR, TensorBuilder, payloads, tensor_at, tensors,
};
use wavefeed_udfs::{Failure, Streaming};

use super::Task;
use crate::BuildError;
use crate::error::Result;
use crate::plan::CellPlan;

type Attempt<T> = Result<T, Failure<BuildError>>;

/// Computes these columns of these rows, and returns each tensor as a reference into the pack. Any
/// `idle` threads help with a long recording.
pub(crate) fn compute(
    cell_plan: &CellPlan,
    tasks: &[Task],
    columns: &[usize],
    pack: &mut PackWriter,
    idle: &AtomicUsize,
) -> Attempt<Vec<ArrayRef>> {
    let mut cells = vec![None; columns.len()];
    if let &[task] = tasks {
        for (cell, &column) in cells.iter_mut().zip(columns) {
            *cell = stream_to_pack(cell_plan, task, column, pack, idle)?;
        }
    }
    let (open, columns): (Vec<_>, Vec<usize>) =
        cells.iter_mut().zip(columns).filter(|(cell, _)| cell.is_none()).unzip();
    let values = cell_plan.compute(&tasks.iter().map(|task| task.row).collect_vec(), &columns)?;
    for (cell, values) in open.into_iter().zip(values) {
        *cell =
            Some(store(values, cell_plan.program.context().packs(), pack).map_err(Failure::Job)?);
    }
    Ok(cells.into_iter().flatten().collect())
}

/// Computes a cell as [`compute`] does, but keeps only its stored size and its format, if it is a
/// tensor.
pub(crate) fn measure(
    cell_plan: &CellPlan,
    task: Task,
    column: usize,
) -> Attempt<Option<(u64, Format)>> {
    let (mut pack, idle) = (PackWriter::counting(), AtomicUsize::new(0));
    let values = compute(cell_plan, &[task], &[column], &mut pack, &idle)?;
    Ok(tensor_at(&values[0], 0).map(|tensor| (pack.size(), *tensor.format())))
}

/// Streams a long recording's cell into the pack. `None` if the cell must be computed whole.
fn stream_to_pack(
    cell_plan: &CellPlan,
    task: Task,
    column: usize,
    pack: &mut PackWriter,
    idle: &AtomicUsize,
) -> Attempt<Option<ArrayRef>> {
    let Some(stream) = streaming(cell_plan, task, column) else { return Ok(None) };
    let mut payload = pack.begin_payload();
    let written = stream.write_to(idle, |format, bytes| Ok(payload.append(format, bytes)?));
    let Ok(Some(format)) = written else {
        payload.abandon();
        return written.map(|_| None);
    };
    let location = payload.finish().map_err(|error| Failure::Job(error.into()))?;
    let mut stored = TensorBuilder::with_capacity(1);
    stored.push_stored(&format, &location);
    Ok(Some(stored.finish()))
}

fn streaming(cell_plan: &CellPlan, task: Task, column: usize) -> Option<Streaming<'_>> {
    let output = cell_plan.columns[column].output;
    cell_plan.program.streaming(&cell_plan.inputs, task.row as usize, output, task.cost.into())
}

fn store(values: ArrayRef, packs: &Packs, pack: &mut PackWriter) -> Result<ArrayRef> {
    if *values.data_type() != TENSOR {
        return Ok(values);
    }
    let _ahead = packs.prefetch(payloads(&values));
    let mut stored = TensorBuilder::with_capacity(values.len());
    for tensor in tensors(&values) {
        match tensor {
            Some(tensor) => {
                stored.push_stored(tensor.format(), &pack.append::<BuildError>(&tensor, packs)?)
            }
            None => stored.push_null(),
        }
    }
    Ok(stored.finish())
}
