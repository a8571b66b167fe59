//! What to train, and the ways to run it.

use std::fs;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};

use wavefeed_sql::{Dataset, Recipe};
use wavefeed_store::{Store, StoreError};

use crate::config::{Config, Length};
use crate::data::Data;
use crate::device::nvidia;
use crate::function::{Traced, has_record};
use crate::run::{Checkpoint, Pretrained, Progress, Run, Setup};
use crate::stepper::Stepper;
use crate::trainer::Trainer;
use crate::{Device, Error, Estimate, Event, Outline, Result, RunOptions, Summary};

/// A recipe's network, to be trained on a dataset.
#[derive(Debug)]
pub struct TrainRequest {
    /// The dataset's folder.
    pub dataset: PathBuf,
    /// The dataset's version or tag; the newest version if `None`.
    pub at: Option<String>,
    /// The feeds, the network and its training.
    pub recipe: Recipe,
    /// Where the network computes.
    pub device: Device,
    /// The limit on epochs. Giving this or `steps` overrides both of the recipe's limits.
    pub epochs: Option<NonZeroU64>,
    /// The limit on training steps.
    pub steps: Option<NonZeroU64>,
    /// Overrides the recipe's batch size.
    pub batch_size: Option<NonZeroUsize>,
    /// A safetensors file of an earlier run to start from, in place of random weights.
    pub weights: Option<PathBuf>,
    /// The folder of the pretrained wav2vec 2.0 that NANSY needs; a resumed run's own if `None`.
    pub encoder: Option<PathBuf>,
}

impl TrainRequest {
    /// Trains the network.
    pub fn train(&self, options: &RunOptions, mut emit: impl FnMut(Event)) -> Result<Summary> {
        let checkpoint = Run::inspect(&options.folder, options.resume)?;
        let mut trainer = self.open(checkpoint.as_ref().map(|saved| &saved.setup), &mut emit)?;
        if let Some(problem) =
            checkpoint.as_ref().and_then(|saved| saved.setup.conflict(&trainer.stepper.setup))
        {
            return Err(Error::Run { folder: options.folder.clone(), problem });
        }
        if let Some(saved) = &checkpoint {
            trainer.data.train.load_state(&saved.progress.feed)?;
        }
        let run = Run::open(&options.folder, checkpoint.as_ref())?;
        let version = trainer.stepper.setup.dataset_version;
        if let Err(cause) = keep_from_gc(&self.dataset, version) {
            emit(Event::Warning(format!(
                "version {version} could not be tagged, so `wavefeed gc` may drop it before this run resumes: {cause}"
            )));
        }
        if let Some(Checkpoint { progress, .. }) = checkpoint {
            run.restore(progress.step, &mut *trainer.stepper.learner)?;
            // A run that has ended saves nothing more, and may have ended without the record.
            if !has_record(&options.folder) {
                run.export(&trainer.stepper.setup, progress.step, &*trainer.stepper.learner)?;
            }
            trainer.stepper.progress = progress;
        }
        trainer.stepper.run = Some(run);
        emit(Event::Started {
            outline: &trainer.stepper.outline,
            step: trainer.stepper.progress.step,
        });
        trainer.train(options, &mut emit)?;
        Ok(trainer.summary())
    }

    /// Takes every step on one batch that stays on the device, and writes nothing. This measures
    /// the network's speed with no data loading.
    pub fn train_resident(&self, mut emit: impl FnMut(Event)) -> Result<Summary> {
        let mut trainer = self.open(None, &mut emit)?;
        emit(Event::Started { outline: &trainer.stepper.outline, step: 0 });
        trainer.train_resident(&mut emit)?;
        Ok(trainer.summary())
    }

    /// Takes a few steps to estimate the time and memory of the whole run, and writes nothing.
    pub fn dry_run(&self, mut emit: impl FnMut(Event)) -> Result<(Summary, Estimate)> {
        let gpu_memory = || self.device.gpu.and_then(|_| nvidia::memory_in_use());
        let gpu_memory_before = gpu_memory();
        let mut trainer = self.open(None, &mut emit)?;
        emit(Event::Started { outline: &trainer.stepper.outline, step: 0 });
        let valid_step = trainer.time_steps()?.as_secs_f64();

        let summary = trainer.summary();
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

    /// Opens the feeds and builds the network. Options that the request omits come from `resumed`.
    fn open(&self, resumed: Option<&Setup>, emit: &mut dyn FnMut(Event)) -> Result<Trainer> {
        let config = Config::of(&self.recipe)?;
        let at = self.at.clone().or(resumed.map(|setup| setup.dataset_version.to_string()));
        let dataset = Dataset::open(&self.dataset, at.as_deref())?;
        let batch_size =
            self.batch_size.map(NonZeroUsize::get).or(resumed.and_then(|setup| setup.batch_size));
        let data = Data::open(&dataset, &self.recipe, &config, batch_size, emit)?;

        let length = match (self.epochs, self.steps) {
            (None, None) => resumed.map_or(config.training.length(), |setup| setup.length),
            (epochs, steps) => Length { epochs, steps },
        };
        let total_steps =
            length.in_steps(data.train.len() as u64).ok_or_else(|| Error::Recipe {
                recipe: self.recipe.name().into(),
                problem: "[training] has neither `epochs` nor `steps`; give --epochs or --steps"
                    .into(),
            })?;

        let (layout, optimizer) = (&data.encoder.layout, config.training.optimizer);
        let (device, seed) = (&self.device.burn, config.training.seed);
        let folder = (self.encoder.as_deref())
            .or_else(|| Some(Path::new(&resumed?.encoder.as_ref()?.folder)));
        let encoder = folder.map(|folder| config.model.encoder(folder, device)).transpose()?;
        let pretrained = folder.zip(encoder.as_ref()).map(|(folder, encoder)| Pretrained {
            folder: wavefeed_files::absolute(folder).display().to_string(),
            fingerprint: encoder.fingerprint().into(),
        });
        let mut learner = config.model.build(layout, &optimizer, device, seed, encoder)?;
        if let (Some(weights), None) = (&self.weights, resumed) {
            learner.import(weights)?;
        }

        let query = self.recipe.feed(if config.validates() { "valid" } else { "train" })?.sql;
        let function = Traced::new(&dataset, &query, &config.model, layout, &data.classes);
        if let Some(warning) = config.model.task().and(function.warning()) {
            emit(Event::Warning(warning));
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
            model: config.model,
            encoder: pretrained,
            optimizer,
            length,
            batch_size,
            signals: layout.signals.iter().map(|signal| signal.name.clone()).collect(),
            classes: data.classes.clone(),
            function: Some(function),
        };
        let progress = Progress {
            step: 0,
            feed: data.train.state(),
            epoch_loss: Default::default(),
            metrics: Default::default(),
        };
        let stepper = Stepper::new(learner, config.training, outline, setup, progress);
        Ok(Trainer { data, device: self.device.clone(), stepper })
    }
}

/// Tags the version that a run trains on. The tag outlives the run, which may be extended later.
fn keep_from_gc(dataset: &Path, version: u64) -> std::result::Result<(), StoreError> {
    Store::open(dataset)?.at(Some(&version.to_string()))?.tag(&format!("trained-{version}"))
}

/// This process's peak resident memory, in bytes.
fn peak_memory() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.trim().strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}
