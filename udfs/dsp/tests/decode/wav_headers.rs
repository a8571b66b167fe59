//! WAV headers as programs really write them.

use std::io::{self, Read, Seek, SeekFrom};

use proptest::prelude::*;
use wavefeed_dsp::{AudioReader, DecodeError};

use crate::mutation::seeded;
use crate::support::*;

const RIFF_SIZE: usize = 4;
const DATA_SIZE: usize = 40;

fn with_sizes(file: &[u8], riff: u32, data: u32) -> Vec<u8> {
    patched(&patched(file, RIFF_SIZE, &riff.to_le_bytes()), DATA_SIZE, &data.to_le_bytes())
}

#[test]
fn a_placeholder_size_is_bounded_by_the_bytes_present() {
    let audio = Audio::new(1000, 8000, 1);
    for size in [0, 0x7fff_f000, 0x7fff_ffff, 0x8000_0000, u32::MAX - 1, u32::MAX] {
        let file = with_sizes(&audio.wav(), size, size);
        assert_eq!(open(&file).frames().unwrap(), 1000);
        assert_eq!(decode(&file).capacity(), 1032, "{size:#x}");
        assert_eq!(decode(&file), audio.floats());
    }
}

#[test]
fn a_riff_size_that_is_too_small_or_too_large_is_ignored() {
    let audio = Audio::new(1000, 8000, 1);
    for size in [0, 36, 2000, 9999] {
        assert_eq!(decode(&with_sizes(&audio.wav(), size, 2000)), audio.floats());
    }
}

#[test]
fn a_data_size_past_the_end_is_ignored_if_the_riff_size_shows_a_whole_file() {
    let audio = Audio::new(1000, 8000, 1);
    assert_eq!(decode(&with_sizes(&audio.wav(), 2036, 2044)), audio.floats());
}

#[test]
fn audio_past_a_size_that_was_never_updated_is_read() {
    let audio = Audio::new(4000, 8000, 1);
    assert_eq!(decode(&with_sizes(&audio.wav(), 1060, 1024)), audio.floats());
}

#[test]
fn chunks_padding_and_junk_after_the_samples_are_not_audio() {
    let audio = Audio::new(1000, 8000, 1);
    for trailer in [chunk(b"cue ", &[7; 3000]), vec![0; 4096], b"\r\n".to_vec()] {
        assert_eq!(decode(&[audio.wav(), trailer].concat()), audio.floats());
    }
    let empty = [wav(&format(1, 1, 8000, 16), &[]), chunk(b"LIST", b"INFO")].concat();
    assert_eq!(decode(&empty), []);
}

#[test]
fn a_float_format_chunk_of_40_bytes_is_read() {
    let samples = [0.25f32, -1.5, 1e-9];
    let long_format = [format(3, 1, 8000, 32), vec![22, 0], vec![0; 22]].concat();
    assert_eq!(decode(&wav(&long_format, &samples.map(f32::to_le_bytes).concat())), samples);
}

#[test]
fn chunks_may_come_in_any_order_and_lack_their_padding() {
    let audio = Audio::new(100, 8000, 1);
    let (fmt, data) = (chunk(b"fmt ", &format(1, 1, 8000, 16)), chunk(b"data", &audio.bytes()));
    let odd = chunk(b"note", b"abc");
    let unpadded = odd[..11].to_vec();
    for chunks in [[data.clone(), odd, fmt.clone()], [unpadded, fmt, data]] {
        assert_eq!(decode(&riff(&chunks)), audio.floats());
    }
}

#[test]
fn a_rate_or_channel_count_past_its_limit_is_refused() {
    for (channels, rate, words) in [
        (0, 8000, "channel count is 0"),
        (1025, 8000, "limits of 1 to 1024"),
        (1, 0, "sample rate is 0"),
        (1, 768_001, "limits of 1 to 768000"),
    ] {
        assert_refused(&wav(&format(1, channels, rate, 16), &[0; 4100]), words, words);
    }
    assert_eq!(decode(&wav(&format(1, 1024, 768_000, 16), &[0; 4096])).len(), 2048);
}

/// A header and then as many bytes of 0x40 as make up `len`.
struct HugeFile {
    header: Vec<u8>,
    len: u64,
    position: u64,
}

impl Read for HugeFile {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let header = self.header.get(self.position as usize..).unwrap_or_default();
        let count = header.chain(io::repeat(0x40)).take(self.len - self.position).read(out)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for HugeFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = if let SeekFrom::Start(offset) = to { offset } else { self.len };
        Ok(self.position)
    }
}

#[test]
fn a_file_whose_size_overflowed_is_read_in_segments_and_refused_whole() {
    let header = with_sizes(&wav(&format(1, 1, 16_000, 16), &[]), 1036, 1000);
    let file = HugeFile { header, len: 44 + 1000 + (1 << 32), position: 0 };
    let mut reader = AudioReader::open(file, None).unwrap();
    assert_eq!(reader.frames().unwrap(), 500 + (1 << 31));
    assert_eq!(reader.read(498 + (1 << 31), None).unwrap(), [f32::from(0x4040i16) / 32768.0; 2]);
    assert!(matches!(reader.read(0, None), Err(DecodeError::TooLong { .. })));
    assert!(matches!(reader.read(0, Some((1 << 30) - 255)), Err(DecodeError::TooLong { .. })));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_width_of_integer_is_scaled_to_one(
        bytes in 2usize..=8,
        channels in 1u16..6,
        samples in prop::collection::vec(any::<i16>(), 60),
        note in prop::collection::vec(any::<u8>(), 0..9),
    ) {
        let widen = |sample: &i16| [vec![0; bytes - 2], sample.to_le_bytes().to_vec()].concat();
        let data: Vec<u8> = samples.iter().flat_map(widen).collect();
        let fmt = chunk(b"fmt ", &format(1, channels, 8000, 8 * bytes as u16 - 3));
        let file = riff(&[fmt, chunk(b"note", &note), chunk(b"data", &data), chunk(b"note", &note)]);
        prop_assert_eq!(decode(&file), Audio { samples, rate: 8000, channels: 1 }.floats());
    }
}
