//! The folder of a run: its checkpoint, its exported weights and its metrics.

mod metrics;
mod tensorboard;

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wavefeed_feed::State;
use wavefeed_models::{Architecture, Learner, Optimizer};

use self::metrics::Metrics;
use crate::config::Length;
use crate::error::at;
use crate::function::{Traced, WEIGHTS};
use crate::{Error, Result};

/// This file marks a run's folder, and is locked while a process trains there.
const LOCK: &str = ".wavefeed-run";
const CHECKPOINTS: &str = "checkpoints";
const STATE: &str = "state.json";

/// Where a run is kept, and when it is saved.
#[derive(Debug)]
pub struct RunOptions {
    /// The folder of checkpoints, weights and metrics.
    pub folder: PathBuf,
    /// Resume from the folder's checkpoint, if there is one.
    pub resume: bool,
    /// The time from one checkpoint to the next. The end of the run is always saved.
    pub checkpoint_every: Duration,
    /// Once this is set, the run saves a checkpoint and returns.
    pub stop: Arc<AtomicBool>,
}

/// The settings that a run was started with, and is resumed with.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Setup {
    pub(crate) dataset: String,
    pub(crate) dataset_version: u64,
    pub(crate) model: Architecture,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) encoder: Option<Pretrained>,
    pub(crate) optimizer: Optimizer,
    pub(crate) length: Length,
    /// The batch size, when it is not the recipe's.
    pub(crate) batch_size: Option<usize>,
    /// The feed's waveform and feature columns.
    pub(crate) signals: Vec<String>,
    /// The values of `label`, in the order of the network's outputs.
    pub(crate) classes: Vec<String>,
    /// What makes the run a function. It is exported with the weights, and traced at each start.
    #[serde(skip)]
    pub(crate) function: Option<Traced>,
}

/// A frozen encoder, whose weights no checkpoint holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Pretrained {
    pub(crate) folder: String,
    pub(crate) fingerprint: String,
}

impl Setup {
    /// Why a run that began with this setup cannot resume with `other`.
    pub(crate) fn conflict(&self, other: &Self) -> Option<String> {
        let encoder = |setup: &Self| Some(setup.encoder.as_ref()?.fingerprint.clone());
        let changes = [
            ("[model]", self.model != other.model),
            ("encoder", encoder(self) != encoder(other)),
            ("optimizer", self.optimizer != other.optimizer),
            ("set of columns", self.signals != other.signals),
            ("set of labels", self.classes != other.classes),
        ];
        let (what, _) = changes.into_iter().find(|(_, changed)| *changed)?;
        Some(format!(
            "its run began with another {what}; resume it as it began, or start a new run from its \
             model.safetensors with --weights"
        ))
    }
}

/// How far a run has come.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub(crate) step: u64,
    /// The position after the last batch that was trained on.
    pub(crate) feed: State,
    /// The sum and the count of the current epoch's losses.
    pub(crate) epoch_loss: (f64, u64),
    /// The last validation metrics.
    pub(crate) metrics: BTreeMap<String, f64>,
}

/// A checkpoint's `state.json`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    #[serde(flatten)]
    pub(crate) setup: Setup,
    #[serde(flatten)]
    pub(crate) progress: Progress,
    metrics_bytes: [u64; 2],
}

pub(crate) struct Run {
    folder: PathBuf,
    metrics: Metrics,
    _lock: File,
}

impl Run {
    /// The checkpoint to resume from, if there is one. Refuses a folder that holds other files, or
    /// that holds a checkpoint when `resume` is false.
    pub(crate) fn inspect(folder: &Path, resume: bool) -> Result<Option<Checkpoint>> {
        let refuse = |problem: &str| Error::Run { folder: folder.into(), problem: problem.into() };
        if !folder.join(LOCK).exists() && !entries(folder)?.is_empty() {
            return Err(refuse(
                "it holds files that are not a run's; choose a new or empty folder",
            ));
        }
        let Some(step) = checkpoint_steps(folder)?.into_iter().max() else { return Ok(None) };
        if !resume {
            return Err(refuse(
                "it holds a run already; add --resume to continue, or choose a new folder",
            ));
        }
        let path = checkpoint_folder(folder, step).join(STATE);
        let text = fs::read(&path).map_err(at(&path))?;
        serde_json::from_slice(&text).map(Some).map_err(at(&path))
    }

    /// Locks the folder, and drops the metrics that were logged after `checkpoint`.
    pub(crate) fn open(folder: &Path, checkpoint: Option<&Checkpoint>) -> Result<Self> {
        fs::create_dir_all(folder).map_err(at(folder))?;
        let lock = File::create(folder.join(LOCK)).map_err(at(folder))?;
        // On a file system that does not support locks, training continues without one.
        let is_taken = matches!(lock.try_lock(), Err(TryLockError::WouldBlock));
        // Another process may have saved, and ended, since the folder was inspected.
        let newest = checkpoint_steps(folder)?.into_iter().max();
        if is_taken || newest != checkpoint.map(|saved| saved.progress.step) {
            let problem = "another process is training into it".into();
            return Err(Error::Run { folder: folder.into(), problem });
        }
        let metrics =
            Metrics::open(folder, checkpoint.map_or([0; 2], |saved| saved.metrics_bytes))?;
        Ok(Self { folder: folder.into(), metrics, _lock: lock })
    }

    pub(crate) fn log(&mut self, step: u64, epoch: u64, values: &[(String, f64)]) -> Result<()> {
        self.metrics.write(step, epoch, values)
    }

    pub(crate) fn restore(&self, step: u64, learner: &mut dyn Learner) -> Result<()> {
        Ok(learner.load(&checkpoint_folder(&self.folder, step))?)
    }

    /// Writes the weights, with what is needed to use them.
    pub(crate) fn export(&self, setup: &Setup, step: u64, learner: &dyn Learner) -> Result<()> {
        let json = |names: &[String]| serde_json::Value::from(names).to_string();
        let mut metadata = vec![
            ("dataset_version", setup.dataset_version.to_string()),
            ("step", step.to_string()),
            ("signals", json(&setup.signals)),
            ("classes", json(&setup.classes)),
        ];
        metadata.extend(setup.function.as_ref().map(Traced::entry));
        Ok(learner.export(&self.folder.join(WEIGHTS), &metadata)?)
    }

    /// Exports the weights, writes a checkpoint atomically, and then removes older checkpoints.
    pub(crate) fn save(
        &self,
        setup: &Setup,
        progress: &Progress,
        learner: &dyn Learner,
    ) -> Result<()> {
        self.export(setup, progress.step, learner)?;

        let parent = self.folder.join(CHECKPOINTS);
        let partial = parent.join("partial");
        if partial.exists() {
            fs::remove_dir_all(&partial).map_err(at(&partial))?;
        }
        fs::create_dir_all(&partial).map_err(at(&partial))?;
        learner.save(&partial)?;
        let metrics_bytes = self.metrics.lengths()?;
        let checkpoint =
            Checkpoint { setup: setup.clone(), progress: progress.clone(), metrics_bytes };
        let write_state = || {
            let mut file = File::create(partial.join(STATE))?;
            file.write_all(&serde_json::to_vec_pretty(&checkpoint)?)?;
            file.sync_all()?;
            File::open(&partial)?.sync_all()?;
            fs::rename(&partial, checkpoint_folder(&self.folder, progress.step))?;
            File::open(&parent)?.sync_all()
        };
        write_state().map_err(at(&partial))?;

        for step in checkpoint_steps(&self.folder)?.into_iter().filter(|&step| step < progress.step)
        {
            let older = checkpoint_folder(&self.folder, step);
            fs::remove_dir_all(&older).map_err(at(&older))?;
        }
        Ok(())
    }
}

fn checkpoint_folder(run: &Path, step: u64) -> PathBuf {
    run.join(CHECKPOINTS).join(format!("step-{step}"))
}

fn checkpoint_steps(run: &Path) -> Result<Vec<u64>> {
    let step =
        |entry: &fs::DirEntry| entry.file_name().to_str()?.strip_prefix("step-")?.parse().ok();
    Ok(entries(&run.join(CHECKPOINTS))?.iter().filter_map(step).collect())
}

/// The entries of `folder`; none if it does not exist.
fn entries(folder: &Path) -> Result<Vec<fs::DirEntry>> {
    if !folder.exists() {
        return Ok(Vec::new());
    }
    fs::read_dir(folder).and_then(Iterator::collect).map_err(at(folder))
}
