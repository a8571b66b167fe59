//! A FLAC decoder. [`frames`] finds each frame, and [`block`] decodes it.
//!
//! symphonia's FLAC decoder is linked too, for FLAC inside Ogg, MP4 and Matroska. Plain FLAC files
//! use this decoder for speed, because decoding is the largest cost of a build from FLAC. symphonia
//! reads Rice codes one by one, whereas this decoder reads several from each word and keeps its
//! predictions in registers. The `flac` target in `fuzz/` checks that the two decoders agree.

mod bits;
mod block;
mod frames;
mod subframe;

use std::ops::Range;

use super::error::{Result, damaged, truncated};
use super::quirks::is_placeholder;
use super::source::{Endian::Big, Source};
use super::track::{Spec, Track};
use block::Block;
pub use block::FlacDecoder;
pub(super) use frames::Header as FrameHeader;
use frames::{Frame, Frames};

const MAX_STATED_LENGTH: u64 = (1 << 36) - 1;

pub(super) struct Flac {
    frames: Frames,
    block: Block,
    /// The frame that the block holds.
    decoded: Option<Frame>,
    /// The position of the first frame, which is not 0 if the stream was cut from a longer one.
    origin: u64,
    length: u64,
    spec: Spec,
}

impl Flac {
    pub(super) fn open(mut source: Source) -> Result<Self> {
        let info = source.array::<34>(8)?;
        let packed = Big.uint(&info[10..18]);
        let spec = Spec::new(packed >> 44, (packed >> 41 & 7) + 1)?;
        let depth = (packed >> 36 & 31) + 1;
        let frame_bytes = depth.div_ceil(8) * spec.channels as u64;
        let stated_length = packed & MAX_STATED_LENGTH;

        let audio_start = metadata_end(&mut source)?;
        // No encoder makes a frame larger than twice the size of its raw samples.
        let max_bytes =
            (2 * Big.uint(&info[2..4]) * frame_bytes + 1024).max(Big.uint(&info[7..10]));
        let mut frames = Frames::new(source.slice(audio_start..u64::MAX), max_bytes as usize)?;
        let mut held = frames.extent(stated_length)?;
        // Sample numbers that are read as frame numbers give a length that the header contradicts.
        if held.end != stated_length {
            frames.detect_old_form()?;
            held = frames.extent(stated_length)?;
        }

        let is_unknown = stated_length == MAX_STATED_LENGTH
            || is_placeholder(stated_length)
            || is_placeholder(stated_length * frame_bytes);
        if held.end < stated_length && !is_unknown {
            let held = held.end;
            return Err(truncated(format!("it holds {held} of its {stated_length} samples")));
        }
        let length = held.end.saturating_sub(held.start);
        let block = Block::new(spec.channels, depth as u32);
        Ok(Self { frames, block, decoded: None, origin: held.start, length, spec })
    }

    /// Makes the block hold the frame that contains `position`.
    fn decode(&mut self, position: u64) -> Result<Frame> {
        let before = self.decoded.take().filter(|frame| frame.span.start <= position);
        if let Some(frame) = before.clone().filter(|frame| frame.span.contains(&position)) {
            return Ok(frame);
        }
        let Some(frame) = self.frames.containing(position, before)? else {
            let seconds = (position - self.origin) as f64 / f64::from(self.spec.rate);
            return Err(damaged(format!("the frame at {seconds:.2} s fails its checksum")));
        };
        self.block.decode(self.frames.bytes(&frame)?)?;
        Ok(frame)
    }
}

impl Track for Flac {
    fn spec(&self) -> Spec {
        self.spec
    }

    fn is_compressed(&self) -> bool {
        true
    }

    fn frames(&mut self) -> Result<u64> {
        Ok(self.length)
    }

    fn append(&mut self, span: Range<u64>, out: &mut Vec<f32>) -> Result<()> {
        let (mut position, end) = (span.start + self.origin, span.end + self.origin);
        while position < end {
            let frame = self.decode(position)?;
            let (first, until) = (frame.span.start, frame.span.end.min(end));
            self.block.append((position - first) as usize..(until - first) as usize, out);
            position = until;
            self.decoded = Some(frame);
        }
        Ok(())
    }
}

fn metadata_end(source: &mut Source) -> Result<u64> {
    let mut offset = 4;
    loop {
        let [kind, len @ ..] = source.array::<4>(offset)?;
        offset += 4 + Big.uint(&len);
        if offset > source.len() {
            return Err(truncated("it ends inside a header"));
        }
        if kind & 0x80 != 0 {
            return Ok(offset);
        }
    }
}
