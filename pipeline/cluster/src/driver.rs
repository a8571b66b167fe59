//! Gets a build's tasks done by a cluster's workers.

use std::thread;
use std::time::{Duration, Instant};

use wavefeed_files as files;
use wavefeed_pipeline::Result;
use wavefeed_pipeline::run::{Executor, ShardOutput, Task, Work, shard};
use wavefeed_store::{Checkpoint, Progress};

use crate::ClusterError;
use crate::ballista::{Client, JobState};
use crate::protocol::{SLOTS_PER_THREAD, cluster_version};
use crate::work_dir::{ShardResult, WorkDir};

/// How long a scheduler may be away, as while it starts or restarts.
const SCHEDULER_AWAY: Duration = Duration::from_secs(10);

/// A job that the scheduler has not heard of for this long was lost in a restart.
const JOB_LOST: Duration = Duration::from_secs(2);

/// A network file system can take a minute to show another machine's files.
const REPORTS_LATE: Duration = Duration::from_secs(90);

/// Ballista never sends a shard again if its answer to a living worker was lost. So a job that has
/// gone this long without a report starts afresh, and the next is given twice the time.
const STALLED: Duration = Duration::from_secs(60);

const NO_WORKER: Duration = Duration::from_secs(1);

/// Shards are cut as for a machine this many times smaller than the cluster, since each costs the
/// driver milliseconds.
const COARSER: usize = 6;

/// More workers may join, and should find shards to take.
const LEAST_THREADS: usize = 2;

/// The executor that hands a build's shards to a cluster's workers.
#[derive(Debug)]
pub struct Driver {
    url: String,
    client: Client,
    /// How things last stood, and since when.
    standing: (Standing, Instant),
    /// How long the job may run without a report.
    patience: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Standing {
    Running,
    NoWorker { has_said_so: bool },
    NoJob,
    NoScheduler,
    AllRun,
}

impl Driver {
    /// Connects to a scheduler, and waits a few seconds for one that is starting.
    pub fn connect(url: &str) -> Result<Self> {
        let started = Instant::now();
        let client = loop {
            match Client::connect(url, &cluster_version()) {
                Err(ClusterError::Unreachable { .. }) if started.elapsed() < SCHEDULER_AWAY / 2 => {
                    thread::sleep(Duration::from_millis(200));
                }
                client => break client?,
            }
        };
        Ok(Self {
            url: url.to_owned(),
            client,
            standing: (Standing::Running, started),
            patience: STALLED,
        })
    }

    fn see_through(
        &mut self,
        work_dir: &WorkDir,
        shards: &[&[Task]],
        work: &Work<'_>,
    ) -> Result<ShardOutput> {
        let pause = Duration::from_millis(if work.store.is_remote() { 200 } else { 20 });
        let mut left: Vec<_> = shards.iter().copied().map(Some).collect();
        let mut all = ShardOutput::default();
        self.submit(work_dir, shards.len())?;
        loop {
            let mut reports = Vec::new();
            for (number, result) in work_dir.take_reports()? {
                reports.extend(
                    left.get_mut(number).and_then(Option::take).map(|shard| (shard, result)),
                );
            }
            let names: Vec<_> =
                reports.iter().flat_map(|(_, result)| &result.checkpoints).collect();
            let read = |name: &&String| Checkpoint::read(work.store, name);
            for checkpoint in files::concurrently(&names, work.store.is_remote(), read) {
                all.checkpoints.push(checkpoint?);
            }
            for (shard, result) in reports {
                self.standing = (Standing::Running, Instant::now());
                if !accept(shard, result, work, &mut all)? {
                    return Ok(all);
                }
            }
            if left.iter().all(Option::is_none) {
                return Ok(all);
            }
            work.progress.check_cancelled()?;
            self.watch(work_dir, shards.len(), work.progress)?;
            thread::sleep(pause);
        }
    }

    fn submit(&mut self, work_dir: &WorkDir, shards: usize) -> Result<()> {
        self.standing = (Standing::Running, Instant::now());
        Ok(self.client.submit(&work_dir.folder.to_string_lossy(), shards as u32)?)
    }

    /// Asks the scheduler how the job stands, and acts on what has stood too long.
    fn watch(&mut self, work_dir: &WorkDir, shards: usize, progress: &Progress) -> Result<()> {
        let (before, since) = self.standing;
        let state = self.client.state();
        let now = match &state {
            Ok(JobState::Failed(problem)) => {
                return Err(ClusterError::Worker(problem.clone()).into());
            }
            Ok(JobState::Running) if self.client.slots() > 0 => Standing::Running,
            Ok(JobState::Running) => Standing::NoWorker {
                has_said_so: before == Standing::NoWorker { has_said_so: true },
            },
            Ok(JobState::Unknown) => Standing::NoJob,
            Ok(JobState::Done) => Standing::AllRun,
            Err(_) => Standing::NoScheduler,
        };
        self.standing = (now, if now == before { since } else { Instant::now() });
        let lasted = self.standing.1.elapsed();
        match now {
            Standing::NoWorker { has_said_so: false } if lasted > NO_WORKER => {
                self.standing.0 = Standing::NoWorker { has_said_so: true };
                progress.warn(format!(
                    "waiting for a worker; start one with `wavefeed worker --scheduler {} --allow FOLDER`",
                    self.url
                ));
                Ok(())
            }
            // Workers pass over the shards that are done.
            Standing::NoJob if lasted > JOB_LOST => self.submit(work_dir, shards),
            Standing::Running if lasted > self.patience => {
                self.patience *= 2;
                self.client.cancel();
                self.submit(work_dir, shards)
            }
            Standing::NoScheduler if lasted > SCHEDULER_AWAY => {
                state.map(drop).map_err(|loss| ClusterError::SchedulerLost(loss.into()).into())
            }
            Standing::AllRun if lasted > REPORTS_LATE => Err(ClusterError::Worker(format!(
                "its reports have not appeared in {}; the dataset must be on storage that every machine shares",
                work_dir.folder.display()
            )).into()),
            _ => Ok(()),
        }
    }
}

/// Takes in a worker's report, and says whether the build should go on.
fn accept(
    shard: &[Task],
    mut result: ShardResult,
    work: &Work<'_>,
    all: &mut ShardOutput,
) -> Result<bool> {
    let (audio_files, rows) = (&work.cell_plan.audio_files, rows_of(shard));
    for (audio_file, content) in audio_files.of_rows(&rows).zip(result.contents) {
        audio_files.adopt(audio_file, content)?;
    }
    audio_files.cache.save_if_due(work.store)?;
    let failures = result.stats.failures.into_iter();
    result.stats.failures =
        failures.filter_map(|(row, why)| Some((*rows.get(row as usize)?, why))).collect();
    let go_on = work.advance(shard, result.stats.failures.len(), result.audio_seconds);
    all.add(ShardOutput { checkpoints: Vec::new(), stats: result.stats });
    Ok(go_on)
}

fn rows_of(shard: &[Task]) -> Vec<u32> {
    shard.iter().map(|task| task.row).collect()
}

impl Executor for Driver {
    fn run(&mut self, work: &Work<'_>) -> Result<ShardOutput> {
        self.client.state()?;
        let threads = (self.client.slots() / SLOTS_PER_THREAD / COARSER).max(LEAST_THREADS);
        let shards = shard::cut(work.tasks, threads);
        let rows: Vec<_> = shards.iter().map(|shard| rows_of(shard)).collect();
        let work_dir = WorkDir::place(work.store, work.cell_plan, work.cells, &rows)?;
        let shard_output = self.see_through(&work_dir, &shards, work);
        self.client.cancel();
        let withdrawn = work.store.withdraw_work();
        shard_output.and_then(|shard_output| Ok(withdrawn.map(|()| shard_output)?))
    }
}
