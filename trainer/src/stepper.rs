//! Takes training steps: their rate, their losses, their time and their checkpoints.

use std::time::{Duration, Instant};

use arrow::array::ArrayRef;
use arrow::util::display::array_value_to_string;
use burn::tensor::Tensor;
use wavefeed_models::Learner;

use crate::config::Training;
use crate::loader::Loaded;
use crate::run::{Progress, Run, Setup};
use crate::{Error, Event, Outline, Result, TimeSplit};

/// The first steps load kernels and grow memory pools, so they are left out of a run's rate.
const WARM_UP: u64 = 2;
/// Reading a loss waits for the device, so losses are read together, this often.
const READ_EVERY: Duration = Duration::from_secs(1);
/// A longer run logs the loss of only every so many steps.
const LOGGED_STEPS: u64 = 10_000;

/// A step whose loss is still on the device.
struct Unread {
    loss: Tensor<1>,
    ids: Option<ArrayRef>,
    learning_rate: f64,
}

pub(crate) struct Stepper {
    pub(crate) learner: Box<dyn Learner>,
    pub(crate) outline: Outline,
    pub(crate) setup: Setup,
    pub(crate) progress: Progress,
    /// Where checkpoints and metrics go; a measurement has no such place.
    pub(crate) run: Option<Run>,
    /// The time of the epoch in hand.
    pub(crate) epoch_time: TimeSplit,
    training: Training,
    warm_up_time: TimeSplit,
    steady_time: TimeSplit,
    unread: Vec<Unread>,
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
            unread: Vec::new(),
            read_at: Instant::now(),
            saved_at: Instant::now(),
        }
    }

    /// Trains on one batch. `time` holds the wait for it.
    pub(crate) fn step(
        &mut self,
        loaded: Loaded,
        mut time: TimeSplit,
        tell: &mut dyn FnMut(Event),
    ) -> Result<()> {
        let started = Instant::now();
        let learning_rate =
            self.training.learning_rate(self.progress.step, self.outline.total_steps);
        let loss = self.learner.learn(&loaded.batch, self.progress.step, learning_rate);
        self.unread.push(Unread { loss, ids: loaded.ids, learning_rate });
        self.progress.step += 1;
        self.progress.feed = loaded.position;

        let warming_up = self.warm_up_time.steps < WARM_UP;
        if warming_up || self.is_at_epoch_end() || self.read_at.elapsed() >= READ_EVERY {
            self.read_losses()?;
            tell(Event::Progress { step: self.progress.step, loss: self.epoch_loss() });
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

    /// The time of this process's steps after the warm-up, or of the warm-up when that was all.
    pub(crate) fn time(&self) -> TimeSplit {
        if self.steady_time.steps > 0 { self.steady_time } else { self.warm_up_time }
    }

    pub(crate) fn since_checkpoint(&self) -> Duration {
        self.saved_at.elapsed()
    }

    /// Saves the run as it stands, unless a loss since the last reading was not finite.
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
        let unread = std::mem::take(&mut self.unread);
        if unread.is_empty() {
            return Ok(());
        }
        let losses =
            Tensor::cat(unread.iter().map(|step| step.loss.clone()).collect(), 0).into_data();
        let steps = self.progress.step + 1 - unread.len() as u64..;
        for ((step, loss), Unread { ids, learning_rate, .. }) in
            steps.zip(losses.iter::<f32>()).zip(unread)
        {
            if !loss.is_finite() {
                return Err(Error::Diverged { loss, step, ids: listed(ids) });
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

fn listed(ids: Option<ArrayRef>) -> String {
    let Some(ids) = ids else { return "select `id` in the feed to see them".into() };
    (0..ids.len()).flat_map(|row| array_value_to_string(&ids, row)).collect::<Vec<_>>().join(", ")
}
