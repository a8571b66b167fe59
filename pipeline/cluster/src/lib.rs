//! Runs a build's shards on other machines.
//!
//! The [`Driver`] and the workers exchange shards and their results through files in the dataset.
//! Ballista's scheduler only tells each worker which shard to read next.

mod ballista;
mod driver;
mod error;
mod protocol;
mod work_dir;
mod worker;

pub use ballista::{Scheduler, Worker, WorkerEvent};
pub use driver::Driver;
pub use error::ClusterError;
pub use protocol::cluster_version;
pub use worker::cluster_worker;
