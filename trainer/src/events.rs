//! The events and results that a run reports to its caller.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::time::Duration;

use serde::Serialize;
use wavefeed_feed::Stats;

/// Something that happened during a run.
#[derive(Debug)]
pub enum Event<'a> {
    /// Something about the clips that the user may not expect.
    Warning(String),
    /// The network is built, and training starts or resumes.
    Started {
        /// The run's size.
        outline: &'a Outline,
        /// The steps that a checkpoint already holds.
        step: u64,
    },
    /// Sent about once a second, when losses have been read from the device.
    Progress {
        /// The steps taken so far.
        step: u64,
        /// The mean loss of the epoch so far.
        loss: f64,
    },
    /// An epoch, or the last part of one, has been trained and validated.
    Epoch(&'a EpochReport),
}

/// The size of a run.
#[derive(Clone, Debug, Serialize)]
pub struct Outline {
    /// `cpu` or `cuda:N`.
    pub device: String,
    /// `flex` or `libtorch`.
    pub backend: &'static str,
    /// The version of the dataset that is read.
    pub dataset_version: u64,
    /// Trainable parameters, over all the recipe's networks.
    pub parameters: usize,
    /// Training rows in an epoch.
    pub train_rows: usize,
    /// Validation rows in an epoch.
    pub valid_rows: usize,
    /// Training steps in an epoch.
    pub train_steps_per_epoch: u64,
    /// Validation steps in an epoch.
    pub valid_steps_per_epoch: u64,
    /// Training steps in the whole run.
    pub total_steps: u64,
}

impl Outline {
    /// Epochs in the whole run; the last may be cut short.
    pub fn epochs(&self) -> u64 {
        self.total_steps.div_ceil(self.train_steps_per_epoch)
    }
}

/// Where the time of some training steps went.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimeSplit {
    /// The number of steps.
    pub steps: u64,
    /// The rows in those steps.
    pub rows: u64,
    /// Waiting for the feed to finish a batch.
    pub data_wait: Duration,
    /// Waiting for a finished batch to reach the device.
    pub upload: Duration,
    /// The network and the optimiser.
    pub compute: Duration,
}

impl TimeSplit {
    /// The three parts together.
    pub fn total(&self) -> Duration {
        self.data_wait + self.upload + self.compute
    }

    /// The fractions of the total that are data wait, upload and compute.
    pub fn fractions(&self) -> [f64; 3] {
        [self.data_wait, self.upload, self.compute].map(|part| part.div_duration_f64(self.total()))
    }

    /// Training rows per second.
    pub fn clips_per_second(&self) -> f64 {
        self.rows as f64 / self.total().as_secs_f64()
    }

    /// The mean time of a step.
    pub fn seconds_per_step(&self) -> f64 {
        self.total().as_secs_f64() / self.steps as f64
    }
}

impl AddAssign for TimeSplit {
    fn add_assign(&mut self, other: Self) {
        self.steps += other.steps;
        self.rows += other.rows;
        self.data_wait += other.data_wait;
        self.upload += other.upload;
        self.compute += other.compute;
    }
}

/// The slowest stage of a feed, when training waits for data.
#[derive(Clone, Debug)]
pub struct Bottleneck {
    /// The SQL function, or `None` when it is the reading and copying of stored values.
    pub function: Option<String>,
    /// That stage's fraction of the feed's working time.
    pub fraction: f64,
}

impl Bottleneck {
    /// A feed is a bottleneck when data wait exceeds this fraction of the time.
    const HIGH_WAIT: f64 = 0.1;

    pub(crate) fn find(time: &TimeSplit, feed: &Stats) -> Option<Self> {
        let functions = feed.functions.iter().map(|(name, time)| (Some(name), *time));
        let parts = functions.chain([(None, feed.reading + feed.collating)]);
        let total: Duration = parts.clone().map(|(_, time)| time).sum();
        let (function, cost) = parts.max_by_key(|(_, time)| *time)?;
        (time.fractions()[0] > Self::HIGH_WAIT)
            .then(|| Self { function: function.cloned(), fraction: cost.div_duration_f64(total) })
    }
}

/// The results of one epoch.
#[derive(Clone, Debug)]
pub struct EpochReport {
    /// The epoch, counted from 1.
    pub epoch: u64,
    /// The mean training loss.
    pub loss: f64,
    /// The validation metrics by name.
    pub metrics: BTreeMap<String, f64>,
    /// Where the time of its training steps went.
    pub time: TimeSplit,
    /// Why the data wait was high, when it was.
    pub bottleneck: Option<Bottleneck>,
}

/// The result of a run.
#[derive(Clone, Debug)]
pub struct Summary {
    /// The run's size.
    pub outline: Outline,
    /// The steps taken, those before a resume included.
    pub steps: u64,
    /// The time of this process's steps, without the first two, in which the device warms up.
    pub time: TimeSplit,
    /// Why the data wait was high, when it was.
    pub bottleneck: Option<Bottleneck>,
    /// The last validation metrics by name.
    pub metrics: BTreeMap<String, f64>,
}

/// What a whole run is expected to take.
#[derive(Clone, Debug, Serialize)]
pub struct Estimate {
    /// One epoch with its validation.
    pub seconds_per_epoch: f64,
    /// The whole run.
    pub total_seconds: f64,
    /// The process's peak resident memory, if the system reports it.
    pub memory_bytes: Option<u64>,
    /// How much more of the GPUs' memory was in use after the steps than before.
    pub gpu_memory_bytes: Option<u64>,
}
