//! The interface that the packet reader of every container implements.

use std::ops::Range;

use super::codec::Codec;
use crate::decode::error::Result;

/// The packets of one stream, in order.
pub(super) trait Packets: Send + Sync {
    /// Goes to the first packet. Called before any other method.
    fn rewind(&mut self) -> Result<()>;

    fn next(&mut self) -> Result<Option<Packet<'_>>>;

    /// Which of the `decoded` frames are neither delay nor padding. Called after the last packet.
    fn valid_range(&mut self, decoded: u64, codec: &Codec) -> Result<Range<u64>>;

    /// How long after the file's start the audio starts, once `delay_seconds` are trimmed from it.
    /// Called after the last packet.
    fn lead_seconds(&self, _delay_seconds: f64) -> f64 {
        0.0
    }
}

pub(super) struct Packet<'a> {
    pub(super) data: &'a [u8],
    /// The length in frames, if the container knows it better than [`Codec::frames_in`] does.
    pub(super) frames: Option<u64>,
    /// Only containers that can hold video place their packets by timestamps.
    pub(super) timestamp: Option<Timestamp>,
}

#[derive(Clone, Copy)]
pub(super) struct Timestamp {
    pub(super) seconds: f64,
    /// Whether the file has a video track that the audio must keep up with.
    pub(super) has_video: bool,
}
