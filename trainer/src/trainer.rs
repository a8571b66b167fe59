//! The training loop: epochs of steps, each followed by validation.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use wavefeed_models::Scores;

use crate::data::Data;
use crate::stepper::Stepper;
use crate::{
    Bottleneck, Device, EpochReport, Event, Result, RunOptions, Summary, TimeSplit, loader,
};

pub(crate) struct Trainer {
    pub(crate) data: Data,
    pub(crate) device: Device,
    pub(crate) stepper: Stepper,
}

fn stop_if(done: bool) -> Result<ControlFlow<()>> {
    Ok(if done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
}

impl Trainer {
    /// Trains to the end of the run, or until `options.stop` is set.
    pub(crate) fn train(
        &mut self,
        options: &RunOptions,
        emit: &mut dyn FnMut(Event),
    ) -> Result<()> {
        let mut stopped = false;
        while !(self.stepper.is_done() || stopped) {
            let Self { data, device, stepper } = self;
            loader::for_each(&mut data.train, &data.encoder, device, |loaded, waited| {
                stepper.step(loaded, waited, emit)?;
                stopped = options.stop.load(Relaxed);
                // An epoch's end is saved below, so that a resume cannot skip its validation.
                if !stepper.is_at_epoch_end()
                    && (stopped || stepper.since_checkpoint() >= options.checkpoint_every)
                {
                    stepper.checkpoint()?;
                }
                stop_if(stepper.is_done() || stopped)
            })?;
            // After a resume at the end of an epoch, the first pass over the feed has no steps.
            if self.stepper.epoch_time.steps > 0 && self.stepper.is_at_epoch_end() {
                emit(Event::Epoch(&self.close_epoch()?));
                stopped |= options.stop.load(Relaxed);
                let stepper = &mut self.stepper;
                if stepper.is_done()
                    || stopped
                    || stepper.since_checkpoint() >= options.checkpoint_every
                {
                    stepper.checkpoint()?;
                }
            }
        }
        Ok(())
    }

    /// Takes every step of the run on its first batch, which stays on the device.
    pub(crate) fn train_resident(&mut self, emit: &mut dyn FnMut(Event)) -> Result<()> {
        let Self { data, device, stepper } = self;
        loader::for_each(&mut data.train, &data.encoder, device, |loaded, _| {
            while !stepper.is_done() {
                stepper.step(loaded.clone(), TimeSplit::default(), emit)?;
            }
            stop_if(true)
        })
    }

    /// Takes enough steps to time them, and returns the time of a validation step.
    pub(crate) fn time_steps(&mut self) -> Result<Duration> {
        let Self { data, device, stepper } = self;
        let enough = |stepper: &Stepper| {
            stepper.progress.step >= 4 && stepper.time().total() >= Duration::from_secs(2)
        };
        let mut done = false;
        while !done {
            loader::for_each(&mut data.train, &data.encoder, device, |loaded, waited| {
                // Timing is exact only at a step that reads its loss, and so waits for the device.
                let mut synced = false;
                stepper.step(loaded, waited, &mut |_| synced = true)?;
                done = synced && (enough(stepper) || stepper.is_done());
                stop_if(done)
            })?;
        }
        let mut times = Vec::new();
        if let Some(valid) = &mut data.valid {
            loader::for_each(valid, &data.encoder, device, |loaded, _| {
                let started = Instant::now();
                stepper.learner.evaluate(&loaded.batch, &mut Scores::default());
                times.push(started.elapsed());
                stop_if(times.len() == 2)
            })?;
        }
        Ok(times.into_iter().min().unwrap_or_default())
    }

    pub(crate) fn summary(&self) -> Summary {
        let Stepper { outline, progress, .. } = &self.stepper;
        let time = self.stepper.time();
        Summary {
            outline: outline.clone(),
            steps: progress.step,
            time,
            bottleneck: Bottleneck::find(&time, &self.data.train.stats()),
            metrics: progress.metrics.clone(),
        }
    }

    /// Validates, logs the epoch's metrics, and resets the epoch's loss and time.
    fn close_epoch(&mut self) -> Result<EpochReport> {
        let metrics = self.validate()?;
        let stepper = &mut self.stepper;
        let (step, loss, time) = (stepper.progress.step, stepper.epoch_loss(), stepper.epoch_time);
        let [data_wait, upload, compute] = time.fractions();
        let train = [
            ("train/loss", loss),
            ("time/clips_per_second", time.clips_per_second()),
            ("time/data_wait_fraction", data_wait),
            ("time/upload_fraction", upload),
            ("time/compute_fraction", compute),
        ];
        let valid = metrics.iter().map(|(name, value)| (format!("valid/{name}"), *value));
        stepper.log(
            step,
            &train
                .into_iter()
                .map(|(name, value)| (name.into(), value))
                .chain(valid)
                .collect::<Vec<_>>(),
        )?;

        (stepper.progress.epoch_loss, stepper.epoch_time) = Default::default();
        stepper.progress.metrics = metrics.clone();
        // A checkpoint's JSON cannot hold NaN or infinity.
        stepper.progress.metrics.retain(|_, value| value.is_finite());
        let bottleneck = Bottleneck::find(&time, &self.data.train.stats());
        Ok(EpochReport { epoch: stepper.epoch_of(step), loss, metrics, time, bottleneck })
    }

    fn validate(&mut self) -> Result<BTreeMap<String, f64>> {
        let mut scores = Scores::default();
        if let Some(valid) = &mut self.data.valid {
            // Every validation uses the same random crops, so that epochs can be compared.
            valid.set_epoch(0);
            loader::for_each(valid, &self.data.encoder, &self.device, |loaded, _| {
                self.stepper.learner.evaluate(&loaded.batch, &mut scores);
                stop_if(false)
            })?;
        }
        Ok(scores.finish())
    }
}
