//! Builds one batch: runs the program on the batch's rows and collates the outputs.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, UInt64Array};
use arrow::compute::concat;
use wavefeed_tensor::{Packs, TENSOR, payloads, tensors};
use wavefeed_udfs::{Failure, Output, Slicer, run_rows};

use crate::collate::Collator;
use crate::error::Result;
use crate::sampler::{EpochLayout, Occurrence, mix};
use crate::selection::{Examples, Selection};
use crate::steps::BatchSlice;
use crate::{Batch, Column, Stats};

/// Rows that the program runs on at once. This bounds the memory of recordings before a crop.
const CHUNK: usize = 32;

#[derive(Debug)]
pub(crate) struct BatchBuilder {
    pub(crate) selection: Selection,
    pad_value: Option<f32>,
    /// Rows that the program runs on at once.
    chunk: usize,
    slicer: Slicer,
    pub(crate) calls_user_functions: bool,
    read_time: AtomicU64,
    collate_time: AtomicU64,
}

impl BatchBuilder {
    pub(crate) fn new(selection: Selection, pad_value: Option<f32>) -> Result<Self> {
        // A user's function must be able to fill its own batches from one chunk.
        let batchings = selection.query.program.outputs().iter().flat_map(Output::batchings);
        let model_rows = batchings.map(|batching| batching.rows(0.0)).max().unwrap_or(1);
        let has_calls = selection.query.program.outputs().iter().any(|output| !output.is_input);
        let builder = Self {
            chunk: if has_calls { CHUNK.next_multiple_of(model_rows) } else { usize::MAX },
            slicer: Slicer::new(&selection.query.program),
            calls_user_functions: !selection.query.program.user_functions().is_empty(),
            selection,
            pad_value,
            read_time: 0.into(),
            collate_time: 0.into(),
        };
        builder.refuse_known_damage()?;
        if !builder.calls_user_functions {
            builder.try_each_format()?;
        }
        builder.selection.query.program.context().reset_timers();
        Ok(builder)
    }

    pub(crate) fn packs(&self) -> &Packs {
        self.selection.query.program.context().packs()
    }

    pub(crate) fn close_files(&self) {
        self.selection.query.program.context().close_files();
    }

    pub(crate) fn stats(&self) -> Stats {
        let functions = self.selection.query.program.context().time_in_functions();
        Stats {
            reading: Duration::from_nanos(self.read_time.load(Relaxed)),
            collating: Duration::from_nanos(self.collate_time.load(Relaxed)),
            functions: functions.into_iter().map(|(name, time)| (name.to_owned(), time)).collect(),
            ..Stats::default()
        }
    }

    pub(crate) fn build(&self, layout: &EpochLayout, slice: BatchSlice) -> Result<Batch> {
        let occurrences = &layout.batch(slice.batch)[slice.rows];
        let chunks = self.compute(occurrences, layout.epoch)?;
        let started = Instant::now();
        let mut collator =
            Collator::new(&self.selection, occurrences, self.pad_value, layout.budget);
        let mut columns = Vec::new();
        for (position, output) in self.selection.query.program.outputs().iter().enumerate() {
            let parts = chunks.iter().map(|chunk| &chunk[position]);
            let column = match output.data_type == TENSOR {
                true => Column::Padded(collator.pad(&output.name, parts.flat_map(tensors))?),
                false => Column::Plain(concat(&parts.map(AsRef::as_ref).collect::<Vec<_>>())?),
            };
            columns.push((output.name.clone(), column));
        }
        self.read_time.fetch_add(collator.read_time.as_nanos() as u64, Relaxed);
        self.collate_time.fetch_add(
            started.elapsed().saturating_sub(collator.read_time).as_nanos() as u64,
            Relaxed,
        );
        Ok(Batch { rows: occurrences.len(), columns })
    }

    /// The program's outputs for these rows, in one or more chunks. Fails if any row fails.
    fn compute(&self, occurrences: &[Occurrence], epoch: u64) -> Result<Vec<Vec<ArrayRef>>> {
        let (program, mut parts) = (&self.selection.query.program, Vec::new());
        for chunk in occurrences.chunks(self.chunk) {
            let bad = run_rows(chunk, |occurrences| {
                let inputs = self.inputs(occurrences, epoch).map_err(Failure::Job)?;
                parts.push(self.slicer.run(program, &inputs)?);
                Ok(())
            })?;
            if let Some((occurrence, error)) = bad.first() {
                return Err(self.selection.row_error(occurrence.row as usize, error));
            }
        }
        Ok(parts)
    }

    /// The program's inputs for these rows, with the keys that make their draws differ by epoch.
    fn inputs(&self, occurrences: &[Occurrence], epoch: u64) -> Result<RecordBatch> {
        let Selection { query, index, columns, .. } = &self.selection;
        let rows = occurrences.iter().map(|occurrence| occurrence.row).collect();
        let mut columns = self.selection.take(rows, 0..columns.inputs)?;
        if let Some(input) = query.row_keys {
            let key = |occurrence: &Occurrence| {
                mix([index.keys[occurrence.row as usize], occurrence.repeat.into(), epoch])
            };
            columns[input] = Arc::new(UInt64Array::from_iter_values(occurrences.iter().map(key)));
        }
        let count = RecordBatchOptions::new().with_row_count(Some(occurrences.len()));
        Ok(RecordBatch::try_new_with_options(Arc::clone(query.program.inputs()), columns, &count)?)
    }

    /// Fails up front, instead of mid-epoch, on a payload that `verify` has found damaged.
    fn refuse_known_damage(&self) -> Result<()> {
        let packs = self.packs();
        if !packs.distrusts_some() {
            return Ok(());
        }
        for part in self.selection.parts() {
            let part = part?;
            for input in
                part.inputs().iter().filter(|it| packs.check_required(payloads(it)).is_err())
            {
                (0..input.len()).try_for_each(|row| {
                    let checked = packs.check_required(payloads(&input.slice(row, 1)));
                    checked.map_err(|fault| part.fault_in(row, fault))
                })?;
            }
        }
        Ok(())
    }

    fn examples(&self) -> Result<Vec<u32>> {
        if let Some(known) = &self.selection.index.summary.examples {
            return Ok(known.clone());
        }
        let (mut examples, context) = (Examples::default(), self.selection.query.program.context());
        self.selection.parts().try_for_each(|part| examples.add(&part?, context))?;
        Ok(examples.finish())
    }

    /// Runs the program on one row of each rate and shape, and on the shortest, and checks that
    /// the results could share a batch.
    fn try_each_format(&self) -> Result<()> {
        let occurrences: Vec<_> =
            self.examples()?.into_iter().map(|row| Occurrence { row, repeat: 0 }).collect();
        let first = self.compute(&occurrences[..1], 0)?.concat();
        for &other in &occurrences {
            let second = if other == occurrences[0] {
                first.clone()
            } else {
                self.compute(&[other], 0)?.concat()
            };
            let pair = [occurrences[0], other];
            for ((output, first), second) in
                self.selection.query.program.outputs().iter().zip(&first).zip(&second)
            {
                if output.data_type == TENSOR {
                    Collator::new(&self.selection, &pair, None, None)
                        .check(&output.name, tensors(first).chain(tensors(second)))?;
                }
            }
        }
        Ok(())
    }
}
