//! Trains the built-in networks from a feed.
//!
//! A [`TrainRequest`] names a dataset, a recipe and a [`Device`]. [`TrainRequest::train`] runs it
//! into a folder of checkpoints and metrics, and [`TrainRequest::dry_run`] says what that would
//! take. Both tell their caller of each [`Event`], and print nothing themselves.

mod config;
mod data;
mod device;
mod error;
mod events;
mod loader;
mod request;
mod run;
mod stepper;
mod trainer;

pub use device::{Check, Device, DeviceChoice, cuda_checks};
pub use error::Error;
pub use events::{Bottleneck, EpochReport, Estimate, Event, Outline, Summary, TimeSplit};
pub use request::TrainRequest;
pub use run::RunOptions;

type Result<T> = std::result::Result<T, Error>;
