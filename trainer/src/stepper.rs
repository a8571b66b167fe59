//! Takes training steps, and tracks their learning rate, losses, timing and checkpoints.

use std::time::{Duration, Instant};

use arrow::array::ArrayRef;
use arrow::util::display::array_value_to_string;
use burn::tensor::Tensor;
use wavefeed_models::Learner;

use crate::config::Training;
use crate::loader::Loaded;
use crate::run::{Progress, Run, Setup};
use crate::{Error, Event, Outline, Result, TimeSplit};

/// The first steps load kernels and grow memory pools, so they are left out of a run's speed.
const WARM_UP: u64 = 2;
/// Reading a loss synchronises with the device, so losses are read in bulk at this interval.
const READ_EVERY: Duration = Duration::from_secs(1);
/// The most steps whose loss is logged. A longer run logs every nth step.
const LOGGED_STEPS: u64 = 10_000;

/// A step whose loss is still on the device.
struct Pending {
    loss: Tensor<1>,
    ids: Option<ArrayRef>,
    learning_rate: f64,
}

pub(crate) struct Stepper {
    pub(crate) learner: Box<dyn Learner>,
    pub(crate) outline: Outline,
    pub(crate) setup: Setup,
    pub(crate) progress: Progress,
    /// Where checkpoints and metrics go; `None` for a dry run or a resident run.
    pub(crate) run: Option<Run>,
    /// The time of the current epoch.
    pub(crate) epoch_time: TimeSplit,
    training: Training,
    warm_up_time: TimeSplit,
    steady_time: TimeSplit,
    pending: Vec<Pending>,
    read_at: Instant,
    saved_at: Instant,
}

impl Stepper {
    pub(crate) fn new(
        learner: Box<dyn Learner>,
        training: Training,
        outline: Outline,
        setup: Setup,
        progress: Progress,
    ) -> Self {
        Self {
            learner,
            outline,
            setup,
            progress,
            run: None,
            epoch_time: TimeSplit::default(),
            training,
            warm_up_time: TimeSplit::default(),
            steady_time: TimeSplit::default(),
            pending: Vec::new(),
            read_at: Instant::now(),
            saved_at: Instant::now(),
        }
    }

    /// Trains on one batch. `time` is the time that was spent waiting for the batch.
    pub(crate) fn step(
        &mut self,
        loaded: Loaded,
        mut time: TimeSplit,
        emit: &mut dyn FnMut(Event),
    ) -> Result<()> {
        let started = Instant::now();
        let learning_rate =
            self.training.learning_rate(self.progress.step, self.outline.total_steps);
        let loss = self.learner.learn(&loaded.batch, self.progress.step, learning_rate);
        self.pending.push(Pending { loss, ids: loaded.ids, learning_rate });
        self.progress.step += 1;
        self.progress.feed = loaded.position;

        let warming_up = self.warm_up_time.steps < WARM_UP;
        if warming_up || self.is_at_epoch_end() || self.read_at.elapsed() >= READ_EVERY {
            self.read_losses()?;
            emit(Event::Progress { step: self.progress.step, loss: self.epoch_loss() });
        }
        (time.steps, time.rows, time.compute) = (1, loaded.batch.rows() as u64, started.elapsed());
        self.epoch_time += time;
        *(if warming_up { &mut self.warm_up_time } else { &mut self.steady_time }) += time;
        Ok(())
    }

    /// Whether the last step closed an epoch, or the run.
    pub(crate) fn is_at_epoch_end(&self) -> bool {
        self.is_done() || self.progress.step.is_multiple_of(self.outline.train_steps_per_epoch)
    }

    pub(crate) fn is_done(&self) -> bool {
        self.progress.step >= self.outline.total_steps
    }

    /// The epoch, counted from 1, that `step` is in.
    pub(crate) fn epoch_of(&self, step: u64) -> u64 {
        step.div_ceil(self.outline.train_steps_per_epoch)
    }

    pub(crate) fn epoch_loss(&self) -> f64 {
        let (sum, steps) = self.progress.epoch_loss;
        sum / steps as f64
    }

    /// The time of this process's steps after the warm-up, or of the warm-up if no step followed.
    pub(crate) fn time(&self) -> TimeSplit {
        if self.steady_time.steps > 0 { self.steady_time } else { self.warm_up_time }
    }

    pub(crate) fn since_checkpoint(&self) -> Duration {
        self.saved_at.elapsed()
    }

    /// Saves a checkpoint. Fails without saving if a pending loss is not finite.
    pub(crate) fn checkpoint(&mut self) -> Result<()> {
        self.read_losses()?;
        if let Some(run) = &self.run {
            run.save(&self.setup, &self.progress, &*self.learner)?;
        }
        self.saved_at = Instant::now();
        Ok(())
    }

    pub(crate) fn log(&mut self, step: u64, values: &[(String, f64)]) -> Result<()> {
        let epoch = self.epoch_of(step);
        self.run.as_mut().map_or(Ok(()), |run| run.log(step, epoch, values))
    }

    fn read_losses(&mut self) -> Result<()> {
        let pending = std::mem::take(&mut self.pending);
        if pending.is_empty() {
            return Ok(());
        }
        let losses =
            Tensor::cat(pending.iter().map(|step| step.loss.clone()).collect(), 0).into_data();
        let steps = self.progress.step + 1 - pending.len() as u64..;
        for ((step, loss), Pending { ids, learning_rate, .. }) in
            steps.zip(losses.iter::<f32>()).zip(pending)
        {
            if !loss.is_finite() {
                return Err(Error::Diverged { loss, step, ids: join_ids(ids) });
            }
            self.progress.epoch_loss.0 += f64::from(loss);
            self.progress.epoch_loss.1 += 1;
            if step.is_multiple_of(self.outline.total_steps.div_ceil(LOGGED_STEPS)) {
                self.log(
                    step,
                    &[("loss".into(), loss.into()), ("learning_rate".into(), learning_rate)],
                )?;
            }
        }
        self.read_at = Instant::now();
        Ok(())
    }
}

fn join_ids(ids: Option<ArrayRef>) -> String {
    let Some(ids) = ids else { return "select `id` in the feed to see them".into() };
    (0..ids.len()).flat_map(|row| array_value_to_string(&ids, row)).collect::<Vec<_>>().join(", ")
}
