//! Distributes numbered shards to workers through Ballista.
//!
//! A job is the path of a work directory and a count of shards, and each of its tasks is one shard
//! number. The worker reads the shard from that directory, so no row or payload passes through the
//! scheduler, and workers run no other kind of plan.

mod client;
mod connection;
mod plan;
mod scheduler;
mod worker;

pub(crate) use client::{Client, JobState};

pub use scheduler::Scheduler;
use wavefeed_files::Runtime;
pub use worker::{Worker, WorkerEvent};

/// Two threads are enough, because this runtime only sends and receives messages.
static RUNTIME: Runtime = Runtime::new("wavefeed-net", Some(2));
