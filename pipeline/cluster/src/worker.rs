//! Runs the shards that a scheduler names.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use quick_cache::sync::Cache;
use rayon::ThreadPool;
use wavefeed_files::{self as files, locked};
use wavefeed_pipeline::run::{Runner, Task, pool, shard};
use wavefeed_pipeline::{BuildError, Result, check_threads};
use wavefeed_store::Receipt;

use crate::ClusterError;
use crate::ballista::Worker;
use crate::order::{Brief, Done, Order};
use crate::protocol::SLOTS_PER_THREAD;

/// Several builds may share a cluster.
const ORDERS_KEPT: usize = 8;

/// A slow shard may have been handed out twice, so it checks now and then that it is still wanted.
const ASK_EVERY: Duration = Duration::from_secs(5);

/// A worker that computes on `threads` threads. From here on, this whole process reads and writes
/// only under the `allowed` folders and prefixes.
pub fn cluster_worker(allowed: &[PathBuf], threads: usize) -> Result<Worker> {
    check_threads(threads)?;
    for folder in allowed {
        files::check_url(folder)
            .map_err(|cause| BuildError::Request(format!("--allow: {cause}")))?;
    }
    files::confine(allowed).map_err(ClusterError::Io)?;
    let shop = Shop { pool: pool(threads)?, orders: Cache::new(ORDERS_KEPT) };
    let slots = (shop.pool.current_num_threads() * SLOTS_PER_THREAD) as u32;
    Ok(Worker::new(slots, move |order, number| {
        shop.run(order.as_ref(), number).map_err(|error| error.to_string())
    }))
}

/// What the shards on one worker share.
struct Shop {
    pool: ThreadPool,
    orders: Cache<PathBuf, Arc<(Order, Brief)>>,
}

impl Shop {
    fn run(&self, folder: &Path, number: usize) -> Result<()> {
        let opened = self.open(folder)?;
        let (order, brief) = &*opened;
        let Some(job) = order.shard(number, brief)? else { return Ok(()) };
        let recordings = &job.recordings;
        // Opening the file would be refused too, but that would only make a reject of its row.
        for recording in recordings.iter() {
            files::check_allowed(&recording.path).map_err(ClusterError::Io)?;
        }

        let tasks = shard::tasks(&job, (0..job.inputs.num_rows() as u32).collect());
        let has = &|key| brief.keys.contains(&key);
        let (store, pool, idle) = (&order.store, &self.pool, &AtomicUsize::new(0));
        let runner = Runner { job: &job, has, store, pool, idle };
        let (asked, is_dropped) = (Mutex::new(Instant::now()), AtomicBool::new(false));
        let go_on = |_: &[Task], _| {
            let mut asked = locked(&asked);
            if asked.elapsed() > ASK_EVERY {
                *asked = Instant::now();
                is_dropped.store(!order.awaits(number), Relaxed);
            }
            !is_dropped.load(Relaxed)
        };
        let outcome = runner.run([tasks.as_slice()].into_iter(), &go_on)?;
        if is_dropped.into_inner() {
            return Ok(());
        }
        let done = Done {
            tally: outcome.tally,
            receipts: outcome.receipts.iter().map(Receipt::name).collect(),
            contents: recordings.iter().map(|recording| recording.known_content()).collect(),
            audio_seconds: job.program.context().take_decoded_seconds(),
        };
        order.report(number, &done)
    }

    /// The first shards of a build wait for one of them to read it.
    fn open(&self, folder: &Path) -> Result<Arc<(Order, Brief)>> {
        let read = || {
            let order = Order::open(folder)?;
            order.brief().map(|brief| Arc::new((order, brief)))
        };
        self.orders.get_or_insert_with(folder, read)
    }
}
