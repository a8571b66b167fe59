//! Audio kernels over plain slices: decoding, resampling, features and augmentation.

mod waveform;

pub use waveform::{Signal, Waveform, seconds_to_samples};
