//! Many requests at a time.

use std::sync::LazyLock;
use std::{panic, thread};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// A request to a bucket is tens of milliseconds of waiting.
const IN_FLIGHT: usize = 64;

static WAITERS: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    let builder = ThreadPoolBuilder::new().num_threads(IN_FLIGHT);
    builder.thread_name(|_| "wavefeed-s3".into()).build().ok()
});

/// Makes a request for each item: on every core, or 64 at a time if they are `remote`.
pub fn concurrently<T: Sync, R: Send>(
    items: &[T],
    remote: bool,
    request: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    in_pool(remote, || items.par_iter().map(&request).collect())
}

/// As [`concurrently`], but no more requests start once one has failed.
pub fn try_concurrently<T: Sync, R: Send, E: Send>(
    items: &[T],
    remote: bool,
    request: impl Fn(&T) -> Result<R, E> + Sync,
) -> Result<Vec<R>, E> {
    in_pool(remote, || items.par_iter().map(&request).collect())
}

fn in_pool<R: Send>(remote: bool, all: impl FnOnce() -> R + Send) -> R {
    let Some(waiters) = remote.then(|| WAITERS.as_ref()).flatten() else { return all() };
    // A rayon thread that waited for another pool would take up other work, and be late for this.
    let waited = thread::scope(|scope| scope.spawn(|| waiters.install(all)).join());
    waited.unwrap_or_else(|cause| panic::resume_unwind(cause))
}
