//! Runs shards: computes their missing cells, appends them to packs, and writes checkpoints. A
//! local build, a `--shard` job and a cluster's worker all run this.

use std::ops::ControlFlow;
use std::sync::atomic::AtomicUsize;
use std::time::{Duration, Instant};

use arrow::array::{ArrayRef, new_null_array};
use arrow::compute::concat;
use crossbeam_channel::Sender;
use itertools::Itertools;
use rayon::{ThreadPool, ThreadPoolBuilder};
use wavefeed_store::{CellKey, Checkpoint, KEY, Store, storable};
use wavefeed_tensor::{Fault, PackWriter};
use wavefeed_udfs::{Error, Failure, run_rows, take_silenced_mixes};

use super::{FunctionFailure, Shard, ShardOutput, ShardStats, Task, payloads, shard};
use crate::error::{BuildError, Result};
use crate::plan::CellPlan;

/// The total cost of the rows in one batch. It is small so that a batch's values stay in one core's
/// cache, and memory is bounded for any corpus.
const BATCH_COST: f64 = 8.0;

/// The files of this many batches are prefetched, so that a thread seldom waits for the disk.
const PREFETCH_BATCHES: usize = 16;

/// Writing a checkpoint takes four fsyncs, so a shard keeps appending to the open pack if that pack
/// was begun less than this long ago.
const MIN_PACK_AGE: Duration = Duration::from_millis(250);

/// A one-row shard of at least this cost starts a new pack, so that a failure leaves no dead bytes.
const OWN_PACK_COST: f32 = 30.0;

/// A long shard writes a checkpoint this often.
const CHECKPOINT_EVERY: Duration = Duration::from_secs(3);

/// A build with a user's function may run for days. To limit its number of files, a pack stays
/// open for this fraction of the time so far, up to [`MAX_PACK_AGE`].
const PACK_AGE_FRACTION: f64 = 0.02;

const MAX_PACK_AGE: Duration = Duration::from_secs(60);

/// Runs shards of one plan.
pub struct Runner<'a> {
    /// How to compute the cells.
    pub cell_plan: &'a CellPlan,
    /// Whether a cell exists already.
    pub has: &'a (dyn Fn(CellKey) -> bool + Sync),
    /// The dataset that takes the packs and checkpoints.
    pub store: &'a Store,
    /// The threads that compute.
    pub pool: &'a ThreadPool,
    /// The number of threads with no shard left to take, which may help with a long recording.
    pub idle: &'a AtomicUsize,
}

/// An open pack, and the cells that its checkpoint will list.
struct OpenPack {
    pack: PackWriter,
    rows: Vec<u32>,
    /// The keys and the cells, for each batch and each of the plan's columns.
    parts: Vec<Vec<[ArrayRef; 2]>>,
    started: Instant,
}

/// Creates the thread pool that runners compute on.
pub fn pool(threads: usize) -> Result<ThreadPool> {
    ThreadPoolBuilder::new()
        .num_threads(threads.max(1))
        .stack_size(8 << 20)
        .build()
        .map_err(BuildError::threads)
}

/// The first fatal error among the bad rows, with the rows of its batch.
fn function_failure(bad: &[(Task, Error)]) -> Option<FunctionFailure> {
    let mut fatal = bad.iter().filter_map(|(task, error)| match error {
        Error::Fatal(fatal) => Some((task.row, fatal)),
        _ => None,
    });
    let (row, first) = fatal.next()?;
    let rows = [row].into_iter().chain(fatal.map(|(row, _)| row)).take(first.rows).collect();
    Some(FunctionFailure { rows, message: first.to_string(), cause: Some(first.cause.clone()) })
}

impl Runner<'_> {
    /// Computes shards in turn on a pool thread, while the calling thread writes checkpoints.
    /// `go_on` gets each finished batch and its number of failed rows, and returns false to stop.
    pub fn run<'t>(
        &self,
        shards: impl Iterator<Item = Shard<'t>> + Send,
        go_on: &(dyn Fn(&[Task], usize) -> bool + Sync),
    ) -> Result<ShardOutput> {
        let (finished, to_checkpoint) = crossbeam_channel::bounded(1);
        let mut stats = Ok(ShardStats::default());
        let checkpoints: Result<Vec<_>> = self.pool.in_place_scope(|scope| {
            scope.spawn(|_| stats = self.compute(shards, go_on, finished));
            to_checkpoint
                .into_iter()
                .filter_map(|pack| self.write_checkpoint(pack).transpose())
                .collect()
        });
        Ok(ShardOutput { checkpoints: checkpoints?, stats: stats? })
    }

    fn compute<'t>(
        &self,
        shards: impl Iterator<Item = Shard<'t>>,
        go_on: &dyn Fn(&[Task], usize) -> bool,
        finished: Sender<OpenPack>,
    ) -> Result<ShardStats> {
        let (mut stats, mut current) = (ShardStats::default(), self.begin());
        let has_user_functions = !self.cell_plan.program.user_functions().is_empty();
        let started = has_user_functions.then(Instant::now);
        let min_age = || {
            let age = |started: Instant| started.elapsed().mul_f64(PACK_AGE_FRACTION);
            started.map_or(Duration::ZERO, age).min(MAX_PACK_AGE)
        };
        'shards: for Shard { tasks: shard, is_one_batch } in shards {
            let batch_cost = if is_one_batch { f64::INFINITY } else { BATCH_COST };
            let mut max_age = match shard {
                [row] if row.cost >= OWN_PACK_COST => Duration::ZERO,
                // Checkpoint the first shard at once, so that even a run killed early advances.
                _ if stats.shards == 1 => Duration::ZERO,
                _ => MIN_PACK_AGE.max(min_age()),
            };
            stats.shards += 1;
            let mut coming = shard::runs(shard, batch_cost);
            coming.by_ref().take(PREFETCH_BATCHES).for_each(|batch| self.prefetch(batch));
            for batch in shard::runs(shard, batch_cost) {
                self.prefetch(coming.next().unwrap_or_default());
                if current.started.elapsed() >= max_age {
                    stats.bytes += current.pack.size();
                    if finished.send(std::mem::replace(&mut current, self.begin())).is_err() {
                        break 'shards;
                    }
                }
                max_age = CHECKPOINT_EVERY.max(min_age());
                let failed_before = stats.failures.len();
                if self.run_batch(batch, &mut current, &mut stats)?.is_break() {
                    break 'shards;
                }
                stats.overruns += self.cell_plan.program.context().take_overruns();
                self.cell_plan.audio_files.finish(batch.iter().map(|task| task.row));
                if !go_on(batch, stats.failures.len() - failed_before) {
                    break 'shards;
                }
            }
        }
        stats.bytes += current.pack.size();
        // The receiver is dropped only if a checkpoint failed, and `run` returns that error.
        let _ = finished.send(current);
        Ok(stats)
    }

    fn prefetch(&self, batch: &[Task]) {
        self.cell_plan.audio_files.prefetch(&batch.iter().map(|task| task.row).collect_vec());
    }

    fn begin(&self) -> OpenPack {
        let pack = self.store.new_pack();
        OpenPack { pack, rows: Vec::new(), parts: Vec::new(), started: Instant::now() }
    }

    /// Breaks if a user's function has failed or was stopped. The finished cells are then kept.
    fn run_batch(
        &self,
        batch: &[Task],
        into: &mut OpenPack,
        stats: &mut ShardStats,
    ) -> Result<ControlFlow<()>> {
        let need = |task: &Task| Ok((self.cell_plan.missing(task.row, self.has)?, *task));
        let mut needs = batch.iter().map(need).collect::<Result<Vec<_>>>()?;
        needs.retain(|(columns, _)| !columns.is_empty());
        needs.sort_by(|a, b| a.0.cmp(&b.0));
        for alike in needs.chunk_by(|a, b| a.0 == b.0) {
            let tasks: Vec<_> = alike.iter().map(|(_, task)| *task).collect();
            let bad = run_rows(&tasks, |tasks| self.run_tasks(tasks, &alike[0].0, into, stats))?;
            stats.fatal = function_failure(&bad);
            if stats.fatal.is_some() || bad.iter().any(|(_, error)| matches!(error, Error::Stopped))
            {
                return Ok(ControlFlow::Break(()));
            }
            for (task, error) in bad {
                // A damaged pack fails the build, not the row: the source dataset needs repair.
                if let Error::Call { fault: damage @ Fault::Pack { .. }, .. } = error {
                    return Err(damage.into());
                }
                self.cell_plan.audio_files.check_untouched(task.row)?;
                stats.failures.push((task.row, error.to_string()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    /// Computes the same columns of these rows into the open pack.
    fn run_tasks(
        &self,
        tasks: &[Task],
        columns: &[usize],
        into: &mut OpenPack,
        stats: &mut ShardStats,
    ) -> Result<(), Failure<BuildError>> {
        let rows: Vec<_> = tasks.iter().map(|task| task.row).collect();
        // Discard the count of an earlier attempt that failed.
        take_silenced_mixes();
        let mut values =
            payloads::compute(self.cell_plan, tasks, columns, &mut into.pack, self.idle)?
                .into_iter();
        let mut part = Vec::new();
        for column in 0..self.cell_plan.columns.len() {
            part.push(match columns.contains(&column).then(|| values.next()).flatten() {
                Some(values) => {
                    let keys: Vec<_> =
                        rows.iter().map(|&row| self.cell_plan.key(column, row)).collect();
                    [CellKey::column(&keys), values]
                }
                None => [KEY, storable(&self.cell_plan.output(column).data_type)]
                    .map(|data_type| new_null_array(&data_type, rows.len())),
            });
        }
        stats.silenced += take_silenced_mixes().min(rows.len() as u64);
        into.parts.push(part);
        into.rows.extend(&rows);
        stats.count(self.cell_plan, columns, rows.len());
        Ok(())
    }

    /// Syncs a pack, and only then writes the checkpoint that points into it.
    fn write_checkpoint(
        &self,
        OpenPack { pack, rows, parts, .. }: OpenPack,
    ) -> Result<Option<Checkpoint>> {
        let audio_files = &self.cell_plan.audio_files;
        audio_files.cache.save_if_due(self.store)?;
        if parts.is_empty() {
            return Ok(None);
        }
        audio_files.check_unchanged(&rows)?;
        let joined = |column: usize, side: usize| -> Result<ArrayRef> {
            let arrays = parts.iter().map(|part| part[column][side].as_ref()).collect_vec();
            Ok(wavefeed_spool::compact(&concat(&arrays)?))
        };
        let columns = (0..self.cell_plan.columns.len())
            .map(|column| Ok([joined(column, 0)?, joined(column, 1)?]));
        let columns = columns.collect::<Result<_>>()?;
        pack.finish()?;
        Ok(Some(Checkpoint::write(self.store, columns)?))
    }
}
