//! The kinds of features, and the result of computing them.

/// Which features to compute.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FeatureKind {
    /// The power or magnitude of each bin, or of each mel band if `n_mels` is given.
    Spectrogram,
    /// The logarithm of each mel band.
    LogMel,
    /// The DCT of the log-mel bands.
    Mfcc,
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
    /// The value of each bin in a silent frame, or 0 if the bins differ or were standardised.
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
    /// Squared magnitudes.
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
