//! What running some shards gave.

use serde::{Deserialize, Serialize};
use wavefeed_store::Receipt;

use crate::plan::Job;

/// What running some shards gave.
#[derive(Debug, Default)]
pub struct Outcome {
    /// The checkpoints that hold their cells.
    pub receipts: Vec<Receipt>,
    /// Their counts.
    pub tally: Tally,
}

/// What some shards computed, and which rows failed.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub(crate) shards: u64,
    /// Rows with a cell computed.
    pub(crate) rows: u64,
    /// Cells computed in each of the job's columns, as far as the last that has any.
    pub(crate) cells: Vec<u64>,
    pub(crate) bytes: u64,
    /// Clips that ended with their recording, before their stated end.
    pub(crate) overruns: u64,
    /// Each row that failed, with the reason.
    pub failures: Vec<(u32, String)>,
}

impl Outcome {
    /// Adds the result of other shards.
    pub fn add(&mut self, Self { receipts, tally }: Self) {
        self.receipts.extend(receipts);
        let sum = &mut self.tally;
        sum.shards += tally.shards;
        sum.rows += tally.rows;
        sum.bytes += tally.bytes;
        sum.overruns += tally.overruns;
        sum.failures.extend(tally.failures);
        tally
            .cells
            .into_iter()
            .enumerate()
            .for_each(|(column, cells)| sum.add_cells(column, cells));
    }
}

impl Tally {
    /// Counts these columns as made for some rows. A cell that is only copied is not computed.
    pub(crate) fn count(&mut self, job: &Job, columns: &[usize], rows: usize) {
        let mut computed =
            columns.iter().filter(|&&column| !job.output(column).is_input).peekable();
        self.rows += computed.peek().map_or(0, |_| rows as u64);
        computed.for_each(|&column| self.add_cells(column, rows as u64));
    }

    fn add_cells(&mut self, column: usize, cells: u64) {
        self.cells.resize(self.cells.len().max(column + 1), 0);
        self.cells[column] += cells;
    }
}
