//! Spectrograms, log-mel features and MFCCs.
//!
//! [`FeatureOptions`] and a preset's conventions resolve to `Settings`, from which each thread
//! builds and caches a `Plan`. A plan processes frames in blocks, transposed so that the FFT, mel
//! filters and DCT handle one frame per vector lane. The FFT runs one frame at a time for a plain
//! spectrogram, and for lengths that the block FFT does not support.

mod block_fft;
mod cmvn;
mod grid;
mod lanes;
mod logarithm;
mod mel;
mod moments;
mod options;
mod plan;
mod preset;
mod projection;
mod spectrum;
#[cfg(test)]
mod tests;
mod types;
mod window;

use std::cell::RefCell;

use quick_cache::unsync::Cache;

pub use self::cmvn::{Axis, cmvn};
pub use self::grid::FrameGrid;
pub use self::moments::{merge_moments, moments, standardize};
pub use self::options::FeatureOptions;
use self::options::Settings;
use self::plan::Plan;
pub use self::preset::Preset;
pub use self::types::{FeatureKind, FeatureScale, Features};
pub use self::window::Window;
use crate::{KernelError, Signal};

thread_local! {
    /// Each thread has its own plans, because a plan holds scratch buffers.
    static PLANS: RefCell<Cache<Settings, Plan>> = RefCell::new(Cache::new(16));
}

/// Computes features of each channel. A clip shorter than a frame is padded to give one frame.
pub fn features(
    signal: Signal<'_>,
    kind: FeatureKind,
    options: &FeatureOptions,
) -> Result<Features, KernelError> {
    let settings = options.resolve(kind, signal.rate)?;
    PLANS.with_borrow_mut(|plans| {
        if let Some(plan) = plans.get(&settings) {
            return plan.run(signal);
        }
        let plan = Plan::new(&settings);
        let features = plan.run(signal);
        plans.insert(settings, plan);
        features
    })
}
