//! Computes a selection's columns from any rows of a version, without running the whole base.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, new_null_array,
};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use futures::StreamExt;
use itertools::Itertools;
use wavefeed_store::{Snapshot, block_on};
use wavefeed_udfs::{Output, Program};

use super::most_rows_in_memory;
use super::part::slices;
use crate::error::{FeedError, Result};

/// A base that takes each row of a version by itself. The inputs of both programs are all of the
/// version's columns.
#[derive(Debug)]
pub struct RowWiseBase {
    /// The version.
    pub snapshot: Snapshot,
    /// Computes the columns that [`FeedQuery`](crate::FeedQuery) describes.
    pub columns: Program,
    /// Computes whether a row is selected.
    pub condition: Option<Program>,
}

/// The selected rows of one batch of the version.
pub(super) struct Scanned {
    pub(super) rows: RecordBatch,
    /// Which rows of that batch they are, if there is a condition.
    pub(super) selected: Option<BooleanArray>,
}

impl RowWiseBase {
    /// A feed has no use for one over a version of fewer rows.
    pub fn least_rows() -> usize {
        most_rows_in_memory()
    }

    /// Computes the `wanted` columns for all selected rows, and leaves the others null. A stored
    /// tensor in one of the first `outlined` columns may come as an outline, which cannot be read.
    pub(super) fn scan(
        &self,
        wanted: Vec<usize>,
        outlined: usize,
    ) -> impl Iterator<Item = Result<Scanned>> {
        let (outputs, conditions) = (self.columns.outputs(), self.condition.iter());
        let (mut passed_on, mut used) = (Vec::new(), Vec::new());
        for &column in &wanted {
            let is_passed_on = column < outlined && outputs[column].is_input;
            if is_passed_on { &mut passed_on } else { &mut used }.push(&outputs[column]);
        }
        used.extend(conditions.flat_map(Program::outputs));
        let needed_whole = self.sources(used.iter().copied());
        let sources = self.sources(used.into_iter().chain(passed_on));
        let is_outlined = |name: &str| needed_whole.column_with_name(name).is_none();
        let mut batches = self.snapshot.scan_outlines(sources, is_outlined);
        let batches = std::iter::from_fn(move || block_on(batches.next()));
        batches.map_ok(slices).flatten_ok().map(move |stored| {
            let mut stored = stored.map_err(unreadable)?;
            let selected = self.condition.as_ref().map(|condition| -> Result<_> {
                let selected = condition.run(&self.widened(&stored)?, &[0]).map_err(unreadable)?;
                let selected = selected[0].as_boolean_opt().cloned();
                selected.ok_or_else(|| unreadable("the feed's WHERE is not a condition"))
            });
            let selected = selected.transpose()?;
            if let Some(selected) = &selected {
                stored = filter_record_batch(&stored, selected)?;
            }
            Ok(Scanned { rows: self.compute(&stored, &wanted)?, selected })
        })
    }

    /// All columns for the rows at these positions in the version.
    pub(super) fn take(&self, positions: &[u64]) -> Result<RecordBatch> {
        let outputs = self.columns.outputs();
        let stored = self.snapshot.take(&self.sources(outputs), positions).map_err(unreadable)?;
        self.compute(&stored, &Vec::from_iter(0..outputs.len()))
    }

    /// The version's columns that these outputs read.
    fn sources<'a>(&self, outputs: impl IntoIterator<Item = &'a Output>) -> SchemaRef {
        let inputs = outputs.into_iter().flat_map(|output| &output.inputs).sorted().dedup();
        let fields = inputs.map(|&input| Arc::clone(&self.columns.inputs().fields()[input]));
        Arc::new(Schema::new(Fields::from_iter(fields)))
    }

    /// Some of the version's columns, with nulls for the others.
    fn widened(&self, stored: &RecordBatch) -> Result<RecordBatch> {
        let column = |field: &Arc<Field>| match stored.column_by_name(field.name()) {
            Some(values) => Arc::clone(values),
            None => new_null_array(field.data_type(), stored.num_rows()),
        };
        let schema = Arc::clone(self.columns.inputs());
        let columns = schema.fields().iter().map(column).collect();
        batch(schema, columns, stored.num_rows())
    }

    fn compute(&self, stored: &RecordBatch, wanted: &[usize]) -> Result<RecordBatch> {
        let computed = self.columns.run(&self.widened(stored)?, wanted).map_err(unreadable)?;
        let column = |(index, output): (usize, &Output)| match wanted
            .iter()
            .position(|&column| column == index)
        {
            Some(position) => Arc::clone(&computed[position]),
            None => new_null_array(&output.data_type, stored.num_rows()),
        };
        let columns = self.columns.outputs().iter().enumerate().map(column).collect_vec();
        let fields = columns.iter().map(|it| Field::new("", it.data_type().clone(), true));
        batch(Arc::new(Schema::new(Fields::from_iter(fields))), columns, stored.num_rows())
    }
}

fn batch(schema: SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let count = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema, columns, &count)?)
}

fn unreadable(cause: impl ToString) -> FeedError {
    FeedError::Table(cause.to_string())
}
