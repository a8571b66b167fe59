//! Gets a build's tasks done by a cluster's workers.

use std::thread;
use std::time::{Duration, Instant};

use wavefeed_cluster::{Client, ClusterError, JobState};
use wavefeed_files as files;

use super::order::{Done, Order, withdraw_orders};
use super::{SLOTS_PER_THREAD, cluster_version};
use crate::Progress;
use crate::crew::Crew;
use crate::error::{BuildError, Result};
use crate::outcome::Outcome;
use crate::receipt::Receipt;
use crate::shard::{self, Task};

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

#[derive(Debug)]
pub(crate) struct Driver {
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
    pub(crate) fn connect(url: &str) -> Result<Self> {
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

    pub(crate) fn run(mut self, crew: &Crew<'_>) -> Result<Outcome> {
        self.client.state()?;
        let threads = (self.client.slots() / SLOTS_PER_THREAD / COARSER).max(LEAST_THREADS);
        let shards = shard::cut(crew.tasks, threads);
        let rows: Vec<_> = shards.iter().map(|shard| rows_of(shard)).collect();
        let order = Order::place(crew.store, &crew.plan.job, crew.cells, &rows)?;
        let outcome = self.see_through(&order, &shards, crew);
        self.client.cancel();
        let withdrawn = withdraw_orders(crew.store);
        outcome.and_then(|outcome| withdrawn.map(|()| outcome))
    }

    fn see_through(
        &mut self,
        order: &Order,
        shards: &[&[Task]],
        crew: &Crew<'_>,
    ) -> Result<Outcome> {
        let pause = Duration::from_millis(if crew.store.is_remote() { 200 } else { 20 });
        let mut left: Vec<_> = shards.iter().copied().map(Some).collect();
        let mut all = Outcome::default();
        self.submit(order, shards.len())?;
        loop {
            let mut reports = Vec::new();
            for (number, done) in order.take_reports()? {
                reports
                    .extend(left.get_mut(number).and_then(Option::take).map(|shard| (shard, done)));
            }
            let names: Vec<_> = reports.iter().flat_map(|(_, done)| &done.receipts).collect();
            let read = |name: &&String| Receipt::read(crew.store, name);
            for receipt in files::concurrently(&names, crew.store.is_remote(), read) {
                all.receipts.push(receipt?);
            }
            for (shard, done) in reports {
                self.standing = (Standing::Running, Instant::now());
                if !accept(shard, done, crew, &mut all)? {
                    return Ok(all);
                }
            }
            if left.iter().all(Option::is_none) {
                return Ok(all);
            }
            crew.progress.check_cancelled()?;
            self.watch(order, shards.len(), crew.progress)?;
            thread::sleep(pause);
        }
    }

    fn submit(&mut self, order: &Order, shards: usize) -> Result<()> {
        self.standing = (Standing::Running, Instant::now());
        Ok(self.client.submit(&order.folder.to_string_lossy(), shards as u32)?)
    }

    /// Asks the scheduler how the job stands, and acts on what has stood too long.
    fn watch(&mut self, order: &Order, shards: usize, progress: &Progress) -> Result<()> {
        let (before, since) = self.standing;
        let state = self.client.state();
        let now = match &state {
            Ok(JobState::Failed(problem)) => return Err(BuildError::Worker(problem.clone())),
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
            Standing::NoJob if lasted > JOB_LOST => self.submit(order, shards),
            Standing::Running if lasted > self.patience => {
                self.patience *= 2;
                self.client.cancel();
                self.submit(order, shards)
            }
            Standing::NoScheduler if lasted > SCHEDULER_AWAY => {
                state.map(drop).map_err(BuildError::SchedulerLost)
            }
            Standing::AllRun if lasted > REPORTS_LATE => Err(BuildError::Worker(format!(
                "its reports have not appeared in {}; the dataset must be on storage that every machine shares",
                order.folder.display()
            ))),
            _ => Ok(()),
        }
    }
}

/// Takes in a worker's report, and says whether the build should go on.
fn accept(shard: &[Task], mut done: Done, crew: &Crew<'_>, all: &mut Outcome) -> Result<bool> {
    let (recordings, rows) = (&crew.plan.job.recordings, rows_of(shard));
    for (recording, content) in recordings.of_rows(&rows).zip(done.contents) {
        recordings.adopt(recording, content)?;
    }
    recordings.cache.save_if_due(crew.store)?;
    let failures = done.tally.failures.into_iter();
    done.tally.failures =
        failures.filter_map(|(row, why)| Some((*rows.get(row as usize)?, why))).collect();
    let go_on = crew.advance(shard, done.tally.failures.len(), done.audio_seconds);
    all.add(Outcome { receipts: Vec::new(), tally: done.tally });
    Ok(go_on)
}

fn rows_of(shard: &[Task]) -> Vec<u32> {
    shard.iter().map(|task| task.row).collect()
}
