//! Networks and losses in burn.
//!
//! An [`Architecture`] and the [`Layout`] of a feed give a [`Learner`]: a network and its optimiser
//! behind one interface, which is all that a training loop sees. A new network is one file in
//! `networks/` and one variant of [`Architecture`].

mod batch;
mod geometry;
mod layers;
mod learner;
#[cfg(feature = "tch")]
mod libtorch;
mod networks;
mod optimizer;
mod scores;

use std::path::PathBuf;

pub use batch::{Batch, Layout, Signal};
pub use learner::Learner;
pub use networks::Architecture;
pub use optimizer::Optimizer;
pub use scores::Scores;

/// Why a network could not be built, saved or loaded.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The feed does not give what the network takes.
    #[error("the feed does not fit the network: {0}")]
    Layout(String),
    /// A setting of the recipe is out of its range.
    #[error("`{name}` must be {range}")]
    Setting {
        /// The key in the recipe.
        name: &'static str,
        /// The values that it takes.
        range: &'static str,
    },
    /// A file of weights or of optimiser state could not be written or read.
    #[error("{}: {reason}", path.display())]
    Weights {
        /// The file.
        path: PathBuf,
        /// What went wrong.
        reason: String,
    },
}

type Result<T> = std::result::Result<T, Error>;

/// burn has one generator for the whole process, so tests that draw from it take turns.
#[cfg(test)]
fn generator_turn() -> std::sync::MutexGuard<'static, ()> {
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    TURN.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
