//! The rows that a build must compute, and the executors that can compute them.

use wavefeed_store::{CellKey, Progress, Store};

use super::{ShardOutput, Task, shard};
use crate::MaxRejects;
use crate::error::Result;
use crate::plan::{CellIndex, CellPlan};

/// If this many rows have failed and none has succeeded, the rest are assumed to fail too.
pub(crate) const HOPELESS_ROWS: usize = 2000;

/// Computes a build's missing cells, on this machine or on a cluster.
pub trait Executor {
    /// Runs every task, unless [`Work::advance`] says to stop.
    fn run(&mut self, work: &Work<'_>) -> Result<ShardOutput>;
}

/// The tasks of one build, and what an executor needs to run them.
#[derive(Debug)]
pub struct Work<'a> {
    /// How to compute the cells.
    pub cell_plan: &'a CellPlan,
    /// The rows that may lack a cell.
    pub tasks: &'a [Task],
    pub(crate) cells: &'a CellIndex,
    /// The dataset that takes the packs and checkpoints.
    pub store: &'a Store,
    /// The build's progress, warnings and cancellation flag.
    pub progress: &'a Progress,
    pub(crate) total_cost: f64,
    pub(crate) all_rows: usize,
    pub(crate) max_rejects: MaxRejects,
}

impl Work<'_> {
    /// Whether one of these rows may have cells from an earlier build, under keys that are unknown
    /// until its files are hashed.
    pub fn may_have_more_keys(&self, rows: &[u32]) -> bool {
        self.cells.has_earlier && rows.iter().any(|&row| !self.cell_plan.is_hashed(row))
    }

    /// The keys of the cells that these rows have, as far as that is known without reading a file.
    pub fn existing_keys(&self, rows: &[u32]) -> Vec<CellKey> {
        let (cell_plan, columns) = (self.cell_plan, 0..self.cell_plan.columns.len());
        let hashed = rows.iter().filter(|&&row| cell_plan.is_hashed(row));
        let keys = hashed.flat_map(|&row| columns.clone().map(move |it| cell_plan.key(it, row)));
        keys.filter(|&key| self.cells.has(key)).collect()
    }

    /// Counts finished tasks, and returns whether the build should continue.
    pub fn advance(&self, tasks: &[Task], failed: usize, audio_seconds: f64) -> bool {
        let fraction = shard::total_cost(tasks) / self.total_cost;
        let status = self.progress.advance(tasks.len(), failed, fraction, audio_seconds);
        let is_hopeless = status.rows_rejected == status.rows_done
            && status.rows_done >= HOPELESS_ROWS
            && !self.max_rejects.allows(status.rows_rejected, self.all_rows);
        !is_hopeless && self.progress.check_cancelled().is_ok()
    }
}
