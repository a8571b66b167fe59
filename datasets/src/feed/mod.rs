//! Turns selected rows and a program into padded batches, made ahead of the trainer.

mod batch;
mod collate;
mod error;
mod layout;
mod maker;
mod options;
mod prefetch;
mod share;
mod state;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use batch::{Batch, Column, Padded, Values};
pub use error::FeedError;
pub use maker::Selection;
pub use options::{FeedOptions, Tail};
pub use state::{State, Stats};

use self::error::Result;
use self::layout::{Layout, Sampler};
use self::maker::Maker;
use self::prefetch::Prefetcher;
use self::share::{Cursor, Share};

/// Where a feed stands between calls.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    /// The next loop starts at the cursor.
    Ready,
    /// A loop is under way or was left early. The next loop takes the next epoch.
    Started,
}

/// The batches of a query, epoch after epoch.
///
/// An epoch is one global sequence of batches, of which each rank takes every `world_size`-th.
/// Batches depend on the options and the epoch, never on threads.
#[derive(Debug)]
pub struct Feed {
    maker: Arc<Maker>,
    sampler: Arc<Sampler>,
    share: Share,
    threads: usize,
    settings: state::Settings,
    /// The next step to deliver, and its epoch's layout.
    cursor: Cursor,
    layout: Arc<Layout>,
    phase: Phase,
    prefetcher: Option<Prefetcher>,
    delivered: (u64, u64),
    waited: Duration,
}

impl Feed {
    /// Checks the options against the rows, and tries the program on each kind of row, so that a
    /// feed that would fail an hour in fails now.
    pub fn new(selection: Selection, options: &FeedOptions) -> Result<Self> {
        let share = Share::new(options)?;
        let settings = state::settings(&selection, options);
        if let Some(cache) = options.open_cache()? {
            selection.program.context().packs().cache_in(cache);
        }
        let maker = Arc::new(Maker::new(selection, options.pad_value)?);
        let sampler = Arc::new(Sampler::new(&maker, options)?);
        let layout = Arc::new(sampler.layout(0));
        share.check(&layout)?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Self {
            maker,
            sampler,
            share,
            threads: options
                .threads
                .unwrap_or((cores / options::local_ranks()).clamp(1, 16))
                .max(1),
            settings,
            cursor: Cursor::default(),
            layout,
            phase: Phase::Ready,
            prefetcher: None,
            delivered: (0, 0),
            waited: Duration::ZERO,
        })
    }

    /// This rank's batches in the whole of the current epoch.
    pub fn len(&self) -> usize {
        self.share.steps(&self.layout, 0)
    }

    /// Whether this rank has no batch, as with `tail = keep` and more ranks than batches.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The rows that the query selects.
    pub fn rows(&self) -> usize {
        self.maker.rows()
    }

    /// Chooses the epoch of the next loop. A position just loaded in that epoch is kept.
    pub fn set_epoch(&mut self, epoch: u64) {
        if (self.cursor.epoch, self.phase) != (epoch, Phase::Ready) {
            self.seek(Cursor { epoch, position: 0 });
        }
    }

    /// The position after the batches delivered so far. It is the same on every rank.
    pub fn state(&self) -> State {
        let position = self.cursor.position.min(self.layout.len());
        State { epoch: self.cursor.epoch, position, settings: self.settings.clone() }
    }

    /// Goes to a saved position, whatever the rank, world size and tail were then.
    pub fn load_state(&mut self, state: &State) -> Result<()> {
        state.check(&self.settings)?;
        self.seek(Cursor { epoch: state.epoch, position: state.position });
        Ok(())
    }

    /// Where the time has gone since the feed was made.
    pub fn stats(&self) -> Stats {
        let (batches, rows) = self.delivered;
        Stats { batches, rows, waited: self.waited, ..self.maker.stats() }
    }

    /// One loop: the rest of the current epoch. Dropping it early stops the feed's threads.
    pub fn epoch(&mut self) -> Epoch<'_> {
        self.begin();
        Epoch { feed: self, finished: false }
    }

    /// Starts a loop. This and the next three are the parts of [`Self::epoch`], for callers that
    /// cannot hold a borrow.
    pub fn begin(&mut self) {
        if self.phase == Phase::Started {
            self.seek(self.cursor.next_epoch());
        }
        self.phase = Phase::Started;
    }

    /// Waits a while for [`Self::next_batch`] to have its answer, and says whether it does.
    pub fn wait(&mut self, timeout: Duration) -> bool {
        let started = Instant::now();
        let ready =
            self.is_exhausted() || self.prefetcher().map_or(true, |batches| batches.wait(timeout));
        self.waited += started.elapsed();
        ready
    }

    /// The loop's next batch. At the end there is none, and the feed moves to the next epoch.
    pub fn next_batch(&mut self) -> Option<Result<Batch>> {
        if self.is_exhausted() {
            self.seek(self.cursor.next_epoch());
            return None;
        }
        let started = Instant::now();
        let batch = self.prefetcher().and_then(Prefetcher::next);
        self.waited += started.elapsed();
        match &batch {
            Ok(batch) => {
                self.cursor = self.share.advance(self.cursor);
                self.delivered = (self.delivered.0 + 1, self.delivered.1 + batch.rows as u64);
            }
            Err(_) => self.stop(),
        }
        Some(batch)
    }

    /// Ends a loop. One left early keeps its position for [`Self::state`], and no thread or file.
    pub fn end(&mut self) {
        if self.phase == Phase::Started {
            self.stop();
        }
    }

    fn stop(&mut self) {
        self.prefetcher = None;
        self.maker.close_files();
    }

    fn is_exhausted(&self) -> bool {
        self.share.batch(&self.layout, self.cursor.position).is_none()
    }

    fn prefetcher(&mut self) -> Result<&mut Prefetcher> {
        let running = match self.prefetcher.take() {
            Some(running) => running,
            None => {
                let (maker, sampler, layout) =
                    (self.maker.clone(), self.sampler.clone(), self.layout.clone());
                Prefetcher::start(maker, sampler, self.share, self.threads, self.cursor, layout)?
            }
        };
        Ok(self.prefetcher.insert(running))
    }

    /// Batches made ahead are kept if they are the ones wanted, as at the turn of an epoch.
    fn seek(&mut self, cursor: Cursor) {
        let prefetched =
            self.prefetcher.as_ref().and_then(|batches| batches.layout_if_next(cursor));
        if prefetched.is_none() {
            self.stop();
        }
        if cursor.epoch != self.cursor.epoch {
            self.layout = prefetched.unwrap_or_else(|| Arc::new(self.sampler.layout(cursor.epoch)));
        }
        (self.cursor, self.phase) = (cursor, Phase::Ready);
    }
}

/// One loop over a [`Feed`]. It ends at the first error.
#[derive(Debug)]
pub struct Epoch<'a> {
    feed: &'a mut Feed,
    finished: bool,
}

impl Epoch<'_> {
    /// The feed, for its state and figures in the middle of a loop.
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
