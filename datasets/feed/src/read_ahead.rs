//! Fetches the payloads of a rank's coming batches in large reads, within a limit on memory.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;

use itertools::Itertools;
use wavefeed_files::{locked, spawn_request};
use wavefeed_tensor::{Fetched, LargeRead};

use crate::batch_builder::BatchBuilder;
use crate::error::{FeedError, Result};
use crate::placement::StoredInputs;
use crate::sampler::Placement;
use crate::steps::Cursor;

/// This leaves some of the process's requests for the crops that batches fetch themselves.
const IN_FLIGHT: usize = 48;

/// What a feed needs to read ahead.
#[derive(Clone, Debug)]
pub(crate) struct LargeReads {
    pub(crate) placement: Arc<Placement>,
    pub(crate) window_bytes: u64,
    /// The windows that one rank draws from at a time.
    pub(crate) windows: usize,
}

/// The reads for the rest of one rank's epoch. A thread plans and starts them.
#[derive(Debug, Default)]
pub(crate) struct ReadAhead {
    state: Mutex<Progress>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct Progress {
    /// The steps that have been planned and not yet taken.
    steps: HashMap<usize, Step>,
    /// The bytes of those steps' payloads, and of the reads in flight.
    held: u64,
    in_flight: usize,
    /// A thread waits for some step below this one.
    wanted: usize,
    /// Set when no more reads will start.
    is_over: bool,
}

#[derive(Debug, Default)]
struct Step {
    fetched: Vec<Fetched>,
    missing: usize,
}

impl ReadAhead {
    pub(crate) fn start(
        builder: Arc<BatchBuilder>,
        reads: LargeReads,
        from: Cursor,
    ) -> Result<Arc<Self>> {
        let ahead = Arc::new(Self::default());
        let own = Arc::clone(&ahead);
        let plan = move || {
            // Batches read for themselves whatever has not been fetched, and report any error.
            let stop = StopOnDrop(own);
            let _ = stop.0.run(&builder, &reads, &from);
        };
        let thread = thread::Builder::new().name("wavefeed-ahead".into()).spawn(plan);
        thread.map(|_| ahead).map_err(|error| FeedError::Threads(error.to_string()))
    }

    /// Waits for a step's payloads.
    pub(crate) fn take(&self, step: usize) -> Vec<Fetched> {
        let mut state = locked(&self.state);
        state.wanted = state.wanted.max(step + 1);
        self.changed.notify_all();
        let is_ready = |state: &Progress| state.steps.get(&step).is_some_and(|it| it.missing == 0);
        let mut state = self.wait_until(state, is_ready);
        let fetched = state.steps.remove(&step).unwrap_or_default().fetched;
        state.held -= fetched.iter().map(Fetched::bytes).sum::<u64>();
        self.changed.notify_all();
        fetched
    }

    pub(crate) fn stop(&self) {
        locked(&self.state).is_over = true;
        self.changed.notify_all();
    }

    fn run(
        self: &Arc<Self>,
        builder: &Arc<BatchBuilder>,
        reads: &LargeReads,
        from: &Cursor,
    ) -> Result<()> {
        let mut rounds = rounds(reads, from).into_iter().peekable();
        while let Some(steps) = rounds.next() {
            let next_round = rounds.peek().map(|steps| steps[0]);
            let planned = plan(builder, &reads.placement, from, &steps)?;
            // A window may have grown to hold enough batches. The extra quarter lets the next
            // windows arrive while the current ones are used up.
            let own = planned.iter().map(LargeRead::payload_bytes).sum();
            let windows = reads.window_bytes.saturating_mul(reads.windows as u64).max(own);
            let limit = windows.saturating_add(windows / 4);
            let mut missing = planned.iter().flat_map(LargeRead::batches).counts();
            let waiting = |&step: &usize| {
                (step, Step { fetched: Vec::new(), missing: missing.remove(&step).unwrap_or(0) })
            };
            locked(&self.state).steps.extend(steps.iter().map(waiting));
            self.changed.notify_all();

            for read in planned {
                // Reads start in order, so this one may hold up a step of the next round too.
                let first = read.batches().chain(next_round).min().unwrap_or(0);
                let bytes = read.bytes();
                let may_start = |state: &Progress| {
                    let is_awaited = first < state.wanted;
                    state.in_flight < IN_FLIGHT && (is_awaited || state.held + bytes <= limit)
                };
                let mut state = self.wait_until(locked(&self.state), may_start);
                if state.is_over {
                    return Ok(());
                }
                (state.in_flight, state.held) = (state.in_flight + 1, state.held + bytes);
                let (ahead, builder) = (Arc::clone(self), Arc::clone(builder));
                drop(state);
                spawn_request(move || {
                    let fetched = builder.packs().fetch(&read, next_round.is_none());
                    ahead.deliver(&read, fetched);
                });
            }
        }
        drop(self.wait_until(locked(&self.state), |state| state.in_flight == 0));
        Ok(())
    }

    fn deliver(&self, read: &LargeRead, fetched: Option<Vec<Fetched>>) {
        let mut state = locked(&self.state);
        (state.in_flight, state.held) = (state.in_flight - 1, state.held - read.bytes());
        let Progress { steps, held, .. } = &mut *state;
        let mut fetched = fetched.into_iter().flatten();
        for step in read.batches() {
            let payload = fetched.next();
            if let Some(step) = steps.get_mut(&step) {
                *held += payload.as_ref().map_or(0, Fetched::bytes);
                step.fetched.extend(payload);
                step.missing -= 1;
            }
        }
        self.changed.notify_all();
    }

    /// Returns early if the reads are over.
    fn wait_until<'a>(
        &self,
        state: MutexGuard<'a, Progress>,
        is_ready: impl Fn(&Progress) -> bool,
    ) -> MutexGuard<'a, Progress> {
        let waited = self.changed.wait_while(state, |state| !state.is_over && !is_ready(state));
        waited.unwrap_or_else(PoisonError::into_inner)
    }
}

/// Frees the threads that wait for a step, however the planning thread ends.
struct StopOnDrop(Arc<ReadAhead>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stop();
    }
}

/// The rank's remaining steps in groups that are fetched together, the earliest first. If the
/// layout has no windows, a group is as many consecutive steps as fill one.
fn rounds(reads: &LargeReads, Cursor { rank_steps, step }: &Cursor) -> Vec<Vec<usize>> {
    let (layout, mean) = (&rank_steps.layout, reads.placement.mean_bytes());
    let mut bytes = 0.0;
    let with_round = (*step..rank_steps.steps()).map(|step| {
        let slice = rank_steps.slice(step);
        bytes += mean * slice.rows.len() as f64;
        let filled = (bytes / reads.window_bytes as f64) as usize;
        (layout.round_of(slice.batch).unwrap_or(filled), step)
    });
    with_round.into_group_map().into_values().sorted().collect()
}

fn plan(
    builder: &BatchBuilder,
    placement: &Placement,
    Cursor { rank_steps, .. }: &Cursor,
    steps: &[usize],
) -> Result<Vec<LargeRead>> {
    let (selection, mut wanted) = (&builder.selection, Vec::new());
    for &step in steps {
        let slice = rank_steps.slice(step);
        let occurrences = &rank_steps.layout.batch(slice.batch)[slice.rows];
        let rows = occurrences.iter().map(|it| it.row);
        let rows = Vec::from_iter(rows.filter(|&row| placement.bytes[row as usize] > 0));
        if let count @ 1.. = rows.len() {
            let inputs = selection.take(rows, 0..selection.columns.inputs)?;
            let stored = StoredInputs::new(&inputs);
            (0..count).for_each(|row| stored.visit(row, |_, at| wanted.push((step, *at))));
        }
    }
    Ok(LargeRead::covering(wanted))
}
