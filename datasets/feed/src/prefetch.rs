//! Prefetches a rank's batches in order, across epoch boundaries.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, Select, bounded};
use rayon::{ThreadPool, ThreadPoolBuilder};
use wavefeed_spool::part_rows;

use crate::Batch;
use crate::batch_builder::BatchBuilder;
use crate::error::{FeedError, Result};
use crate::read_ahead::{LargeReads, ReadAhead};
use crate::sampler::{EpochLayout, Sampler};
use crate::steps::Cursor;

/// The memory limit for prefetched batches. Two batches are prefetched even if they exceed it.
const PREFETCH_BYTES: usize = 1 << 30;

#[derive(Debug)]
struct Pending {
    cursor: Cursor,
    batch: Receiver<Result<Batch>>,
}

#[derive(Debug)]
pub(crate) struct Prefetcher {
    builder: Arc<BatchBuilder>,
    sampler: Arc<Sampler>,
    /// The first step that has not been started.
    cursor: Cursor,
    /// The thread that lays out the epoch after that of `cursor`.
    next_layout: Option<JoinHandle<EpochLayout>>,
    read_ahead: Option<Arc<ReadAhead>>,
    pending: VecDeque<Pending>,
    largest_batch: usize,
    stopped: Arc<AtomicBool>,
    pool: Option<ThreadPool>,
    threads: Vec<JoinHandle<()>>,
}

impl Prefetcher {
    pub(crate) fn start(
        builder: Arc<BatchBuilder>,
        sampler: Arc<Sampler>,
        thread_count: usize,
        cursor: Cursor,
        large_reads: Option<LargeReads>,
    ) -> Result<Self> {
        let mut threads = Vec::new();
        let pool = ThreadPoolBuilder::new()
            .num_threads(thread_count)
            // A panic drops its batch's sender, which the consumer sees as an error.
            .panic_handler(drop)
            .spawn_handler(|worker| {
                let builder =
                    thread::Builder::new().name("wavefeed-feed".into()).stack_size(8 << 20);
                threads.push(builder.spawn(|| worker.run())?);
                Ok(())
            })
            .build()
            .map_err(|error| FeedError::Threads(error.to_string()))?;
        let (pending, stopped, pool) = (VecDeque::new(), Arc::default(), Some(pool));
        let read_ahead =
            large_reads.map(|it| ReadAhead::start(builder.clone(), it, cursor.clone()));
        let mut batches = Self {
            read_ahead: read_ahead.transpose()?,
            builder,
            sampler,
            cursor,
            next_layout: None,
            pending,
            largest_batch: 0,
            stopped,
            pool,
            threads,
        };
        batches.top_up();
        Ok(batches)
    }

    /// Whether the next batch is ready within `timeout`.
    pub(crate) fn wait(&mut self, timeout: Duration) -> bool {
        self.pending.front().is_none_or(|next| {
            let mut select = Select::new();
            select.recv(&next.batch);
            select.ready_timeout(timeout).is_ok()
        })
    }

    pub(crate) fn next(&mut self) -> Result<Batch> {
        let next = self.pending.pop_front().and_then(|next| next.batch.recv().ok());
        let batch = next.ok_or_else(|| {
            FeedError::Threads(
                "one met a fault in wavefeed itself; please report it with the query".into(),
            )
        })??;
        self.largest_batch = self.largest_batch.max(batch.bytes());
        self.top_up();
        Ok(batch)
    }

    /// The step of the next batch.
    pub(crate) fn next_cursor(&self) -> Option<&Cursor> {
        self.pending.front().map(|next| &next.cursor)
    }

    /// The epoch after the current one, if it has been laid out ahead.
    pub(crate) fn take_next_layout(&mut self) -> Option<EpochLayout> {
        self.next_layout.take()?.join().ok()
    }

    fn top_up(&mut self) {
        // Prefetch only two batches until the size of a batch is known.
        let affordable = PREFETCH_BYTES.checked_div(self.largest_batch).unwrap_or(0);
        let depth = affordable.clamp(2, 2 * self.threads.len() + 2);
        while self.pending.len() < depth && self.start_next() {}
    }

    /// A long epoch takes seconds to lay out, so that begins in the last quarter of the one before.
    fn lay_out_ahead(&mut self) {
        let is_due = self.cursor.steps_left() <= self.cursor.step / 3;
        if is_due && self.next_layout.is_none() && self.sampler.rows > part_rows() {
            let (sampler, epoch) = (self.sampler.clone(), self.cursor.epoch().wrapping_add(1));
            let thread = thread::Builder::new().name("wavefeed-layout".into());
            self.next_layout = thread.spawn(move || sampler.layout(epoch)).ok();
        }
    }

    fn start_next(&mut self) -> bool {
        self.lay_out_ahead();
        // Whole windows are too much to fetch for an epoch that may never be run.
        if self.cursor.steps_left() == 0 && self.read_ahead.is_none() {
            let ahead = self.take_next_layout();
            let layout =
                ahead.unwrap_or_else(|| self.sampler.layout(self.cursor.epoch().wrapping_add(1)));
            self.cursor = Cursor::new(self.cursor.rank_steps.for_epoch(Arc::new(layout)));
        }
        let Some(pool) = self.pool.as_ref().filter(|_| self.cursor.steps_left() > 0) else {
            return false;
        };
        let (sender, batch) = bounded(1);
        let (builder, stopped) = (self.builder.clone(), self.stopped.clone());
        let Cursor { rank_steps, step } = self.cursor.clone();
        let read_ahead = self.read_ahead.clone();
        pool.spawn(move || {
            let fetched = read_ahead.map(|ahead| ahead.take(step)).unwrap_or_default();
            if !stopped.load(Relaxed) {
                let _held = builder.packs().hold(fetched);
                // The receiver is gone if the loop has exited.
                let _ = sender.send(builder.build(&rank_steps.layout, rank_steps.slice(step)));
            }
        });
        self.pending.push_back(Pending { cursor: self.cursor.clone(), batch });
        self.cursor.step += 1;
        true
    }
}

impl Drop for Prefetcher {
    fn drop(&mut self) {
        self.stopped.store(true, Relaxed);
        self.read_ahead.iter().for_each(|ahead| ahead.stop());
        self.pool = None;
        // A user's function may need something that this thread holds, such as Python's GIL.
        if self.builder.calls_user_functions {
            return;
        }
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
    }
}
