//! Audio in memory, borrowed and owned.

/// The highest rate that is decoded or resampled to.
pub(crate) const MAX_RATE: u32 = 768_000;

/// Borrowed audio: the input of a kernel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Signal<'a> {
    /// Samples with their channels interleaved. Full scale is 1.
    pub samples: &'a [f32],
    /// At least one.
    pub channels: usize,
    /// Samples a second in each channel.
    pub rate: u32,
}

impl Signal<'_> {
    /// Samples in each channel.
    pub fn frames(&self) -> usize {
        self.samples.len() / self.channels
    }

    /// Wraps `samples` in a waveform with this signal's channels and rate.
    pub fn with_samples(&self, samples: Vec<f32>) -> Waveform {
        Waveform { samples, channels: self.channels, rate: self.rate }
    }
}

/// Owned audio: the output of a kernel.
#[derive(Clone, Debug, PartialEq)]
pub struct Waveform {
    /// Samples with their channels interleaved. Full scale is 1.
    pub samples: Vec<f32>,
    /// At least one.
    pub channels: usize,
    /// Samples a second in each channel.
    pub rate: u32,
}

impl Waveform {
    /// Borrows the audio.
    pub fn signal(&self) -> Signal<'_> {
        Signal { samples: &self.samples, channels: self.channels, rate: self.rate }
    }
}

/// The one rule that turns seconds into samples, or into frames at a frame rate: round to nearest.
///
/// Truncating would make 1.001 s at 16 kHz 16,015 samples, not 16,016.
pub fn seconds_to_samples(seconds: f64, rate: f64) -> u64 {
    (seconds * rate).round() as u64
}
