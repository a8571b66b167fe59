//! Networks and losses in burn.
//!
//! An [`Architecture`] and the [`Layout`] of a feed give a [`Learner`]: a network and its optimiser
//! behind one interface, which is all that a training loop sees. A new network is one file in
//! `networks/` and one variant of [`Architecture`].

mod batch;
mod error;
mod geometry;
mod layers;
mod learner;
#[cfg(feature = "tch")]
mod libtorch;
mod networks;
mod optimizer;
mod predictor;
mod scores;
mod wav2vec2;

pub use batch::{Batch, Layout, Signal};
pub use error::Error;
use error::Result;
pub use learner::Learner;
pub use networks::Architecture;
pub use optimizer::Optimizer;
pub use predictor::{Predictor, Task};
pub use scores::Scores;
pub use wav2vec2::Wav2Vec2;

/// burn has one random generator for the whole process, so tests that use it hold this lock.
#[cfg(test)]
fn lock_rng() -> std::sync::MutexGuard<'static, ()> {
    static LOCK: std::sync::Mutex<()> = std::sync::Mutex::new(());
    LOCK.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
