//! Incremental, resumable builds of a dataset.
//!
//! A *cell* is one row's value in a column that reads payloads, and its *key* hashes everything
//! that the value depends on. A build finds the cells that neither the dataset nor a checkpoint
//! has, computes them in shards, and commits one version that points to both the old and the new
//! cells. If a recipe needs samples to choose its rows, its *stages* are computed and cached first, in
//! the same way.
//!
//! [`plan`] and [`run`] are public for the cluster, which is another [`run::Executor`].

mod added;
mod build;
mod commit;
mod compute;
mod context;
mod error;
mod function_rejects;
mod guards;
pub mod plan;
mod preview;
mod report;
mod request;
pub mod run;
mod stages;

pub use build::build;
pub use error::{BuildError, Result};
pub use guards::MaxRejects;
pub use preview::preview;
pub use report::{BuildReport, FilterReport, Forecast, StageReport};
pub use request::{ArraySlice, BuildRequest, check_threads};
