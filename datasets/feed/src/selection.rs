//! The rows that a feed's query selects.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::util::display::array_value_to_string;
use wavefeed_store::Snapshot;
use wavefeed_tensor::{Fault, Format, Leaves};
use wavefeed_udfs::Program;

use crate::error::{FeedError, Result};

/// What a feed's query has selected, before any payload is read.
#[derive(Debug)]
pub struct Selection {
    /// The version that the rows come from, which stays safe from `gc` while the feed lives.
    /// A feed from sources has none.
    pub snapshot: Option<Snapshot>,
    /// Other datasets that the program reads, which stay safe too.
    pub borrowed: Vec<Snapshot>,
    /// The query in canonical form, for comparing with a saved position.
    pub query: String,
    /// The program that computes a batch's columns.
    pub program: Program,
    /// The program's inputs for every row.
    pub inputs: RecordBatch,
    /// The index of the input with each row's key for random draws, if the program makes any.
    pub row_keys: Option<usize>,
    /// Each row's id, for messages.
    pub ids: Option<ArrayRef>,
    /// Each row's value of the option `length`, as `Float64`.
    pub lengths: Option<ArrayRef>,
    /// Each row's value of the option `weight`, as `Float64`.
    pub weights: Option<ArrayRef>,
    /// Each row's value of the option `group_by`.
    pub groups: Option<ArrayRef>,
}

impl Selection {
    pub(crate) fn rows(&self) -> usize {
        self.inputs.num_rows()
    }

    pub(crate) fn id(&self, row: usize) -> String {
        let id = self.ids.as_ref().and_then(|ids| array_value_to_string(ids, row).ok());
        id.unwrap_or_else(|| format!("number {}", row + 1))
    }

    pub(crate) fn row_error(&self, row: usize, cause: impl ToString) -> FeedError {
        FeedError::Row { id: self.id(row), cause: cause.to_string() }
    }

    /// The error for a value that could not be read. It names the row, unless it is an outage.
    pub(crate) fn fault_in(&self, row: usize, fault: Fault) -> FeedError {
        if let Fault::Outage(outage) = fault { outage.into() } else { self.row_error(row, fault) }
    }

    /// The format of each row, for each input that holds tensors or references. Of several in one
    /// row, it is that of the first.
    pub(crate) fn input_formats(
        &self,
    ) -> impl Iterator<Item = impl Fn(usize) -> Result<Option<Format>> + Sync> {
        let context = self.program.context();
        let audio_inputs = self.inputs.columns().iter().filter_map(|input| Leaves::new(input));
        audio_inputs.map(move |leaves| {
            move |row| {
                let format = leaves.of_row(row).first().map(|leaf| context.format_of_leaf(leaf));
                format.unwrap_or(Ok(None)).map_err(|fault| self.fault_in(row, fault))
            }
        })
    }
}
