//! Encodes audio as FLAC.

use std::fmt::Display;
use std::io;

use flacenc::bitsink::ByteSink;
use flacenc::component::{BitRepr, Stream, StreamInfo};
use flacenc::config::Encoder;
use flacenc::error::Verify;
use flacenc::source::{Context, Fill, FrameBuf};

use crate::Signal;

/// The samples of each channel in one frame, as the reference encoder has it.
pub(super) const BLOCK: usize = 4096;

/// The highest rate that flacenc takes.
pub(super) const MAX_RATE: u32 = 96_000;

pub(super) const MAX_CHANNELS: usize = 8;

/// The width of an integer sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BitDepth {
    /// 16 bits.
    Sixteen = 16,
    /// 24 bits.
    TwentyFour = 24,
}

impl BitDepth {
    /// The lowest depth that holds every sample exactly, if any does.
    pub fn exact_for(samples: &[f32]) -> Option<Self> {
        let holds = |depth: &Self| {
            samples.iter().all(|&it| depth.code(it) as f32 == it * depth.full_scale())
        };
        [Self::Sixteen, Self::TwentyFour].into_iter().find(holds)
    }

    fn full_scale(self) -> f32 {
        (1 << (self as u32 - 1)) as f32
    }

    /// The nearest integer sample.
    fn code(self, sample: f32) -> i32 {
        let scaled = f64::from(sample * self.full_scale());
        let limit = self.full_scale() as i32;
        ((scaled + 0.5f64.copysign(scaled)) as i32).clamp(-limit, limit - 1)
    }
}

/// Whether [`encode_flac`] takes audio of this rate and with this many channels.
pub fn fits_flac(wave: Signal<'_>) -> bool {
    wave.rate <= MAX_RATE && wave.channels <= MAX_CHANNELS
}

/// Encodes a waveform as a FLAC file, rounded to `depth` and cut off at full scale.
pub fn encode_flac(wave: Signal<'_>, depth: BitDepth) -> io::Result<Vec<u8>> {
    let (bits, width) = (depth as usize, depth as usize / 8);
    let mut config = Encoder::default();
    // flacenc's Rice codes are too short for loud 24-bit noise, which then takes up to a hundred
    // bits a sample. It checks the real size of a linear predictor's frame, but not of a fixed one's.
    config.subframe_coding.use_fixed = depth == BitDepth::Sixteen;
    let config = config.into_verified().map_err(|(_, cause)| failed(cause))?;
    let mut info = StreamInfo::new(wave.rate as usize, wave.channels, bits).map_err(failed)?;
    let block = FrameBuf::with_size(wave.channels, BLOCK).map_err(failed)?;
    let mut input = (block, Context::new(bits, wave.channels));

    // Frames are written one by one, because flacenc holds one in eight bytes a sample.
    let (mut frames, mut bytes) = (ByteSink::new(), Vec::new());
    for (number, samples) in wave.samples.chunks(BLOCK * wave.channels).enumerate() {
        bytes.clear();
        for &sample in samples {
            bytes.extend_from_slice(&depth.code(sample).to_le_bytes()[..width]);
        }
        input.fill_le_bytes(&bytes, width).map_err(failed)?;
        let frame =
            flacenc::encode_fixed_size_frame(&config, &input.0, number, &info).map_err(failed)?;
        frame.write(&mut frames).map_err(failed)?;
        info.update_frame_info(&frame);
    }
    // The last frame does not count: two sizes would declare a stream of variable frames.
    info.set_block_sizes(BLOCK, BLOCK).map_err(failed)?;
    info.set_md5_digest(&input.1.md5_digest());

    let mut header = ByteSink::new();
    Stream::with_stream_info(info).write(&mut header).map_err(failed)?;
    Ok([header.as_slice(), frames.as_slice()].concat())
}

pub(super) fn failed(cause: impl Display) -> io::Error {
    io::Error::other(format!("cannot encode FLAC: {cause}"))
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use rand::Rng;

    use super::*;
    use crate::AudioReader;
    use crate::testing::{RATE, mono, rng};

    #[test]
    fn the_exact_depth_is_the_lowest_that_holds_every_sample() {
        let step = 0.5f32.powi(23);
        for (sample, depth) in [
            (-1.0, Some(BitDepth::Sixteen)),
            (1.0 - 256.0 * step, Some(BitDepth::Sixteen)),
            (1.0 - step, Some(BitDepth::TwentyFour)),
            (step / 2.0, None),
            (1.0, None),
            (f32::NAN, None),
        ] {
            assert_eq!(BitDepth::exact_for(&[0.0, sample]), depth, "{sample}");
        }
    }

    #[test]
    fn any_shape_of_signal_comes_back_exactly_and_never_grows() {
        let mut rng = rng(0);
        for case in 0..240 {
            let depth = [BitDepth::Sixteen, BitDepth::TwentyFour][case % 2];
            let channels = [1, 1, 2, 2, 3, 8][rng.random_range(0..6)];
            let frames = [1, 2, 63, 64, 65, 4095, 4096, 4097, 9000][rng.random_range(0..9)];
            let (limit, level) = (depth.full_scale(), 0.5f32.powi(rng.random_range(0..16)));
            let mut sample = |at: usize| match case / 2 % 5 {
                0 => rng.random_range(-1.0..1.0) * level,
                1 => (at as f32 * 0.01).sin() * level,
                2 => [-1.0, 1.0][at / (1 + case % 3) % 2],
                3 => f32::from(at % 4096 == case % 7),
                _ => -level,
            };
            let samples: Vec<_> =
                (0..frames * channels).map(|at| depth.code(sample(at)) as f32 / limit).collect();
            let wave = Signal { channels, ..mono(&samples) };

            let file = encode_flac(wave, depth).unwrap();
            let plain = samples.len() * depth as usize / 8;
            assert!(file.len() <= plain + plain / 8 + 100, "case {case}: {} bytes", file.len());
            let mut reader = AudioReader::open(Cursor::new(file), None).unwrap();
            assert_eq!((reader.rate(), reader.channels()), (RATE, channels));
            assert!(reader.read(0, None).unwrap() == samples, "case {case}");
        }
    }
}
