//! Turns selected rows and a program into padded batches, prefetched for the trainer.

mod batch;
mod batch_builder;
mod collate;
mod error;
mod feed;
mod measures;
mod options;
mod prefetch;
mod query;
mod ranks;
mod sampler;
mod selection;
mod state;
mod stats;
mod steps;

pub use batch::{Batch, Column, Padded, Values};
pub use error::FeedError;
pub use feed::{Epoch, Feed};
pub use options::{FeedOptions, Tail};
pub use query::FeedQuery;
pub use selection::RowWiseBase;
pub use state::State;
pub use stats::Stats;
