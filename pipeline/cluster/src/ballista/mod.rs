//! Distributes numbered shards to workers through Ballista.
//!
//! A job is the path of a work directory and a count of shards, and each of its tasks is one shard
//! number. The worker reads the shard from that directory, so no row or payload passes through the
//! scheduler, and workers run no other kind of plan.

mod client;
mod connection;
mod plan;
mod runtime;
mod scheduler;
mod worker;

pub(crate) use client::{Client, JobState};
pub use scheduler::Scheduler;
pub use worker::{Worker, WorkerEvent};
