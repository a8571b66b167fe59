//! Runs a build's tasks on a cluster's workers.

use std::thread;
use std::time::{Duration, Instant};

use wavefeed_files as files;
use wavefeed_pipeline::Result;
use wavefeed_pipeline::run::{Executor, ShardOutput, Task, Work, model_batches, shard};
use wavefeed_store::{Checkpoint, Progress};

use crate::ClusterError;
use crate::ballista::{Client, JobState};
use crate::protocol::{SLOTS_PER_THREAD, cluster_version};
use crate::work_dir::{Hashes, ShardResult, WorkDir, describe_ffmpeg};

/// How long a scheduler may be unreachable, as while it starts or restarts.
const SCHEDULER_TIMEOUT: Duration = Duration::from_secs(10);

/// A job that the scheduler has not known for this long was lost in a restart.
const UNKNOWN_JOB_TIMEOUT: Duration = Duration::from_secs(2);

/// A network file system can take a minute to show another machine's files.
const RESULTS_TIMEOUT: Duration = Duration::from_secs(90);

/// Ballista never resends a shard if its reply to a live worker was lost. So a job with no shard
/// result for this long is resubmitted, and the timeout doubles.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);

const NO_WORKER_WARNING_DELAY: Duration = Duration::from_secs(1);

/// Shards are sized as for a machine with this many times fewer threads than the cluster, because
/// each shard costs the driver milliseconds.
const SHARD_SIZE_FACTOR: usize = 6;

/// Shards are sized for at least this many threads, so that workers that join later find some.
const MIN_THREADS: usize = 2;

/// The executor that hands a build's shards to a cluster's workers.
#[derive(Debug)]
pub struct Driver {
    url: String,
    client: Client,
    /// The last observed state, and when it began.
    last_state: (ClusterState, Instant),
    /// How long the job may run without a shard result before it is resubmitted.
    stall_timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum ClusterState {
    Running,
    NoWorker { has_warned: bool },
    NoJob,
    NoScheduler,
    AllShardsRun,
}

impl Driver {
    /// Connects to a scheduler, and waits a few seconds for one that is starting.
    pub fn connect(url: &str) -> Result<Self> {
        let started = Instant::now();
        let client = loop {
            match Client::connect(url, &cluster_version()) {
                Err(ClusterError::Unreachable { .. })
                    if started.elapsed() < SCHEDULER_TIMEOUT / 2 =>
                {
                    thread::sleep(Duration::from_millis(200));
                }
                client => break client?,
            }
        };
        Ok(Self {
            url: url.to_owned(),
            client,
            last_state: (ClusterState::Running, started),
            stall_timeout: STALL_TIMEOUT,
        })
    }

    fn run_job(&mut self, work: &Work<'_>) -> Result<ShardOutput> {
        let tasks = work.tasks;
        let threads = (self.client.slots() / SLOTS_PER_THREAD / SHARD_SIZE_FACTOR).max(MIN_THREADS);
        let mut shards = shard::cut(tasks, threads);
        if let batch @ 2.. = model_batches::group_rows(work.cell_plan) {
            // Each shard must hold whole batches of a model.
            let rows = tasks.len().div_ceil(shards.len().max(1)).next_multiple_of(batch);
            shards = tasks.chunks(rows.max(1)).collect();
        }
        let rows: Vec<_> = shards.iter().map(|shard| rows_of(shard)).collect();
        let work_dir = WorkDir::create(work, &rows)?;
        let output = self.run_to_completion(&work_dir, &shards, work);
        self.client.cancel();
        let withdrawn = work.store.remove_work();
        output.and_then(|output| Ok(withdrawn.map(|()| output)?))
    }

    fn run_to_completion(
        &mut self,
        work_dir: &WorkDir,
        shards: &[&[Task]],
        work: &Work<'_>,
    ) -> Result<ShardOutput> {
        let mut left: Vec<_> = shards.iter().copied().map(Some).collect();
        let mut all = ShardOutput::default();
        self.submit(work_dir, shards.len())?;
        loop {
            answer_questions(work_dir, shards, work)?;
            let mut results = Vec::new();
            for (number, result) in work_dir.take_results()? {
                results.extend(
                    left.get_mut(number).and_then(Option::take).map(|shard| (shard, result)),
                );
            }
            let names: Vec<_> =
                results.iter().flat_map(|(_, result)| &result.checkpoints).collect();
            let read = |name: &&String| Checkpoint::read(work.store, name);
            for checkpoint in files::concurrently(&names, work.store.is_remote(), read) {
                all.checkpoints.push(checkpoint?);
            }
            for (shard, result) in results {
                self.last_state = (ClusterState::Running, Instant::now());
                adopt_hashes(shard, &result.hashes, work)?;
                if !accept(shard, result, work, &mut all) {
                    return Ok(all);
                }
            }
            if left.iter().all(Option::is_none) {
                return Ok(all);
            }
            work.progress.check_cancelled()?;
            self.watch(work_dir, shards.len(), work.progress)?;
            thread::sleep(work_dir.pause());
        }
    }

    fn submit(&mut self, work_dir: &WorkDir, shards: usize) -> Result<()> {
        self.last_state = (ClusterState::Running, Instant::now());
        Ok(self.client.submit(&work_dir.folder.to_string_lossy(), shards as u32)?)
    }

    /// Polls the job's state, and warns, resubmits or fails if that state has lasted too long.
    fn watch(&mut self, work_dir: &WorkDir, shards: usize, progress: &Progress) -> Result<()> {
        let (before, since) = self.last_state;
        let state = self.client.state();
        let now = match &state {
            Ok(JobState::Failed(problem)) => {
                return Err(ClusterError::Worker(problem.clone()).into());
            }
            Ok(JobState::Running) if self.client.slots() > 0 => ClusterState::Running,
            Ok(JobState::Running) => ClusterState::NoWorker {
                has_warned: before == ClusterState::NoWorker { has_warned: true },
            },
            Ok(JobState::Unknown) => ClusterState::NoJob,
            Ok(JobState::Done) => ClusterState::AllShardsRun,
            Err(_) => ClusterState::NoScheduler,
        };
        self.last_state = (now, if now == before { since } else { Instant::now() });
        let lasted = self.last_state.1.elapsed();
        match now {
            ClusterState::NoWorker { has_warned: false } if lasted > NO_WORKER_WARNING_DELAY => {
                self.last_state.0 = ClusterState::NoWorker { has_warned: true };
                progress.warn(format!(
                    "waiting for a worker; start one with `wavefeed worker --scheduler {} --allow FOLDER`",
                    self.url
                ));
                Ok(())
            }
            // Workers skip the shards that are done.
            ClusterState::NoJob if lasted > UNKNOWN_JOB_TIMEOUT => self.submit(work_dir, shards),
            ClusterState::Running if lasted > self.stall_timeout => {
                self.stall_timeout *= 2;
                self.client.cancel();
                self.submit(work_dir, shards)
            }
            ClusterState::NoScheduler if lasted > SCHEDULER_TIMEOUT => {
                state.map(drop).map_err(|error| ClusterError::SchedulerLost(error.into()).into())
            }
            ClusterState::AllShardsRun if lasted > RESULTS_TIMEOUT => Err(ClusterError::Worker(format!(
                "its reports have not appeared in {}; the dataset must be on storage that every machine shares",
                work_dir.folder.display()
            )).into()),
            _ => Ok(()),
        }
    }
}

/// Tells the workers that have hashed a shard's files which of its cells exist.
fn answer_questions(work_dir: &WorkDir, shards: &[&[Task]], work: &Work<'_>) -> Result<()> {
    let answer = |(number, hashes): &(usize, Hashes)| {
        let Some(shard) = shards.get(*number) else { return Ok(()) };
        adopt_hashes(shard, hashes, work)?;
        work_dir.write_answer(*number, &work.existing_keys(&rows_of(shard)))
    };
    files::try_concurrently(&work_dir.take_questions()?, work.store.is_remote(), answer).map(drop)
}

/// Takes over the hashes of a shard's files.
fn adopt_hashes(shard: &[Task], hashes: &Hashes, work: &Work<'_>) -> Result<()> {
    let (audio_files, rows) = (&work.cell_plan.audio_files, rows_of(shard));
    // A worker keys its cells by its own ffmpeg, so the driver would not find another version's.
    if let Some(theirs) = &hashes.ffmpeg {
        let ours = describe_ffmpeg(audio_files.ffmpeg_version()?);
        if *theirs != ours {
            return Err(ClusterError::Worker(format!(
                "it has {theirs} and the driver has {ours}, and some files need ffmpeg; install the same version on every machine"
            )).into());
        }
    }
    for (audio_file, content) in audio_files.of_rows(&rows).zip(&hashes.contents) {
        audio_files.adopt(audio_file, *content)?;
    }
    Ok(audio_files.cache.save_if_due(work.store)?)
}

/// Merges a shard's result into `all`, and returns whether the build should continue.
fn accept(shard: &[Task], mut result: ShardResult, work: &Work<'_>, all: &mut ShardOutput) -> bool {
    let rows = rows_of(shard);
    let failures = result.stats.failures.into_iter();
    result.stats.failures =
        failures.filter_map(|(row, why)| Some((*rows.get(row as usize)?, why))).collect();
    if let Some(fatal) = &mut result.stats.fatal {
        fatal.rows = fatal.rows.iter().filter_map(|&row| rows.get(row as usize).copied()).collect();
    }
    let go_on = result.stats.fatal.is_none()
        && work.advance(shard, result.stats.failures.len(), result.audio_seconds);
    all.add(ShardOutput { checkpoints: Vec::new(), stats: result.stats });
    go_on
}

fn rows_of(shard: &[Task]) -> Vec<u32> {
    shard.iter().map(|task| task.row).collect()
}

impl Executor for Driver {
    fn run(&mut self, work: &Work<'_>) -> Result<ShardOutput> {
        self.client.state()?;
        self.run_job(work)
    }
}
