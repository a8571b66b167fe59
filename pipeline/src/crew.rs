//! Gets a build's tasks done on this machine's threads, and keeps its progress.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::{iter, panic, thread};

use wavefeed_datasets::store::Store;
use wavefeed_files::Outages;

use crate::cells::Cells;
use crate::error::{BuildError, Result};
use crate::outcome::Outcome;
use crate::plan::Plan;
use crate::runner::{self, Runner};
use crate::shard::{self, Task};
use crate::{MaxRejects, Progress};

/// When this many rows have failed and none has not, the rest will fail too.
const HOPELESS_ROWS: usize = 2000;

/// A thread that reads from a bucket spends most of its time waiting.
const THREADS_PER_CORE_FOR_BUCKETS: usize = 4;

/// The tasks of one build, and all that doing them needs.
pub(crate) struct Crew<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) tasks: &'a [Task],
    pub(crate) total_cost: f64,
    pub(crate) cells: &'a Cells,
    pub(crate) store: &'a Store,
    pub(crate) progress: &'a Progress,
    pub(crate) max_rejects: MaxRejects,
}

impl Crew<'_> {
    /// Runs the tasks on threads that each take the next shard when they are free. When none is
    /// left, they help those that are still in a long recording.
    pub(crate) fn run(&self, threads: Option<usize>) -> Result<Outcome> {
        let job = &self.plan.job;
        let threads = threads.unwrap_or_else(|| self.usual_threads()).max(1);
        let shards = shard::taper(shard::cut(self.tasks, threads), threads);
        let pool = &runner::pool(threads.min(shards.len()))?;
        let idle = &AtomicUsize::new(threads.min(cores()).saturating_sub(shards.len()));
        let (has, outages) = (&|key| self.cells.has(key), Outages::from_now());
        let runner = Runner { job, has, store: self.store, pool, idle, outages };

        let (next, stopped) = (AtomicUsize::new(0), AtomicBool::new(false));
        let go_on = |batch: &[Task], failed| {
            let decoded = job.program.context().take_decoded_seconds();
            self.advance(batch, failed, decoded) && !stopped.load(Relaxed)
        };
        let work = || {
            let mine = iter::from_fn(|| {
                let shard = shards.get(next.fetch_add(1, Relaxed)).copied();
                idle.fetch_add(shard.is_none().into(), Relaxed);
                shard
            });
            runner.run(mine, &go_on).inspect_err(|_| stopped.store(true, Relaxed))
        };
        thread::scope(|scope| {
            let start = |_| thread::Builder::new().spawn_scoped(scope, work);
            let started: Vec<_> = (0..pool.current_num_threads()).map(start).collect();
            let mut all = Outcome::default();
            for thread in started {
                let outcome = thread.map_err(BuildError::threads)?.join();
                all.add(outcome.unwrap_or_else(|cause| panic::resume_unwind(cause))?);
            }
            job.program.context().close_files();
            Ok(all)
        })
    }

    /// Counts finished tasks, and says whether the build should go on.
    pub(crate) fn advance(&self, tasks: &[Task], failed: usize, audio_seconds: f64) -> bool {
        let fraction = shard::total_cost(tasks) / self.total_cost;
        let status = self.progress.advance(tasks.len(), failed, fraction, audio_seconds);
        let is_hopeless = status.rows_rejected == status.rows_done
            && status.rows_done >= HOPELESS_ROWS
            && !self.max_rejects.allows(status.rows_rejected, self.plan.all_rows);
        !is_hopeless && self.progress.check_cancelled().is_ok()
    }

    fn usual_threads(&self) -> usize {
        let job = &self.plan.job;
        let packs = job.program.context().packs().folders();
        let reads_buckets = job.recordings.are_remote()
            || packs.iter().any(|folder| wavefeed_files::is_remote(folder));
        cores() * if reads_buckets { THREADS_PER_CORE_FOR_BUCKETS } else { 1 }
    }
}

fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}
