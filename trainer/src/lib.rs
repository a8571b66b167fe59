//! Trains the built-in networks from a feed.
//!
//! A [`Job`] names a dataset, a recipe and a [`Device`]. [`Job::train`] runs it into a folder of
//! checkpoints and metrics, and [`Job::dry_run`] says what that would take. Both go through one
//! loop, which tells its caller of each [`Event`] and prints nothing itself.

mod data;
mod device;
mod error;
mod job;
mod loader;
mod plan;
mod report;
mod run;
mod session;
mod stepper;

pub use device::{Check, Device, DeviceChoice, cuda_checks};
pub use error::Error;
pub use job::{Job, RunOptions};
pub use report::{Bottleneck, EpochReport, Estimate, Event, Outline, Summary, TimeSplit};

type Result<T> = std::result::Result<T, Error>;
