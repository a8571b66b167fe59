//! Runs a build's tasks on this machine's threads, and reports progress.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::{iter, panic, thread};

use super::{Executor, Runner, ShardOutput, Task, Work, model_batches, pool, shard};
use crate::error::{BuildError, Result};
use crate::plan::CellPlan;

/// A thread that reads from a bucket spends most of its time waiting.
const THREADS_PER_CORE_FOR_BUCKETS: usize = 4;

/// The executor that computes on this machine.
#[derive(Debug)]
pub struct Local {
    /// How many threads compute; by default one for each core.
    pub threads: Option<usize>,
}

impl Executor for Local {
    /// Runs the tasks on threads that each take the next shard when they are free. When no shard is
    /// left, idle threads help to compute the remaining long recordings.
    fn run(&mut self, work: &Work<'_>) -> Result<ShardOutput> {
        let cell_plan = work.cell_plan;
        cell_plan.keep_copies();
        let threads = self.threads.unwrap_or_else(|| default_threads(cell_plan)).max(1);
        let has = &|key| work.cells.has(key);
        let check_cancelled = &|| Ok(work.progress.check_cancelled()?);
        let any_cells = work.cells.has_earlier.then_some(has as _);
        let grouped = model_batches::group(cell_plan, work.tasks, any_cells, check_cancelled)?;
        let shards = grouped.shards(|rest| shard::taper(shard::cut(rest, threads), threads));
        let pool = &pool(threads.min(shards.len()))?;
        let idle = &AtomicUsize::new(threads.min(cores()).saturating_sub(shards.len()));
        let runner = Runner { cell_plan, has, store: work.store, pool, idle };

        let (next, stopped) = (AtomicUsize::new(0), Arc::new(AtomicBool::new(false)));
        let context = cell_plan.program.context();
        context.stop_when(work.progress.cancel_flag());
        context.stop_when(Arc::clone(&stopped));
        let shows_times = !cell_plan.program.user_functions().is_empty();
        let go_on = |batch: &[Task], failed| {
            if shows_times {
                work.progress.set_function_times(context.time_in_functions());
            }
            let decoded = context.take_decoded_seconds();
            work.advance(batch, failed, decoded) && !stopped.load(Relaxed)
        };
        let compute = || {
            let mine = iter::from_fn(|| {
                let shard = shards.get(next.fetch_add(1, Relaxed)).copied();
                idle.fetch_add(shard.is_none().into(), Relaxed);
                shard
            });
            let output = runner.run(mine, &go_on);
            let has_failed = !output.as_ref().is_ok_and(|output| output.stats.fatal.is_none());
            stopped.fetch_or(has_failed, Relaxed);
            output
        };
        thread::scope(|scope| {
            let start = |_| thread::Builder::new().spawn_scoped(scope, compute);
            let started: Vec<_> = (0..pool.current_num_threads()).map(start).collect();
            let mut all = ShardOutput::default();
            for thread in started {
                let output = thread.map_err(BuildError::threads)?.join();
                all.add(output.unwrap_or_else(|cause| panic::resume_unwind(cause))?);
            }
            context.close_files();
            Ok(all)
        })
    }
}

fn default_threads(cell_plan: &CellPlan) -> usize {
    let packs = cell_plan.program.context().packs().folders();
    let reads_buckets = cell_plan.audio_files.are_remote()
        || packs.iter().any(|folder| wavefeed_files::is_remote(folder));
    cores() * if reads_buckets { THREADS_PER_CORE_FOR_BUCKETS } else { 1 }
}

fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}
