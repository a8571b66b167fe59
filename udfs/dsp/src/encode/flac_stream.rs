//! Encodes 16-bit samples as FLAC one block at a time, for a writer that cannot seek back.

use std::io;

use flacenc::bitsink::ByteSink;
use flacenc::component::{BitRepr, StreamInfo};
use flacenc::config::Encoder;
use flacenc::error::{Verified, Verify};
use flacenc::source::{Fill, FrameBuf};

use super::flac::{BLOCK, MAX_CHANNELS, MAX_RATE, failed};

/// The stream's header has 20 bits for the rate.
const RATE_LIMIT: u32 = 1 << 20;

/// No frame's header can state this rate, so frames with it defer to the stream's header. It stands
/// in for the rates that flacenc refuses.
const UNSTATED_RATE: u32 = 95_999;

/// The reference encoder's default. A higher order saves few bytes, and slows every read.
const PREDICTOR_ORDER: usize = 8;

/// Writes a FLAC file as its [header](Self::header) and then one FLAC frame for each block.
pub struct FlacEncoder {
    config: Verified<Encoder>,
    info: StreamInfo,
    rate: u32,
    samples: FrameBuf,
    encoded: ByteSink,
    blocks: usize,
}

impl FlacEncoder {
    /// The samples of each channel in every block but the last.
    pub const BLOCK: usize = BLOCK;

    /// The size of the [header](Self::header).
    pub const HEADER_BYTES: usize = 42;

    /// Whether FLAC can hold audio of this rate and with this many channels.
    pub fn takes(rate: u32, channels: usize) -> bool {
        rate < RATE_LIMIT && channels <= MAX_CHANNELS
    }

    /// An encoder for audio that FLAC [takes](Self::takes).
    pub fn new(rate: u32, channels: usize) -> io::Result<Self> {
        let mut config = Encoder::default();
        config.subframe_coding.qlpc.lpc_order = PREDICTOR_ORDER;
        let config = config.into_verified().map_err(|(_, cause)| failed(cause))?;
        let stated = if rate > MAX_RATE { UNSTATED_RATE } else { rate };
        let info = StreamInfo::new(stated as usize, channels, 16).map_err(failed)?;
        let samples = FrameBuf::with_size(channels, BLOCK).map_err(failed)?;
        Ok(Self { config, info, rate, samples, encoded: ByteSink::new(), blocks: 0 })
    }

    /// The start of a file with this many samples in each channel (RFC 9639, section 8.2). The
    /// sizes of its frames and its MD5 are not known yet, which zeros say.
    pub fn header(&self, length: usize) -> [u8; Self::HEADER_BYTES] {
        let channels = self.info.channels() as u64;
        let packed = u64::from(self.rate) << 44 | (channels - 1) << 41 | 15 << 36 | length as u64;
        let mut header = [0; Self::HEADER_BYTES];
        header[..8].copy_from_slice(b"fLaC\x80\0\0\x22");
        header[8..12].copy_from_slice([(BLOCK as u16).to_be_bytes(); 2].as_flattened());
        header[18..26].copy_from_slice(&packed.to_be_bytes());
        header
    }

    /// Encodes the next block, given as interleaved little-endian samples.
    pub fn encode(&mut self, block: &[u8]) -> io::Result<&[u8]> {
        self.samples.fill_le_bytes(block, size_of::<i16>()).map_err(failed)?;
        let frame =
            flacenc::encode_fixed_size_frame(&self.config, &self.samples, self.blocks, &self.info);
        self.encoded.clear();
        frame.map_err(failed)?.write(&mut self.encoded).map_err(failed)?;
        self.blocks += 1;
        Ok(self.encoded.as_slice())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use rand::Rng;

    use super::*;
    use crate::testing::rng;
    use crate::{AudioReader, FlacDecoder};

    #[test]
    fn blocks_decode_singly_and_make_a_file_together() {
        let mut rng = rng(0);
        for case in 0..200 {
            let rate = [1, 16_000, 44_101, 96_000, 192_000, 250_001][rng.random_range(0..6)];
            let channels = [1, 1, 2, 2, 3, 8][rng.random_range(0..6)];
            let length = [1, 2, 15, 63, 64, 65, 4095, 4096, 4097, 9000][rng.random_range(0..10)];
            let quieter = rng.random_range(0..16);
            let sample = |at: usize| match case % 5 {
                0 => rng.random::<i16>() >> quieter,
                1 => ((at as f32 * 0.01).sin() * 32767.0) as i16 >> quieter,
                2 => [i16::MIN, i16::MAX][at / (1 + case % 3) % 2],
                3 => i16::MAX * i16::from(at % 4096 == case % 7),
                _ => i16::MIN >> quieter,
            };
            let samples: Vec<i16> = (0..length * channels).map(sample).collect();

            let mut encoder = FlacEncoder::new(rate, channels).unwrap();
            let (mut file, mut decoder) =
                (encoder.header(length).to_vec(), FlacDecoder::new(channels));
            for block in samples.chunks(BLOCK * channels).map(bytemuck::cast_slice::<_, u8>) {
                let frame = encoder.encode(block).unwrap();
                file.extend_from_slice(frame);
                let first = rng.random_range(0..block.len() / (2 * channels));
                let mut rest = vec![0; block.len() - 2 * channels * first];
                decoder.decode(frame, first, &mut rest).unwrap();
                assert!(block.ends_with(&rest), "case {case}");
                assert!(decoder.decode(frame, first + 1, &mut rest).is_err());
            }

            assert!(file.len() <= samples.len() * 9 / 4 + 100, "case {case}: {}", file.len());
            let mut reader = AudioReader::open(Cursor::new(file), None).unwrap();
            assert_eq!((reader.rate(), reader.channels()), (rate, channels));
            let read = reader.read(0, None).unwrap();
            assert!(read.iter().map(|it| (it * 32768.0) as i16).eq(samples), "case {case}");
        }
    }
}
