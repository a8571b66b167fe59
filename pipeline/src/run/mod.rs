//! Computes the cells that a plan lacks, in shards, and writes them to packs and checkpoints.

mod local;
pub mod model_batches;
mod output;
pub(crate) mod payloads;
mod runner;
pub mod shard;
mod work;

pub use local::Local;
pub use output::{FunctionFailure, ShardOutput, ShardStats};
pub use runner::{Runner, pool};
pub use shard::{Shard, Task};
pub(crate) use work::HOPELESS_ROWS;
pub use work::{Executor, Work};
