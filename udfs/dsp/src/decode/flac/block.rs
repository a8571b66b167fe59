//! The samples of one frame.

use std::ops::Range;

use multiversion::multiversion;

use super::bits::Bits;
use super::frames::Header;
use super::subframe;
use crate::decode::error::{Result, damaged};
use crate::decode::pcm::{I32_SCALE, grow};
use crate::decode::planes;

const CHECKSUM_BYTES: usize = 2;

// The channel layouts in which one of two channels stores their difference.
const LEFT_SIDE: u8 = 8;
const SIDE_RIGHT: u8 = 9;
const MID_SIDE: u8 = 10;

pub(super) struct Block {
    channels: usize,
    /// The stream's bits per sample, used for frames whose header omits the depth.
    stream_depth: u32,
    depth: u32,
    /// One channel after another.
    samples: Vec<i64>,
}

impl Block {
    pub(super) fn new(channels: usize, depth: u32) -> Self {
        Self { channels, stream_depth: depth, depth, samples: Vec::new() }
    }

    /// Decodes `frame`, which runs from the frame's header to its checksum.
    pub(super) fn decode(&mut self, frame: &[u8]) -> Result<()> {
        let wrong = || damaged("a frame's header does not match the stream");
        let header = Header::parse(frame).ok_or_else(wrong)?;
        let depths = [self.stream_depth, 8, 12, 0, 16, 20, 24, 32];
        let (layout, len) = (frame[3] >> 4, header.len as usize);
        self.depth = depths[usize::from(frame[3] >> 1 & 7)];
        if self.depth == 0 || layout > MID_SIDE || usize::from(header.channels) != self.channels {
            return Err(wrong());
        }

        let body = frame.get(header.bytes..frame.len() - CHECKSUM_BYTES).ok_or_else(wrong)?;
        let mut bits = Bits::new(body);
        self.samples.resize(len * self.channels, 0);
        for (channel, samples) in self.samples.chunks_exact_mut(len).enumerate() {
            let is_side = matches!((layout, channel), (LEFT_SIDE | MID_SIDE, 1) | (SIDE_RIGHT, 0));
            subframe::decode(&mut bits, self.depth + u32::from(is_side), samples)?;
        }
        let (first, second) = self.samples.split_at_mut(len);
        restore_stereo(layout, first, second);
        Ok(())
    }

    /// Appends a range of the decoded samples to `out`, interleaved.
    pub(super) fn append(&self, frames: Range<usize>, out: &mut Vec<f32>) {
        let out = grow(out, frames.len() * self.channels);
        interleave(self, frames, out);
    }
}

/// Decodes single frames of 16-bit FLAC, for a caller that has found and checked them itself.
pub struct FlacDecoder(Block);

impl FlacDecoder {
    /// A decoder for frames with this many channels.
    pub fn new(channels: usize) -> Self {
        Self(Block::new(channels, 16))
    }

    /// Fills `out` with the frame's interleaved little-endian samples, from sample `first` of each
    /// channel.
    pub fn decode(&mut self, frame: &[u8], first: usize, out: &mut [u8]) -> Result<()> {
        let (block, out) = (&mut self.0, out.as_chunks_mut().0);
        block.decode(frame)?;
        if first * block.channels + out.len() > block.samples.len() {
            return Err(damaged("a frame has too few samples"));
        }
        interleave_i16(block, first..first + out.len() / block.channels, out);
        Ok(())
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn restore_stereo(layout: u8, first: &mut [i64], second: &mut [i64]) {
    let pairs = first.iter_mut().zip(second);
    match layout {
        LEFT_SIDE => pairs.for_each(|(left, side)| *side = left.wrapping_sub(*side)),
        SIDE_RIGHT => pairs.for_each(|(side, right)| *side = side.wrapping_add(*right)),
        MID_SIDE => pairs.for_each(|(mid, side)| {
            let sum = *mid << 1 | *side & 1;
            (*mid, *side) = (sum.wrapping_add(*side) >> 1, sum.wrapping_sub(*side) >> 1);
        }),
        _ => {}
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn interleave(block: &Block, frames: Range<usize>, out: &mut [f32]) {
    let (len, shift) = (block.samples.len() / block.channels, 32 - block.depth);
    let plane = |channel: usize| &block.samples[channel * len..][frames.clone()];
    let convert = |sample: i64| ((sample as i32) << shift) as f32 * I32_SCALE;
    planes::interleave(block.channels, plane, convert, out);
}

#[multiversion(targets("x86_64+avx2"))]
fn interleave_i16(block: &Block, frames: Range<usize>, out: &mut [[u8; 2]]) {
    let len = block.samples.len() / block.channels;
    let plane = |channel: usize| &block.samples[channel * len..][frames.clone()];
    planes::interleave(block.channels, plane, |sample: i64| (sample as i16).to_le_bytes(), out);
}
