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
mod window;

pub use self::cmvn::{Axis, cmvn};
pub use self::grid::FrameGrid;
use self::options::Settings;
pub use self::options::{FeatureKind, FeatureOptions};
use self::plan::Plan;
pub use self::preset::Preset;
pub use self::window::Window;
use crate::cache::Recent;
use crate::{KernelError, Signal};

thread_local! {
    static PLANS: Recent<Settings, Plan> = const { Recent::new() };
}

/// Frames of features.
#[derive(Clone, Debug, PartialEq)]
pub struct Features {
    /// `[frames, bins, channels]`, with channels changing fastest.
    pub values: Vec<f32>,
    /// Values in each frame and channel.
    pub bins: usize,
    /// At least one.
    pub channels: usize,
    /// Samples from one frame to the next.
    pub hop: usize,
    /// What the values measure.
    pub scale: FeatureScale,
    /// What a silent frame holds in each bin, or 0 where bins differ or were standardised.
    pub silence: f32,
}

impl Features {
    /// At least one.
    pub fn frames(&self) -> usize {
        self.values.len() / (self.bins * self.channels)
    }
}

/// What features measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FeatureScale {
    /// Magnitudes of bins or bands.
    Magnitude,
    /// Their squares.
    Power,
    /// Natural logarithms of magnitudes.
    LogMagnitude,
    /// Natural logarithms of powers.
    LogPower,
    /// Powers in decibels.
    Decibels,
    /// Cepstra, rescaled logarithms, and unusual exponents.
    Other,
}

/// Computes features of each channel. A clip shorter than a frame is padded to give one.
pub fn features(
    signal: Signal<'_>,
    kind: FeatureKind,
    options: &FeatureOptions,
) -> Result<Features, KernelError> {
    let settings = options.resolve(kind, signal.rate)?;
    PLANS.with(|plans| plans.get_or_make(settings, Plan::new)).run(signal)
}
