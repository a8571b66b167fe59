//! Trains the built-in networks from a feed.
//!
//! A [`TrainRequest`] names a dataset, a recipe and a [`Device`]. [`TrainRequest::train`] writes
//! checkpoints and metrics to a folder, and [`TrainRequest::dry_run`] estimates the time and
//! memory. Both pass each [`Event`] to a callback, and print nothing. A [`Model`] makes a run a
//! SQL function.

mod config;
mod data;
mod device;
mod error;
mod events;
mod function;
mod loader;
mod request;
mod run;
mod stepper;
mod trainer;

pub use device::{Check, Device, DeviceChoice, cuda_checks};
pub use error::Error;
use error::Result;
pub use events::{Bottleneck, EpochReport, Estimate, Event, Outline, Summary, TimeSplit};
pub use function::Model;
pub use request::TrainRequest;
pub use run::RunOptions;
