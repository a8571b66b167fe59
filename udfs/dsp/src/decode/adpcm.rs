//! Four-bit ADPCM in blocks of a fixed size, each of which decodes on its own.
//!
//! This decoder rounds like the reference decoders and libsndfile. symphonia's decoder rounds
//! differently, and the difference accumulates along a block.

use std::ops::Range;

use super::error::{Result, damaged};
use super::pcm::I16_SCALE;
use super::source::Source;
use super::track::{Spec, Track};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum AdpcmKind {
    Microsoft,
    /// IMA as WAV stores it.
    Ima,
    /// IMA as AIFC and CAF store it, in [`APPLE_BLOCK_BYTES`] for each channel.
    AppleIma,
}

pub(super) const APPLE_BLOCK_BYTES: usize = 34;

impl AdpcmKind {
    /// The frames in a block of `bytes` bytes. The last block of a file may be short.
    fn frames_in(self, bytes: usize, channels: usize) -> usize {
        match self {
            Self::Microsoft => bytes.checked_sub(7 * channels).map_or(0, |n| 2 + 2 * n / channels),
            Self::Ima => (bytes / (4 * channels)).checked_sub(1).map_or(0, |words| 1 + 8 * words),
            Self::AppleIma => bytes / (APPLE_BLOCK_BYTES * channels) * 64,
        }
    }
}

pub(super) struct Adpcm {
    data: Source,
    spec: Spec,
    kind: AdpcmKind,
    block_bytes: usize,
    block_frames: u64,
    frames: u64,
}

impl Adpcm {
    /// `stated_frames` is used only if it trims nothing more than the last block's padding.
    pub(super) fn new(
        data: Source,
        spec: Spec,
        kind: AdpcmKind,
        block_bytes: usize,
        stated_frames: Option<u64>,
    ) -> Result<Self> {
        let block_frames = kind.frames_in(block_bytes, spec.channels) as u64;
        if block_frames == 0 {
            return Err(damaged(format!("ADPCM blocks of {block_bytes} bytes hold no samples")));
        }
        let (blocks, rest) = (data.len() / block_bytes as u64, data.len() % block_bytes as u64);
        // Most manifests are measured with libsndfile, which drops a short last Microsoft block.
        let rest = if kind == AdpcmKind::Microsoft { 0 } else { rest };
        let held = blocks * block_frames + kind.frames_in(rest as usize, spec.channels) as u64;
        let trimmed = stated_frames.filter(|&n| n > 0 && n <= held && held - n < block_frames);
        let frames = trimmed.unwrap_or(held);
        Ok(Self { data, spec, kind, block_bytes, block_frames, frames })
    }
}

impl Track for Adpcm {
    fn spec(&self) -> Spec {
        self.spec
    }

    fn is_compressed(&self) -> bool {
        true
    }

    fn frames(&mut self) -> Result<u64> {
        Ok(self.frames)
    }

    fn append(&mut self, span: Range<u64>, out: &mut Vec<f32>) -> Result<()> {
        let channels = self.spec.channels;
        let decode = match self.kind {
            AdpcmKind::Microsoft => decode_microsoft,
            AdpcmKind::Ima => decode_ima,
            AdpcmKind::AppleIma => decode_apple_ima,
        };
        let mut decoded = Vec::new();
        for index in span.start / self.block_frames..span.end.div_ceil(self.block_frames) {
            let block = self.data.up_to(index * self.block_bytes as u64, self.block_bytes)?;
            decoded.resize(self.kind.frames_in(block.len(), channels) * channels, 0);
            for channel in 0..channels {
                decode(block, channel, channels, &mut decoded)
                    .ok_or_else(|| damaged(format!("ADPCM block {index} has a bad header")))?;
            }
            let first = index * self.block_frames;
            let within = |frame: u64| frame.saturating_sub(first).min(self.block_frames) as usize;
            let wanted = &decoded[within(span.start) * channels..within(span.end) * channels];
            out.extend(wanted.iter().map(|&sample| f32::from(sample) * I16_SCALE));
        }
        Ok(())
    }
}

/// Writes one channel of interleaved `frames`.
fn scatter(
    samples: impl Iterator<Item = i32>,
    channel: usize,
    channels: usize,
    frames: &mut [i16],
) {
    for (frame, sample) in frames.chunks_exact_mut(channels).zip(samples) {
        frame[channel] = sample as i16;
    }
}

fn clip(sample: i32) -> i32 {
    sample.clamp(i16::MIN.into(), i16::MAX.into())
}

fn le_i16(bytes: &[u8], offset: usize) -> i32 {
    i16::from_le_bytes([bytes[offset], bytes[offset + 1]]).into()
}

fn decode_microsoft(block: &[u8], channel: usize, channels: usize, out: &mut [i16]) -> Option<()> {
    const WEIGHTS: [(i32, i32); 7] =
        [(256, 0), (512, -256), (0, 0), (192, 64), (240, 0), (460, -208), (392, -232)];
    /// Indexed by a code's magnitude, in units of 1/256.
    const STEP_GROWTH: [i32; 9] = [230, 230, 230, 230, 307, 409, 512, 614, 768];

    let &(last_weight, older_weight) = WEIGHTS.get(usize::from(block[channel]))?;
    let field = |index: usize| le_i16(block, channels + 2 * (index * channels + channel));
    let (mut step, mut last, mut older) = (field(0), field(1), field(2));
    let opening = [older, last];
    // The shifts extend the sign of each nibble.
    let codes =
        block[7 * channels..].iter().flat_map(|&byte| [byte as i8 >> 4, (byte as i8) << 4 >> 4]);
    let rest = codes.skip(channel).step_by(channels).map(|code| {
        let predicted = (last * last_weight + older * older_weight) >> 8;
        (older, last) = (last, clip(predicted + i32::from(code) * step));
        let growth = STEP_GROWTH[usize::from(code.unsigned_abs())];
        step = ((growth * step) >> 8).clamp(16, i32::MAX / 768);
        last
    });
    scatter(opening.into_iter().chain(rest), channel, channels, out);
    Some(())
}

fn decode_ima(block: &[u8], channel: usize, channels: usize, out: &mut [i16]) -> Option<()> {
    let mut words = block.chunks_exact(4).skip(channel).step_by(channels);
    let header = words.next()?;
    let first = le_i16(header, 0);
    let rest = ima_samples(first, header[2], words.flatten())?;
    scatter(std::iter::once(first).chain(rest), channel, channels, out);
    Some(())
}

fn decode_apple_ima(block: &[u8], channel: usize, channels: usize, out: &mut [i16]) -> Option<()> {
    let ([high, low], codes) =
        block.chunks_exact(APPLE_BLOCK_BYTES).nth(channel)?.split_first_chunk()?;
    let before = i16::from_be_bytes([*high, low & 0x80]).into();
    scatter(ima_samples(before, low & 0x7f, codes.iter())?, channel, channels, out);
    Some(())
}

/// The samples that follow `sample`, or `None` if the step's index is out of range.
fn ima_samples<'a>(
    mut sample: i32,
    step_index: u8,
    bytes: impl Iterator<Item = &'a u8>,
) -> Option<impl Iterator<Item = i32>> {
    const INDEX_CHANGE: [isize; 8] = [-1, -1, -1, -1, 2, 4, 6, 8];
    const STEPS: [i32; 89] = [
        7, 8, 9, 10, 11, 12, 13, 14, 16, 17, 19, 21, 23, 25, 28, 31, 34, 37, 41, 45, 50, 55, 60,
        66, 73, 80, 88, 97, 107, 118, 130, 143, 157, 173, 190, 209, 230, 253, 279, 307, 337, 371,
        408, 449, 494, 544, 598, 658, 724, 796, 876, 963, 1060, 1166, 1282, 1411, 1552, 1707, 1878,
        2066, 2272, 2499, 2749, 3024, 3327, 3660, 4026, 4428, 4871, 5358, 5894, 6484, 7132, 7845,
        8630, 9493, 10442, 11487, 12635, 13899, 15289, 16818, 18500, 20350, 22385, 24623, 27086,
        29794, 32767,
    ];

    let mut index = Some(usize::from(step_index)).filter(|&index| index < STEPS.len())?;
    Some(bytes.flat_map(|&byte| [byte & 15, byte >> 4]).map(move |code| {
        let (step, bit) = (STEPS[index], |n: u8| i32::from(code >> n & 1));
        let change = bit(2) * step + bit(1) * (step >> 1) + bit(0) * (step >> 2) + (step >> 3);
        sample = clip(if bit(3) == 0 { sample + change } else { sample - change });
        index =
            index.saturating_add_signed(INDEX_CHANGE[usize::from(code & 7)]).min(STEPS.len() - 1);
        sample
    }))
}
