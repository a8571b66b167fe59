//! The checkpoints and statistics that shards produce.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wavefeed_store::Checkpoint;

use crate::plan::CellPlan;

/// The result of running one or more shards.
#[derive(Debug, Default)]
pub struct ShardOutput {
    /// The checkpoints that hold their cells.
    pub checkpoints: Vec<Checkpoint>,
    /// Their counts and failed rows.
    pub stats: ShardStats,
}

/// What some shards computed, and which rows failed.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ShardStats {
    pub(crate) shards: u64,
    /// Rows with a cell computed.
    pub(crate) rows: u64,
    /// Cells computed in each of the plan's columns. Trailing zeros may be left out.
    pub(crate) cells: Vec<u64>,
    pub(crate) bytes: u64,
    /// Clips whose recording ended before their stated end.
    pub(crate) overruns: u64,
    /// Rows whose channels cancelled each other in a mix-down.
    pub(crate) silenced: u64,
    /// Each row that failed, with the reason.
    pub failures: Vec<(u32, String)>,
    /// The error of a user's function that stopped the shards.
    pub fatal: Option<FunctionFailure>,
}

/// An error of a user's function that is not a reject.
#[derive(Debug, Serialize, Deserialize)]
pub struct FunctionFailure {
    /// The row that it failed on, or the rows of the batch.
    pub rows: Vec<u32>,
    pub(crate) message: String,
    #[serde(skip)]
    pub(crate) cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl ShardOutput {
    /// Adds the result of other shards.
    pub fn add(&mut self, Self { checkpoints, stats }: Self) {
        self.checkpoints.extend(checkpoints);
        self.stats.add(stats);
    }
}

impl ShardStats {
    pub(crate) fn add(&mut self, other: Self) {
        self.shards += other.shards;
        self.rows += other.rows;
        self.bytes += other.bytes;
        self.overruns += other.overruns;
        self.silenced += other.silenced;
        self.failures.extend(other.failures);
        self.fatal = self.fatal.take().or(other.fatal);
        for (column, cells) in other.cells.into_iter().enumerate() {
            self.add_cells(column, cells);
        }
    }

    /// Counts `rows` cells in each of these columns. Columns that are only copied do not count.
    pub(crate) fn count(&mut self, cell_plan: &CellPlan, columns: &[usize], rows: usize) {
        let mut computed =
            columns.iter().filter(|&&column| !cell_plan.output(column).is_input).peekable();
        self.rows += computed.peek().map_or(0, |_| rows as u64);
        computed.for_each(|&column| self.add_cells(column, rows as u64));
    }

    fn add_cells(&mut self, column: usize, cells: u64) {
        self.cells.resize(self.cells.len().max(column + 1), 0);
        self.cells[column] += cells;
    }
}
