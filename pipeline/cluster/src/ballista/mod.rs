//! Hands numbered shards to workers through Ballista.
//!
//! A job is the name of an *order* and a count. Each of its tasks is one number below that count,
//! and what the two mean is for the worker's own function to know. So no row and no payload crosses
//! the scheduler, and no plan but that one runs on a worker.

mod client;
mod link;
mod plan;
mod scheduler;
mod worker;

pub(crate) use client::{Client, JobState};

pub use scheduler::Scheduler;
use wavefeed_files::Runtime;
pub use worker::{News, Worker};

/// It only moves messages.
static RUNTIME: Runtime = Runtime::new("wavefeed-net", Some(2));
