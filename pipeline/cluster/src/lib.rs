//! Hands numbered shards to workers through Ballista.
//!
//! A job is the name of an *order* and a count. Each of its tasks is one number below that count,
//! and what the two mean is for the worker's own function to know. So no row and no payload crosses
//! the scheduler, and no plan but that one runs on a worker.

mod client;
mod error;
mod link;
mod plan;
mod scheduler;
mod worker;

use std::sync::LazyLock;

pub use client::{Client, JobState};
pub use error::ClusterError;
pub use scheduler::Scheduler;
use tokio::runtime::{Builder, Runtime};
pub use worker::{News, Worker};

/// It only moves messages. Plans recurse deeply.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    builder.enable_all().worker_threads(2).thread_name("wavefeed-net").thread_stack_size(16 << 20);
    builder.build().expect("the system starts threads")
});

/// Waits for a future. Unlike tokio's own `block_on`, it may be called from a caller's runtime.
fn wait<F: Future>(future: F) -> F::Output {
    let _entered = RUNTIME.enter();
    pollster::block_on(tokio::task::unconstrained(Box::pin(future)))
}
