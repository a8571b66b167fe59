//! A feed: its position in an epoch, and iteration over its batches.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use wavefeed_tensor::nests_tensor;

use crate::batch_builder::BatchBuilder;
use crate::error::{FeedError, Result, refuse};
use crate::prefetch::Prefetcher;
use crate::ranks::Ranks;
use crate::sampler::{EpochLayout, LayoutVersion, Order, Sampler};
use crate::samplers::Samplers;
use crate::selection::Selection;
use crate::steps::{Cursor, Position, RankSteps};
use crate::{Batch, FeedOptions, FeedQuery, State, Stats, state};

/// Whether a loop over the feed has begun at the current position.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    /// The next loop starts at the cursor.
    Ready,
    /// A loop is under way or was left early. The next loop takes the next epoch.
    Started,
}

/// What happens after a loop takes one batch from a loaded position and exits. Such a loop is only
/// a peek at the data, so it must not skip the rest of the epoch.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Peek {
    /// The next loop gives that batch again.
    Rewinds,
    /// The next loop continues after that batch, so that a caller that only peeks still advances.
    Advances,
}

/// The batches of a query, epoch after epoch.
///
/// An epoch is one global sequence of batches, of which each rank takes every `world_size`-th.
/// Batches depend on the options and the epoch, never on threads.
#[derive(Debug)]
pub struct Feed {
    builder: Arc<BatchBuilder>,
    samplers: Samplers,
    sampler: Arc<Sampler>,
    options: FeedOptions,
    ranks: Ranks,
    threads: usize,
    settings: state::Settings,
    /// Whether the loaded epoch, if it has the `v1` layout, ignores the option `length`.
    omits_length: bool,
    /// This rank's steps in every whole epoch.
    steps: usize,
    /// The next step to deliver.
    cursor: Cursor,
    phase: Phase,
    /// Set from `load_state` until a loop passes its first batch. Holds the loop's first step.
    peek: Option<(Peek, usize)>,
    prefetcher: Option<Prefetcher>,
    delivered: (u64, u64),
    waited: Duration,
}

impl Feed {
    /// Checks the options against the rows, and tries the program on each kind of row, so that a
    /// feed that would fail an hour in fails now.
    ///
    /// `base` gives the query's rows. It is not read if another feed has left them in a file.
    pub fn new<E: From<FeedError>>(
        query: FeedQuery,
        base: impl Iterator<Item = Result<RecordBatch, E>>,
        options: &FeedOptions,
    ) -> Result<Self, E> {
        options.check()?;
        if let Some(output) = query.program.outputs().iter().find(|it| nests_tensor(&it.data_type))
        {
            return refuse(format!(
                "`{}` has a tensor inside a list or struct, which cannot be batched; select the tensor as a column of its own",
                output.name
            )).map_err(E::from);
        }
        let (ranks, threads) = (Ranks::new(options.rank, options.world_size)?, options.threads()?);
        let of_base = query.mix.as_ref().map(|mix| mix.base_options(options)).transpose()?;
        let selection = Selection::read(query, base, of_base.as_ref().unwrap_or(options))?;
        Ok(Self::over(selection, options, ranks, threads)?)
    }

    fn over(
        selection: Selection,
        options: &FeedOptions,
        ranks: Ranks,
        threads: usize,
    ) -> Result<Self> {
        let settings = state::settings(&selection, options);
        if let Some(cache) = options.open_cache()? {
            selection.query.program.context().packs().set_disk_cache(cache);
        }
        let builder = Arc::new(BatchBuilder::new(selection, options.pad_value)?);
        let samplers = Samplers::new(&builder.selection, options)?;
        let order = samplers.own_order(options, ranks.world_size);
        let sampler = Arc::new(samplers.sampler(&builder.selection, options, order)?);
        let rank_steps = whole_epoch(Arc::new(sampler.layout(0)), ranks, options)?;
        Ok(Self {
            builder,
            samplers,
            sampler,
            options: options.clone(),
            ranks,
            threads,
            settings,
            omits_length: false,
            steps: rank_steps.steps(),
            cursor: Cursor::new(rank_steps),
            phase: Phase::Ready,
            peek: None,
            prefetcher: None,
            delivered: (0, 0),
            waited: Duration::ZERO,
        })
    }

    /// Replaces the options `rank` and `world_size`, for a feed that was made before they were
    /// known. The next loop starts at the feed's position.
    pub fn set_ranks(&mut self, rank: Option<usize>, world_size: Option<usize>) -> Result<()> {
        let ranks = Ranks::new(rank, world_size)?;
        let mut order = self.sampler.order();
        order.extents.iter_mut().for_each(|it| it.lanes = self.options.lanes(ranks.world_size));
        let sampler = self.sampler_of(order)?;
        let whole = self.layout_by(&sampler, self.cursor.epoch());
        let steps = whole_epoch(Arc::clone(&whole), ranks, &self.options)?.steps();
        let has_begun = self.peek.is_some() || self.cursor.position() != Position::default();
        let layout = if has_begun { Arc::clone(&self.cursor.rank_steps.layout) } else { whole };
        let rank_steps = RankSteps::new(layout, self.cursor.position(), ranks, self.options.tail);
        rank_steps.check_even()?;
        (self.ranks, self.steps, self.sampler) = (ranks, steps, sampler);
        self.restart(rank_steps, self.peek.is_some());
        Ok(())
    }

    /// This process's rank, and the world size.
    pub fn ranks(&self) -> (usize, usize) {
        (self.ranks.rank, self.ranks.world_size)
    }

    /// This rank's batches in a whole epoch. The number is the same for every epoch.
    pub fn len(&self) -> usize {
        self.steps
    }

    /// Whether this rank has no batch, as with `tail = keep` and more ranks than batches.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// This rank's batches from the feed's position to the end of its epoch.
    pub fn remaining(&self) -> usize {
        self.cursor.steps_left()
    }

    /// The rows that the query selects.
    pub fn rows(&self) -> usize {
        self.builder.selection.rows()
    }

    /// The names of the columns that are known, before any batch, to have a null in some row.
    pub fn columns_with_nulls(&self) -> Vec<String> {
        let Selection { query, index, .. } = &self.builder.selection;
        let has_null = |&input: &usize| index.summary.has_nulls[input];
        let outputs = query.program.outputs().iter().filter(|it| it.inputs.iter().any(has_null));
        outputs.filter(|output| output.is_input).map(|output| output.name.clone()).collect()
    }

    /// Chooses the epoch of the next loop. A position just loaded in that epoch is kept.
    pub fn set_epoch(&mut self, epoch: u64) {
        self.undo_peek();
        if (self.cursor.epoch(), self.phase) != (epoch, Phase::Ready) {
            self.start_epoch(epoch);
        }
    }

    /// The position after the batches delivered so far. It is the same on every rank.
    pub fn state(&self) -> State {
        let Position { batches, rows } = self.cursor.position();
        let Order { version: layout, extents } = self.cursor.rank_steps.layout.order.clone();
        let (epoch, mut settings) = (self.cursor.epoch(), self.settings.clone());
        if layout == LayoutVersion::V1 && self.omits_length {
            settings["length"].take();
        }
        State { epoch, position: batches, offset: rows, layout, extents, settings }
    }

    /// Resumes from a saved position, which may come from another rank, world size or tail.
    pub fn load_state(&mut self, state: &State) -> Result<()> {
        let selection = &self.builder.selection;
        state.check(&self.settings, &selection.query)?;
        let sampler = match state.layout {
            LayoutVersion::V2 => self.sampler_of(state.order()?)?,
            LayoutVersion::V1 => {
                let length = self.options.length.clone().filter(|_| state.has_length());
                let options = FeedOptions { length, ..self.options.clone() };
                Arc::new(self.samplers.sampler(selection, &options, state.order()?)?)
            }
        };
        let layout = self.layout_by(&sampler, state.epoch);
        let from = Position { batches: state.position, rows: state.offset };
        let rank_steps = RankSteps::new(Arc::clone(&layout), from, self.ranks, self.options.tail);
        rank_steps.check_even()?;
        // A mix's cycles go on across epochs, and are made either of extents or of single rows.
        if selection.query.mix.is_some()
            && sampler.extents.is_some() != self.sampler.extents.is_some()
        {
            self.steps = whole_epoch(layout, self.ranks, &self.options)?.steps();
            self.sampler = sampler;
        }
        self.omits_length = !state.has_length();
        self.restart(rank_steps, true);
        Ok(())
    }

    /// Counts and timings since the feed was created.
    pub fn stats(&self) -> Stats {
        let (batches, rows) = self.delivered;
        let datasets = self.samplers.shares().to_vec();
        Stats { batches, rows, waited: self.waited, datasets, ..self.builder.stats() }
    }

    /// One loop: the rest of the current epoch. Dropping it early stops the feed's threads.
    pub fn epoch(&mut self) -> Epoch<'_> {
        self.begin();
        Epoch { feed: self, finished: false }
    }

    /// Starts a loop. This and the next three are the parts of [`Self::epoch`], for callers that
    /// cannot hold a borrow.
    pub fn begin(&mut self) {
        self.undo_peek();
        if self.phase == Phase::Started {
            self.start_next_epoch();
        }
        self.phase = Phase::Started;
    }

    /// Waits up to `timeout` for the next batch. Returns whether [`Self::next_batch`] is ready.
    pub fn wait(&mut self, timeout: Duration) -> bool {
        let started = Instant::now();
        let ready = self.remaining() == 0
            || self.prefetcher().map_or(true, |batches| batches.wait(timeout));
        self.waited += started.elapsed();
        ready
    }

    /// The loop's next batch. At the end of an epoch, returns `None` and moves to the next epoch.
    pub fn next_batch(&mut self) -> Option<Result<Batch>> {
        if self.remaining() == 0 {
            self.start_next_epoch();
            return None;
        }
        let started = Instant::now();
        let batch = self.prefetcher().and_then(Prefetcher::next);
        self.waited += started.elapsed();
        match &batch {
            Ok(batch) => {
                self.peek = self.peek.filter(|&(_, first)| first == self.cursor.step);
                self.cursor.step += 1;
                self.delivered = (self.delivered.0 + 1, self.delivered.1 + batch.rows as u64);
            }
            Err(_) => self.stop(),
        }
        Some(batch)
    }

    /// Ends a loop. After an early exit, this stops the threads and closes the files, but keeps the
    /// position for [`Self::state`].
    pub fn end(&mut self) {
        if self.phase == Phase::Started {
            self.stop();
        }
    }

    fn stop(&mut self) {
        self.prefetcher = None;
        self.builder.close_files();
    }

    fn prefetcher(&mut self) -> Result<&mut Prefetcher> {
        let running = match self.prefetcher.take() {
            Some(running) => running,
            None => {
                // A thread builds one batch at a time, so more threads than steps would be idle.
                let threads = self.threads.min(self.steps.max(2));
                let order = &self.cursor.rank_steps.layout.order;
                Prefetcher::start(
                    self.builder.clone(),
                    self.sampler.clone(),
                    threads,
                    self.cursor.clone(),
                    self.samplers.large_reads(&self.options, order, self.ranks.world_size),
                )?
            }
        };
        Ok(self.prefetcher.insert(running))
    }

    fn sampler_of(&self, order: Order) -> Result<Arc<Sampler>> {
        match order == self.sampler.order() {
            true => Ok(Arc::clone(&self.sampler)),
            false => {
                self.samplers.sampler(&self.builder.selection, &self.options, order).map(Arc::new)
            }
        }
    }

    fn layout_by(&self, sampler: &Sampler, epoch: u64) -> Arc<EpochLayout> {
        match &self.cursor.rank_steps.layout {
            current if current.epoch == epoch && current.order == sampler.order() => {
                Arc::clone(current)
            }
            _ => Arc::new(sampler.layout(epoch)),
        }
    }

    fn restart(&mut self, rank_steps: RankSteps, is_loaded: bool) {
        self.stop();
        (self.cursor, self.phase) = (Cursor::new(rank_steps), Phase::Ready);
        self.peek = is_loaded.then_some((Peek::Rewinds, 0));
    }

    fn undo_peek(&mut self) {
        if let (Phase::Started, Some((peek, first))) = (self.phase, self.peek) {
            self.stop();
            if peek == Peek::Rewinds {
                self.cursor.step = first;
            }
            (self.phase, self.peek) = (Phase::Ready, Some((Peek::Advances, self.cursor.step)));
        }
    }

    fn start_next_epoch(&mut self) {
        self.start_epoch(self.cursor.epoch().wrapping_add(1));
    }

    /// Moves to an epoch. Prefetched batches are kept if they are the start of that epoch.
    fn start_epoch(&mut self, epoch: u64) {
        let is_wanted = |next: &&Cursor| epoch != self.cursor.epoch() && next.epoch() == epoch;
        match self.prefetcher.as_ref().and_then(Prefetcher::next_cursor).filter(is_wanted).cloned()
        {
            Some(next) => (self.cursor, self.phase, self.peek) = (next, Phase::Ready, None),
            None => {
                let ahead = self.prefetcher.as_mut().and_then(Prefetcher::take_next_layout);
                let layout = (ahead.filter(|layout| layout.epoch == epoch).map(Arc::new))
                    .unwrap_or_else(|| self.layout_by(&self.sampler, epoch));
                self.restart(self.cursor.rank_steps.for_epoch(layout), false);
            }
        }
    }
}

/// A rank's steps in a whole epoch, validated. The checks give the same result for every epoch.
fn whole_epoch(layout: Arc<EpochLayout>, ranks: Ranks, options: &FeedOptions) -> Result<RankSteps> {
    let rank_steps = RankSteps::new(layout, Position::default(), ranks, options.tail);
    rank_steps.check_even()?;
    rank_steps.check_steps()?;
    Ok(rank_steps)
}

/// One loop over a [`Feed`]. It ends at the first error.
#[derive(Debug)]
pub struct Epoch<'a> {
    feed: &'a mut Feed,
    finished: bool,
}

impl Epoch<'_> {
    /// The feed, for reading its state and statistics during a loop.
    pub fn feed(&self) -> &Feed {
        self.feed
    }
}

impl Iterator for Epoch<'_> {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = if self.finished { None } else { self.feed.next_batch() };
        self.finished = !matches!(batch, Some(Ok(_)));
        batch
    }
}

impl Drop for Epoch<'_> {
    fn drop(&mut self) {
        self.feed.end();
    }
}
