//! Runs the shards that a scheduler assigns to this worker.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use quick_cache::sync::Cache;
use rayon::ThreadPool;
use wavefeed_files::{self as files, locked};
use wavefeed_pipeline::plan::CellPlan;
use wavefeed_pipeline::run::{Runner, Task, model_batches, pool, shard};
use wavefeed_pipeline::{BuildError, Result, check_threads};
use wavefeed_store::{CellKey, Checkpoint};
use wavefeed_udfs::Functions;

use crate::ClusterError;
use crate::ballista::Worker;
use crate::protocol::SLOTS_PER_THREAD;
use crate::work_dir::{Hashes, SentShard, ShardResult, ShardSpec, WorkDir};

/// Several builds may share a cluster.
const WORK_DIRS_KEPT: usize = 8;

/// A slow shard may be assigned twice, so its worker checks this often that it is still needed.
const CHECK_EVERY: Duration = Duration::from_secs(5);

/// Without an answer for this long, as from a driver that was killed, a worker computes all of a
/// shard. A network file system can take a minute to show a file to another machine.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(150);

/// A worker that computes on `threads` threads. From here on, this whole process reads and writes
/// only under the `allowed` folders and prefixes.
pub fn cluster_worker(allowed: &[PathBuf], threads: usize, functions: Functions) -> Result<Worker> {
    check_threads(threads)?;
    for folder in allowed {
        files::check_url(folder)
            .map_err(|cause| BuildError::Request(format!("--allow: {cause}")))?;
    }
    files::confine(allowed).map_err(ClusterError::Io)?;
    let state =
        WorkerState { pool: pool(threads)?, work_dirs: Cache::new(WORK_DIRS_KEPT), functions };
    let slots = (state.pool.current_num_threads() * SLOTS_PER_THREAD) as u32;
    Ok(Worker::new(slots, move |work_dir, number| {
        state.run(work_dir.as_ref(), number).map_err(|error| error.to_string())
    }))
}

/// What the shards on one worker share.
struct WorkerState {
    pool: ThreadPool,
    functions: Functions,
    work_dirs: Cache<PathBuf, Arc<(WorkDir, ShardSpec)>>,
}

impl WorkerState {
    fn run(&self, folder: &Path, number: usize) -> Result<()> {
        let opened = self.open(folder)?;
        let (work_dir, spec) = &*opened;
        let Some(SentShard { cell_plan, keys }) = work_dir.shard(number, spec)? else {
            return Ok(());
        };
        let audio_files = &cell_plan.audio_files;
        // Opening a forbidden file fails too, but that would reject the row and not fail the build.
        for audio_file in audio_files.iter() {
            files::check_allowed(&audio_file.path).map_err(ClusterError::Io)?;
        }

        let tasks = shard::tasks(&cell_plan, (0..cell_plan.inputs.num_rows() as u32).collect());
        cell_plan.keep_copies();
        let keys = keys.map_or_else(|| self.ask(work_dir, number, &cell_plan), |it| Ok(Some(it)));
        let Some(keys) = keys? else { return Ok(()) };
        let has = &|key| keys.contains(&key);
        let (store, pool, idle) = (&work_dir.store, &self.pool, &AtomicUsize::new(0));
        let runner = Runner { cell_plan: &cell_plan, has, store, pool, idle };
        let (last_check, is_dropped) = (Mutex::new(Instant::now()), AtomicBool::new(false));
        let go_on = |_: &[Task], _| {
            let mut last_check = locked(&last_check);
            if last_check.elapsed() > CHECK_EVERY {
                *last_check = Instant::now();
                is_dropped.store(!work_dir.awaits(number), Relaxed);
            }
            !is_dropped.load(Relaxed)
        };
        let any_cells = (!keys.is_empty()).then_some(has as _);
        let grouped = model_batches::group(&cell_plan, &tasks, any_cells, &|| Ok(()))?;
        let output = runner.run(grouped.shards(|rest| vec![rest]).into_iter(), &go_on)?;
        if is_dropped.into_inner() {
            return Ok(());
        }
        let result = ShardResult {
            stats: output.stats,
            checkpoints: output.checkpoints.iter().map(Checkpoint::name).collect(),
            hashes: Hashes::of(audio_files)?,
            audio_seconds: cell_plan.program.context().take_decoded_seconds(),
        };
        work_dir.write_result(number, &result)
    }

    /// Hashes a shard's files, and asks the driver which cells exist for them, since the files may
    /// only have moved. Returns `None` if the shard is no longer needed.
    fn ask(
        &self,
        work_dir: &WorkDir,
        number: usize,
        cell_plan: &CellPlan,
    ) -> Result<Option<HashSet<CellKey>>> {
        let (audio_files, mut rows) = (&cell_plan.audio_files, 0..cell_plan.inputs.num_rows());
        self.pool.install(|| rows.try_for_each(|row| audio_files.hash_row(row as u32)))?;
        work_dir.ask(number, &Hashes::of(audio_files)?)?;
        let asked = Instant::now();
        while asked.elapsed() < ANSWER_TIMEOUT {
            thread::sleep(work_dir.pause() / 2);
            match work_dir.take_answer(number)? {
                None if work_dir.awaits(number) => {}
                answer => return Ok(answer),
            }
        }
        Ok(Some(HashSet::default()))
    }

    /// Opens a work directory once. Shards that arrive meanwhile wait for the first to read it.
    fn open(&self, folder: &Path) -> Result<Arc<(WorkDir, ShardSpec)>> {
        let read = || {
            let work_dir = WorkDir::open(folder)?;
            work_dir.spec(&self.functions).map(|spec| Arc::new((work_dir, spec)))
        };
        self.work_dirs.get_or_insert_with(folder, read)
    }
}
