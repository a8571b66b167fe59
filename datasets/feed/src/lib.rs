//! Turns selected rows and a program into padded batches, prefetched for the trainer.

mod batch;
mod batch_builder;
mod collate;
mod error;
mod feed;
mod measures;
mod mixed;
mod options;
mod placement;
mod prefetch;
mod query;
mod ranks;
mod read_ahead;
mod sampler;
mod samplers;
mod selection;
mod shares;
mod state;
mod stats;
mod steps;

pub use batch::{Batch, Column, Padded, Values};
pub use error::FeedError;
pub use feed::{Epoch, Feed};
pub use options::{FeedOptions, Tail};
pub use query::{FeedQuery, MixQuery};
pub use selection::RowWiseBase;
pub use shares::{Share, ShareOf, Shares};
pub use state::State;
pub use stats::Stats;
