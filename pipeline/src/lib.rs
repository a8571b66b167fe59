//! Incremental, resumable builds of a dataset, and its upkeep.
//!
//! A *cell* is one row's value in a column that reads payloads, and its *key* hashes all that the
//! value depends on. A build finds the cells that neither the dataset nor a receipt has, computes
//! them in shards, and commits one version that points to old and new cells alike.

mod build;
mod cells;
mod crew;
mod error;
mod guards;
mod ipc;
mod job;
mod keys;
mod outcome;
mod payloads;
mod plan;
mod preview;
mod progress;
mod receipt;
mod recordings;
mod referenced;
mod remote;
mod report;
mod request;
mod resplit;
mod runner;
mod shard;
mod terms;
mod upkeep;

pub use build::build;
pub use error::BuildError;
pub use guards::MaxRejects;
pub use preview::preview;
pub use progress::{Progress, Stage, Status};
pub use remote::{cluster_version, cluster_worker};
pub use report::{BuildReport, Forecast};
pub use request::{BuildRequest, Share};
pub use upkeep::{
    Change, Damage, Diff, GcOptions, GcReport, Verification, diff, gc, restore, tag, untag, verify,
};
