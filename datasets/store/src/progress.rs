//! A build's progress, for another thread to watch.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use wavefeed_files::locked;

use crate::error::Result;
use crate::{Store, StoreError, Writer};

/// What a build is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// Reading the sources and finding what is missing.
    #[default]
    Planning,
    /// Another process is changing the dataset.
    Waiting,
    /// Computing cells.
    Computing,
    /// Writing the new version.
    Committing,
}

/// A build's progress at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Status {
    /// The current phase.
    pub phase: Phase,
    /// If a stage of the recipe is being computed, its number from 1, and the number of stages.
    pub stage: Option<(usize, usize)>,
    /// If the rows come in several parts, the current one's number from 1, and the number of parts.
    pub part: Option<(usize, usize)>,
    /// Rows that need work, in the parts so far.
    pub rows: usize,
    /// How many of those rows are done.
    pub rows_done: usize,
    /// How many of those rows were rejected.
    pub rows_rejected: usize,
    /// The fraction of the work that is done, by estimated cost.
    pub fraction_done: f64,
    /// Seconds of audio decoded.
    pub audio_seconds: f64,
    /// Time spent computing.
    pub elapsed: Duration,
}

impl Status {
    /// The estimated computing time left; `None` until some work is done.
    pub fn time_left(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(
            self.elapsed.as_secs_f64() * (1.0 - self.fraction_done).max(0.0) / self.fraction_done,
        )
        .ok()
    }
}

/// Progress, warnings and the cancel flag, shared between a build and the thread that watches it.
#[derive(Debug, Default)]
pub struct Progress {
    state: Mutex<State>,
    cancelled: Arc<AtomicBool>,
}

#[derive(Debug, Default)]
struct State {
    status: Status,
    started: Option<Instant>,
    warnings: Vec<String>,
    notes: Vec<String>,
    function_times: Vec<(&'static str, Duration)>,
}

impl Progress {
    /// The current status.
    pub fn snapshot(&self) -> Status {
        let state = self.state();
        Status {
            elapsed: state.started.map_or(state.status.elapsed, |started| started.elapsed()),
            ..state.status
        }
    }

    /// Removes and returns the queued warnings.
    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.state().warnings)
    }

    /// Removes and returns the queued notes, which say how a first build read its sources.
    pub fn take_notes(&self) -> Vec<String> {
        std::mem::take(&mut self.state().notes)
    }

    /// Asks the build to stop after the rows in progress. Finished work is kept.
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    /// The flag that [`Self::cancel`] sets.
    pub fn cancel_flag(&self) -> Arc<AtomicBool> {
        Arc::clone(&self.cancelled)
    }

    /// The time so far in each function, summed over threads, longest first. It is empty unless
    /// the recipe calls a user's function on this machine.
    pub fn function_times(&self) -> Vec<(&'static str, Duration)> {
        self.state().function_times.clone()
    }

    /// Sets [`Self::function_times`].
    pub fn set_function_times(&self, times: Vec<(&'static str, Duration)>) {
        self.state().function_times = times;
    }

    /// Fails once [`Self::cancel`] has been called.
    pub fn check_cancelled(&self) -> Result<()> {
        if self.cancelled.load(Relaxed) { Err(StoreError::Cancelled) } else { Ok(()) }
    }

    /// Takes a dataset's write lock, reporting [`Phase::Waiting`] while it waits.
    pub fn lock(&self, store: &Store) -> Result<Writer> {
        self.wait_for(|keep_waiting| store.lock(keep_waiting))
    }

    /// Takes a lock with `take`, reporting [`Phase::Waiting`] while it waits.
    pub fn wait_for<Lock>(
        &self,
        take: impl FnOnce(&mut dyn FnMut() -> bool) -> Result<Lock>,
    ) -> Result<Lock> {
        let lock = take(&mut || {
            self.enter(Phase::Waiting);
            self.check_cancelled().is_ok()
        });
        self.enter(Phase::Planning);
        self.check_cancelled()?;
        lock
    }

    /// Queues a warning for [`Self::take_warnings`].
    pub fn warn(&self, warning: String) {
        self.state().warnings.push(warning);
    }

    /// Queues a note for [`Self::take_notes`].
    pub fn note(&self, note: String) {
        self.state().notes.push(note);
    }

    /// Moves to another phase.
    pub fn enter(&self, phase: Phase) {
        let mut state = self.state();
        state.status.phase = phase;
        state.status.elapsed =
            state.started.take().map_or(state.status.elapsed, |started| started.elapsed());
    }

    /// Sets [`Status::stage`], and enters [`Phase::Planning`] for it.
    pub fn set_stage(&self, stage: Option<(usize, usize)>) {
        self.enter(Phase::Planning);
        self.state().status.stage = stage;
    }

    /// Enters [`Phase::Computing`] with this many rows to do.
    pub fn begin_computing(&self, rows: usize) {
        let mut state = self.state();
        let stage = state.status.stage;
        state.status = Status { phase: Phase::Computing, stage, rows, ..Status::default() };
        state.started = Some(Instant::now());
    }

    /// Adds the rows to do in the part at `index` of `count`. The first call for a query begins the
    /// computing.
    pub fn begin_part(&self, (index, count): (usize, usize), rows: usize) {
        if count == 1 || self.snapshot().phase != Phase::Computing {
            self.begin_computing(0);
        }
        let status = &mut self.state().status;
        status.part = (count > 1).then_some((index + 1, count));
        status.rows += rows;
        status.fraction_done = index as f64 / count as f64;
    }

    /// Counts finished rows with their `fraction` of the part, and returns the totals so far.
    pub fn advance(
        &self,
        rows: usize,
        rejected: usize,
        fraction: f64,
        audio_seconds: f64,
    ) -> Status {
        let status = &mut self.state().status;
        status.rows_done += rows;
        status.rows_rejected += rejected;
        status.fraction_done += fraction / status.part.map_or(1, |(_, count)| count) as f64;
        status.audio_seconds += audio_seconds;
        *status
    }

    fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }
}
