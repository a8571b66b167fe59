//! Consecutive rows of a selection, and how the base's batches are cut into such parts.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::concat_batches;
use arrow::util::display::array_value_to_string;
use wavefeed_spool::{bytes_in, part_rows};
use wavefeed_tensor::{Fault, Format, Leaves};
use wavefeed_udfs::Context;

use crate::error::{FeedError, Result};
use crate::{FeedOptions, FeedQuery};

/// The positions of a selection's columns, in the order that [`FeedQuery`] describes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Columns {
    /// How many inputs come first.
    pub(crate) inputs: usize,
    pub(crate) id: Option<usize>,
    pub(crate) length: Option<usize>,
    pub(crate) weight: Option<usize>,
    pub(crate) group: Option<usize>,
    pub(crate) count: usize,
}

impl Columns {
    pub(super) fn new(query: &FeedQuery, options: &FeedOptions) -> Self {
        let inputs = query.program.inputs().fields().len();
        let mut positions = inputs..;
        let [id, length, weight, group] = [
            query.has_ids,
            options.length.is_some(),
            options.weight.is_some(),
            options.group_by.is_some(),
        ]
        .map(|exists| exists.then(|| positions.next()).flatten());
        Self { inputs, id, length, weight, group, count: positions.start }
    }
}

/// Consecutive rows of a selection. Its methods count rows from its own start.
#[derive(Debug)]
pub(crate) struct Part {
    /// The position of its first row in the selection.
    pub(crate) first: usize,
    pub(crate) rows: RecordBatch,
    pub(crate) columns: Columns,
}

impl Part {
    pub(crate) fn len(&self) -> usize {
        self.rows.num_rows()
    }

    pub(crate) fn inputs(&self) -> &[ArrayRef] {
        &self.rows.columns()[..self.columns.inputs]
    }

    pub(crate) fn column(&self, position: Option<usize>) -> Option<&ArrayRef> {
        position.map(|position| self.rows.column(position))
    }

    pub(crate) fn fault_in(&self, row: usize, fault: Fault) -> FeedError {
        let id = self.column(self.columns.id).and_then(|ids| array_value_to_string(ids, row).ok());
        FeedError::of_fault(id.unwrap_or_else(|| numbered(self.first + row)), fault)
    }

    /// The format of each row, for each input that holds tensors or references. Of several in one
    /// row, it is that of the first.
    pub(crate) fn input_formats(
        &self,
        context: &Context,
    ) -> impl Iterator<Item = impl Fn(usize) -> Result<Option<Format>> + Sync> {
        let audio_inputs = self.inputs().iter().filter_map(|input| Leaves::new(input));
        audio_inputs.map(move |leaves| {
            move |row| {
                let mut format = None;
                leaves.visit(row, &mut |leaf| {
                    if let (None, Some(leaf)) = (&format, &leaf) {
                        format = Some(context.format_of_leaf(leaf));
                    }
                });
                format.unwrap_or(Ok(None)).map_err(|fault| self.fault_in(row, fault))
            }
        })
    }
}

/// What a message calls a row that has no id.
pub(super) fn numbered(row: usize) -> String {
    format!("number {}", row + 1)
}

/// Batches that are to become one.
#[derive(Debug, Default)]
pub(super) struct Gathered {
    pub(super) batches: Vec<RecordBatch>,
    pub(super) rows: usize,
    pub(super) bytes: usize,
}

impl Gathered {
    /// Takes batches until they reach either limit, or there are no more.
    pub(super) fn up_to<E: From<FeedError>>(
        batches: &mut impl Iterator<Item = Result<RecordBatch, E>>,
        rows: usize,
        bytes: usize,
    ) -> Result<Self, E> {
        let mut gathered = Self::default();
        while gathered.rows < rows
            && gathered.bytes < bytes
            && let Some(batch) = batches.next().transpose()?
        {
            let sizes = batch.columns().iter().map(bytes_in);
            gathered.bytes += sizes.sum::<Result<usize, _>>().map_err(FeedError::Arrow)?;
            gathered.rows += batch.num_rows();
            gathered.batches.push(batch);
        }
        Ok(gathered)
    }

    /// The rows as one batch, or `None` if there are none.
    pub(super) fn joined(self) -> Result<Option<RecordBatch>> {
        let schema = self.batches.first().filter(|_| self.rows > 0).map(RecordBatch::schema);
        Ok(schema.map(|schema| concat_batches(&schema, &self.batches)).transpose()?)
    }
}

/// A batch in slices that are no longer than a part.
pub(super) fn slices(batch: RecordBatch) -> impl Iterator<Item = RecordBatch> {
    let rows = batch.num_rows();
    (0..rows)
        .step_by(part_rows())
        .map(move |start| batch.slice(start, part_rows().min(rows - start)))
}
