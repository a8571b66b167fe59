//! The interface that the reader of every format implements.

use std::ops::Range;

use super::error::{DecodeError, Result};
use crate::waveform::MAX_RATE;

const MAX_CHANNELS: u64 = 1024;

/// One audio stream of a file. A track stays usable after an error or a panic.
pub(super) trait Track: Send + Sync {
    fn spec(&self) -> Spec;

    /// Whether decoding costs more than keeping a copy.
    fn is_compressed(&self) -> bool;

    /// The length, checked against the bytes present. Cheap after the first call.
    fn frames(&mut self) -> Result<u64>;

    /// Whether the container's timeline moves any audio. Valid after [`Self::frames`].
    fn is_moved(&self) -> bool {
        false
    }

    /// Appends exactly the frames of `span`, which lies within the length.
    fn append(&mut self, span: Range<u64>, out: &mut Vec<f32>) -> Result<()>;
}

/// A rate and a number of channels that are within the limits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Spec {
    pub(super) rate: u32,
    pub(super) channels: usize,
}

impl Spec {
    pub(super) fn new(rate: u64, channels: u64) -> Result<Self> {
        for (what, value, limit) in
            [("sample rate", rate, u64::from(MAX_RATE)), ("channel count", channels, MAX_CHANNELS)]
        {
            if !(1..=limit).contains(&value) {
                return Err(DecodeError::OutOfRange { what, value, limit });
            }
        }
        Ok(Self { rate: rate as u32, channels: channels as usize })
    }
}
