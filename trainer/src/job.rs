//! What to train, and the ways to run it.

use std::fs;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use wavefeed_sql::{Dataset, Recipe};

use crate::data::Data;
use crate::device::nvidia;
use crate::plan::{Length, Plan};
use crate::run::{Checkpoint, Progress, Run, Setup};
use crate::session::Session;
use crate::stepper::Stepper;
use crate::{Device, Error, Estimate, Event, Outline, Result, Summary};

/// A recipe's network, to be trained on a dataset.
#[derive(Debug)]
pub struct Job {
    /// The dataset's folder.
    pub dataset: PathBuf,
    /// A version or a tag of it; the newest if `None`.
    pub at: Option<String>,
    /// The feeds, the network and its training.
    pub recipe: Recipe,
    /// Where the network computes.
    pub device: Device,
    /// The most epochs. This and `steps` each replace the recipe's length.
    pub epochs: Option<NonZeroU64>,
    /// The most training steps.
    pub steps: Option<NonZeroU64>,
    /// The rows of a batch, in place of the recipe's.
    pub batch_size: Option<NonZeroUsize>,
    /// A safetensors file of an earlier run to start from, in place of random weights.
    pub weights: Option<PathBuf>,
}

/// Where a run is kept, and when it is saved.
#[derive(Debug)]
pub struct RunOptions {
    /// The folder of checkpoints, weights and metrics.
    pub folder: PathBuf,
    /// Go on from the folder's checkpoint, if it has one.
    pub resume: bool,
    /// The time from one checkpoint to the next. The end of the run is always saved.
    pub checkpoint_every: Duration,
    /// Once this is set, the run saves a checkpoint and returns.
    pub stop: Arc<AtomicBool>,
}

impl Job {
    /// Trains the network.
    pub fn train(&self, options: &RunOptions, mut tell: impl FnMut(Event)) -> Result<Summary> {
        let checkpoint = Run::inspect(&options.folder, options.resume)?;
        let mut session = self.open(checkpoint.as_ref().map(|saved| &saved.setup), &mut tell)?;
        if let Some(problem) =
            checkpoint.as_ref().and_then(|saved| saved.setup.conflict(&session.stepper.setup))
        {
            return Err(Error::Run { folder: options.folder.clone(), problem });
        }
        if let Some(saved) = &checkpoint {
            session.data.train.load_state(&saved.progress.feed)?;
        }
        let run = Run::open(&options.folder, checkpoint.as_ref())?;
        if let Some(Checkpoint { progress, .. }) = checkpoint {
            run.restore(progress.step, &mut *session.stepper.learner)?;
            session.stepper.progress = progress;
        }
        session.stepper.run = Some(run);
        tell(Event::Started {
            outline: &session.stepper.outline,
            step: session.stepper.progress.step,
        });
        session.train(options, &mut tell)?;
        Ok(session.summary())
    }

    /// Takes every step on one batch that stays on the device, and writes nothing. That is the rate
    /// which no feed can beat.
    pub fn train_resident(&self, mut tell: impl FnMut(Event)) -> Result<Summary> {
        let mut session = self.open(None, &mut tell)?;
        tell(Event::Started { outline: &session.stepper.outline, step: 0 });
        session.train_resident(&mut tell)?;
        Ok(session.summary())
    }

    /// Takes a few steps to tell what the whole run needs, and writes nothing.
    pub fn dry_run(&self, mut tell: impl FnMut(Event)) -> Result<(Summary, Estimate)> {
        let gpu_memory = || self.device.card.and_then(|_| nvidia::memory_in_use());
        let gpu_memory_before = gpu_memory();
        let mut session = self.open(None, &mut tell)?;
        tell(Event::Started { outline: &session.stepper.outline, step: 0 });
        let valid_step = session.sample()?.as_secs_f64();

        let summary = session.summary();
        let (outline, step) = (&summary.outline, summary.time.seconds_per_step());
        let validation = valid_step * outline.valid_steps_per_epoch as f64;
        let estimate = Estimate {
            seconds_per_epoch: step * outline.train_steps_per_epoch as f64 + validation,
            total_seconds: step * outline.total_steps as f64 + validation * outline.epochs() as f64,
            memory_bytes: peak_memory(),
            gpu_memory_bytes: gpu_memory()
                .zip(gpu_memory_before)
                .map(|(now, before)| now.saturating_sub(before)),
        };
        Ok((summary, estimate))
    }

    /// Opens the feeds and builds the network. What this job leaves open is taken from `resumed`.
    fn open(&self, resumed: Option<&Setup>, tell: &mut dyn FnMut(Event)) -> Result<Session> {
        let plan = Plan::of(&self.recipe)?;
        let at = self.at.clone().or(resumed.map(|setup| setup.dataset_version.to_string()));
        let dataset = Dataset::open(&self.dataset, at.as_deref())?;
        let batch_size =
            self.batch_size.map(NonZeroUsize::get).or(resumed.and_then(|setup| setup.batch_size));
        let data = Data::open(&dataset, &self.recipe, &plan, batch_size, tell)?;

        let length = match (self.epochs, self.steps) {
            (None, None) => resumed.map_or(plan.training.length(), |setup| setup.length),
            (epochs, steps) => Length { epochs, steps },
        };
        let total_steps =
            length.in_steps(data.train.len() as u64).ok_or_else(|| Error::Recipe {
                recipe: self.recipe.name().into(),
                problem: "[training] has neither `epochs` nor `steps`; give --epochs or --steps"
                    .into(),
            })?;

        let (layout, optimizer) = (&data.encoder.layout, plan.training.optimizer);
        let mut learner =
            plan.model.build(layout, &optimizer, &self.device.burn, plan.training.seed)?;
        if let (Some(weights), None) = (&self.weights, resumed) {
            learner.import(weights)?;
        }

        let outline = Outline {
            device: self.device.name(),
            backend: self.device.backend,
            dataset_version: dataset.version(),
            parameters: learner.parameters(),
            train_rows: data.train.rows(),
            valid_rows: data.valid.as_ref().map_or(0, |valid| valid.rows()),
            train_steps_per_epoch: data.train.len() as u64,
            valid_steps_per_epoch: data.valid.as_ref().map_or(0, |valid| valid.len() as u64),
            total_steps,
        };
        let setup = Setup {
            dataset: wavefeed_files::absolute(&self.dataset).display().to_string(),
            dataset_version: dataset.version(),
            model: plan.model,
            optimizer,
            length,
            batch_size,
            signals: layout.signals.iter().map(|signal| signal.name.clone()).collect(),
            classes: data.classes.clone(),
        };
        let progress = Progress {
            step: 0,
            feed: data.train.state(),
            epoch_loss: Default::default(),
            metrics: Default::default(),
        };
        let stepper = Stepper::new(learner, plan.training, outline, setup, progress);
        Ok(Session { data, device: self.device.clone(), stepper })
    }
}

/// The most memory that this process has held.
fn peak_memory() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}
