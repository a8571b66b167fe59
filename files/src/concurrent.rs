//! Runs many blocking requests concurrently.

use std::sync::LazyLock;
use std::{panic, thread};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// Far more than the number of cores, because an S3 request waits for tens of milliseconds.
const IN_FLIGHT: usize = 64;

static REMOTE_POOL: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    let builder = ThreadPoolBuilder::new().num_threads(IN_FLIGHT);
    builder.thread_name(|_| "wavefeed-s3".into()).build().ok()
});

/// Makes one request per item: one per core at a time, or 64 at a time if the items are `remote`.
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

/// Starts a request, which waits its turn among those of [`concurrently`].
pub fn spawn_request(request: impl FnOnce() + Send + 'static) {
    match REMOTE_POOL.as_ref() {
        Some(pool) => pool.spawn(request),
        None => request(),
    }
}

fn in_pool<R: Send>(remote: bool, all: impl FnOnce() -> R + Send) -> R {
    let Some(pool) = remote.then(|| REMOTE_POOL.as_ref()).flatten() else { return all() };
    // Wait on a new thread. A rayon thread would steal other work while it waited, and return late.
    let result = thread::scope(|scope| scope.spawn(|| pool.install(all)).join());
    result.unwrap_or_else(|cause| panic::resume_unwind(cause))
}
