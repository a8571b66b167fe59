//! Takes large rows through a program a few at a time, so that each call finds its input in the
//! processor's cache.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::concat;
use datafusion::error::DataFusionError;
use wavefeed_tensor::TENSOR;

use super::Program;
use crate::Result;

/// About the bytes of tensors that one slice gives. Those between its calls are seldom much larger.
const SLICE_BYTES: usize = 1 << 20;

/// Runs one program, and learns from each run how large its rows are.
#[derive(Debug)]
pub struct Slicer {
    /// The outputs that are computed a slice at a time, and the others. Some calls that give plain
    /// values prepare for a whole batch, which they should not repeat for every slice.
    outputs: [Vec<usize>; 2],
    row_bytes: AtomicUsize,
}

impl Slicer {
    /// A slicer for this program.
    pub fn new(program: &Program) -> Self {
        // A user's function must be able to fill its own batches.
        let may_slice = program.user_functions().is_empty();
        let (sliced, others) = (0..program.outputs.len()).partition(|&index| {
            let output = &program.outputs[index];
            let makes_tensors = output.data_type == TENSOR && !output.is_input;
            may_slice && (makes_tensors || output.needs.contains(&true))
        });
        Self { outputs: [sliced, others], row_bytes: 0.into() }
    }

    /// What [`Program::run`] gives for all outputs.
    pub fn run(&self, program: &Program, inputs: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let ([sliced, others], rows) = (&self.outputs, inputs.num_rows());
        let step = SLICE_BYTES / self.row_bytes.load(Relaxed).clamp(1, SLICE_BYTES);
        // A call asks a disk for all of its rows at once, and that matters more.
        let outputs = if step >= rows || !program.context.packs().are_cached() {
            program.run(inputs, &Vec::from_iter(0..program.outputs.len()))?
        } else {
            let run = |first| program.run(&inputs.slice(first, step.min(rows - first)), sliced);
            let slices = (0..rows).step_by(step).map(run).collect::<Result<Vec<_>>>()?;
            let mut outputs = Vec::from_iter(others.iter().zip(program.run(inputs, others)?));
            for (position, index) in sliced.iter().enumerate() {
                let parts = Vec::from_iter(slices.iter().map(|slice| slice[position].as_ref()));
                outputs.push((index, concat(&parts).map_err(DataFusionError::from)?));
            }
            outputs.sort_by_key(|&(index, _)| index);
            outputs.into_iter().map(|(_, values)| values).collect()
        };
        let tensors = sliced.iter().filter_map(|&index| outputs[index].as_binary_view_opt());
        let bytes: usize = tensors.map(|it| it.total_buffer_bytes_used()).sum();
        self.row_bytes.store(bytes / rows.max(1), Relaxed);
        Ok(outputs)
    }
}
