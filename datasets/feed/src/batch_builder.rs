//! Builds one batch: runs the program on the batch's rows and collates the outputs.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt32Array, UInt64Array,
};
use arrow::compute::{concat, take_arrays};
use arrow::datatypes::UInt64Type;
use foldhash::{HashMap, HashMapExt};
use itertools::Itertools;
use rayon::prelude::*;
use wavefeed_tensor::{TENSOR, payloads, tensors};
use wavefeed_udfs::{Failure, Output, run_rows};

use crate::collate::{self, Collator};
use crate::error::{FeedError, Result, refuse};
use crate::sampler::{EpochLayout, Occurrence, mix};
use crate::steps::BatchSlice;
use crate::{Batch, Column, Selection, Stats};

/// Rows that the program runs on at once. This bounds the memory of recordings before a crop.
const CHUNK: usize = 32;

/// Rows per parallel task when scanning input formats. Each row may need a file to be opened.
const FORMAT_SCAN_ROWS: usize = 64;

#[derive(Debug)]
pub(crate) struct BatchBuilder {
    pub(crate) selection: Selection,
    /// Each row's key for random draws, distinct even where the query repeats an id.
    keys: Vec<u64>,
    pad_value: Option<f32>,
    /// Rows that the program runs on at once.
    chunk: usize,
    pub(crate) calls_user_functions: bool,
    read_time: AtomicU64,
    collate_time: AtomicU64,
}

impl BatchBuilder {
    pub(crate) fn new(selection: Selection, pad_value: Option<f32>) -> Result<Self> {
        match selection.inputs.num_rows() {
            0 => return Err(FeedError::Empty),
            rows if rows > u32::MAX as usize => {
                return refuse("a feed takes at most 4,294,967,295 rows");
            }
            _ => {}
        }
        let given = selection
            .row_keys
            .and_then(|input| selection.inputs.column(input).as_primitive_opt::<UInt64Type>());
        let mut seen = HashMap::with_capacity(given.map_or(0, Array::len));
        let distinct = |&key: &u64| {
            mix([key, *seen.entry(key).and_modify(|count| *count += 1).or_insert(0), 0])
        };
        let keys = given.into_iter().flat_map(|keys| keys.values()).map(distinct).collect();
        // A user's function must be able to fill its own batches from one chunk.
        let batchings = selection.program.outputs().iter().flat_map(Output::batchings);
        let model_rows = batchings.map(|batching| batching.rows(0.0)).max().unwrap_or(1);
        let builder = Self {
            chunk: CHUNK.next_multiple_of(model_rows),
            calls_user_functions: !selection.program.user_functions().is_empty(),
            selection,
            keys,
            pad_value,
            read_time: 0.into(),
            collate_time: 0.into(),
        };
        builder.refuse_known_damage()?;
        if !builder.calls_user_functions {
            builder.try_each_format()?;
        }
        builder.selection.program.context().reset_timers();
        Ok(builder)
    }

    pub(crate) fn close_files(&self) {
        self.selection.program.context().close_files();
    }

    pub(crate) fn stats(&self) -> Stats {
        let functions = self.selection.program.context().time_in_functions();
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
        for (position, output) in self.selection.program.outputs().iter().enumerate() {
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
        let (program, mut parts) = (&self.selection.program, Vec::new());
        let all = Vec::from_iter(0..program.outputs().len());
        for chunk in occurrences.chunks(self.chunk) {
            let bad = run_rows(chunk, |occurrences| {
                let inputs = self.inputs(occurrences, epoch).map_err(Failure::Job)?;
                parts.push(program.run(&inputs, &all)?);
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
        let Selection { inputs, row_keys, .. } = &self.selection;
        let rows =
            UInt32Array::from_iter_values(occurrences.iter().map(|occurrence| occurrence.row));
        let mut columns = take_arrays(inputs.columns(), &rows, None)?;
        if let Some(input) = *row_keys {
            let key = |occurrence: &Occurrence| {
                mix([self.keys[occurrence.row as usize], occurrence.repeat.into(), epoch])
            };
            columns[input] = Arc::new(UInt64Array::from_iter_values(occurrences.iter().map(key)));
        }
        let count = RecordBatchOptions::new().with_row_count(Some(occurrences.len()));
        Ok(RecordBatch::try_new_with_options(inputs.schema(), columns, &count)?)
    }

    /// Fails up front, instead of mid-epoch, on a payload that `verify` has found damaged.
    fn refuse_known_damage(&self) -> Result<()> {
        let packs = self.selection.program.context().packs();
        for input in self.selection.inputs.columns() {
            if packs.check_required(payloads(input)).is_err() {
                (0..input.len()).try_for_each(|row| {
                    packs
                        .check_required(payloads(&input.slice(row, 1)))
                        .map_err(|it| self.selection.fault_in(row, it))
                })?;
            }
        }
        Ok(())
    }

    /// Runs the program on one row of each rate and shape, and on the shortest, and checks that
    /// the results could share a batch.
    fn try_each_format(&self) -> Result<()> {
        let mut examples = vec![0];
        for format_of in self.selection.input_formats() {
            // The first row of each kind, and the shortest row.
            let scan = |first: usize| {
                let (mut kinds, mut shortest) = (Vec::new(), (Some(usize::MAX), first));
                for row in first..self.selection.rows().min(first + FORMAT_SCAN_ROWS) {
                    let format = format_of(row)?;
                    let kind = format.as_ref().map(collate::kind);
                    if kinds.iter().all(|(known, _)| *known != kind) {
                        kinds.push((kind, row));
                    }
                    shortest = shortest.min((format.map(|format| format.frames), row));
                }
                Ok((kinds, shortest))
            };
            let firsts = (0..self.selection.rows()).into_par_iter().step_by(FORMAT_SCAN_ROWS);
            let (kinds, shortest): (Vec<_>, Vec<_>) = firsts.map(scan).collect::<Result<_>>()?;
            examples.extend(kinds.iter().flatten().unique_by(|(kind, _)| kind).map(|(_, row)| row));
            examples.extend(shortest.iter().min().map(|(_, row)| row));
        }
        examples.sort_unstable();
        examples.dedup();

        let occurrences: Vec<_> =
            examples.iter().map(|&row| Occurrence { row: row as u32, repeat: 0 }).collect();
        let first = self.compute(&occurrences[..1], 0)?.concat();
        for &other in &occurrences {
            let second = if other == occurrences[0] {
                first.clone()
            } else {
                self.compute(&[other], 0)?.concat()
            };
            let pair = [occurrences[0], other];
            for ((output, first), second) in
                self.selection.program.outputs().iter().zip(&first).zip(&second)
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
