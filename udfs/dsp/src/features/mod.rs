//! Spectrograms, log-mel features and MFCCs.
//!
//! [`FeatureOptions`] and a preset's conventions resolve to `Settings`, which become a `Plan` once
//! on each thread. A plan takes frames in blocks, turned on their side so that the FFT, filters and
//! DCT handle a frame in each vector lane. A plain spectrogram, and an FFT that is long or of an
//! awkward length, is transformed a frame at a time.

mod block_fft;
mod cmvn;
mod grid;
mod lanes;
mod logarithm;
mod mel;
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

/// Computes features of each channel. A clip shorter than a frame is padded to give one.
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
