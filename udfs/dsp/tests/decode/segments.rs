//! A segment is the same slice of a full read, whatever was read before it.

use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use wavefeed_dsp::AudioReader;

use crate::support::*;

fn assert_segments_are_slices(audio: &Audio, options: &str) {
    let file = audio.encode(options);
    let (full, mut reader) = (decode(&file), open(&file));
    let (channels, frames) = (reader.channels(), full.len() / reader.channels());
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(2);
    let scattered = (0..24).map(|_| (rng.random_range(0..frames), rng.random_range(1..3000)));
    let overlapping = (frames / 2..frames).step_by(1700).map(|start| (start, 5000));
    for (start, len) in scattered.chain(overlapping).chain([(0, 1), (frames - 1, 1), (0, frames)]) {
        let segment = reader.read(start as u64, Some(len as u64)).unwrap();
        let slice = &full[start * channels..(start + len).min(frames) * channels];
        let bits = bytemuck::cast_slice::<f32, u32>;
        assert!(bits(&segment) == bits(slice), "{options}: {len} frames from {start}");
    }
}

#[test]
fn a_segment_is_the_same_slice_of_a_full_read_in_every_codec() {
    let audio = Audio::new(6 * 24_000, 24_000, 2);
    for options in [
        "-c:a pcm_s24le -f wav",
        "-c:a adpcm_ms -f wav",
        "-c:a adpcm_ima_wav -f wav",
        "-c:a adpcm_ima_qt -f aiff",
        "-f flac",
        "-frame_size 32768 -f flac",
        "-c:a flac -f ogg",
        "-c:a alac -f ipod",
        "-c:a alac -f caf",
        "-f mp2",
        "-c:a libvorbis -f ogg",
        "-c:a libvorbis -f webm",
    ] {
        assert_segments_are_slices(&audio, options);
    }
}

#[test]
fn an_mp3_segment_starts_on_time_however_far_back_its_bits_are_kept() {
    let audio = Audio::new(4 * 24_000, 24_000, 2);
    for options in
        ["-ar 44100 -b:a 128k", "-ar 48000 -b:a 32k", "-b:a 8k", "-q:a 9", "-write_xing 0"]
    {
        assert_segments_are_slices(&audio, &format!("{options} -f mp3"));
    }
}

#[test]
fn codecs_with_unbounded_history_give_the_same_segments_across_their_restarts() {
    // Each of these has over 1,024 packets.
    let audio = Audio::new(24 * 8000, 8000, 1);
    for options in [
        "-c:a libopus -application voip -b:a 10k -compression_level 0 -f ogg",
        "-c:a libopus -frame_duration 5 -compression_level 0 -f webm",
        "-ar 48000 -c:a aac -aac_coder fast -b:a 24k -f ipod",
    ] {
        assert_segments_are_slices(&audio, options);
    }
}

#[test]
fn a_restart_leaves_no_mark_on_the_audio() {
    let audio = Audio::new(24 * 48_000, 48_000, 1);
    for options in
        ["-c:a libopus -compression_level 0 -f ogg", "-c:a aac -aac_coder fast -aac_pns 0 -f adts"]
    {
        let file = audio.encode(options);
        assert_reads_as(&file, &ffmpeg_decode(&file), 1e-3, options);
    }
}

#[test]
fn a_read_past_the_end_comes_back_short_by_exactly_the_overrun() {
    let audio = Audio::new(16_000, 16_000, 2);
    for format in ["wav", "flac", "mp3", "ogg"] {
        let mut reader = open(&audio.encode(&format!("-f {format}")));
        let mut frames = |start, len| reader.read(start, len).unwrap().len() / 2;
        assert_eq!(frames(0, Some(16_009)), 16_000, "{format}");
        assert_eq!(frames(15_000, Some(u64::MAX)), 1000, "{format}");
        assert_eq!(frames(15_000, None), 1000, "{format}");
        assert_eq!(frames(16_000, Some(10)), 0, "{format}");
        assert_eq!(frames(u64::MAX, None), 0, "{format}");
        assert_eq!(frames(100, Some(0)), 0, "{format}");
    }
}

#[test]
fn a_segment_does_not_decode_the_packets_far_before_it() {
    let audio = Audio::new(30 * 48_000, 48_000, 1);
    // Each file is damaged in a way that only decoding reveals.
    let mp3 = audio.encode("-b:a 64k -compression_level 9 -id3v2_version 0 -f mp3");
    let adts = audio.encode("-c:a aac -aac_coder fast -f adts");
    for (file, offset) in [(mp3, 10 * 192 + 4), (adts, 7)] {
        let broken = patched(&file, offset, &[0x5f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff]);
        assert!(try_decode(&broken, None).is_err());
        let segment = open(&broken).read(28 * 48_000, Some(4800)).unwrap();
        assert!(segment == decode(&file)[28 * 48_000..][..4800]);
    }
}

struct Counted {
    file: Cursor<Vec<u8>>,
    bytes_read: Arc<AtomicUsize>,
}

impl Read for Counted {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.bytes_read.fetch_add(out.len(), Relaxed);
        self.file.read(out)
    }
}

impl Seek for Counted {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}

/// The bytes that are read to get one-second segments, as a fraction of the file's size.
fn fraction_read(file: &[u8], starts: impl IntoIterator<Item = u64>) -> f64 {
    let bytes_read = Arc::new(AtomicUsize::new(0));
    let counted = Counted { file: Cursor::new(file.to_vec()), bytes_read: bytes_read.clone() };
    let mut reader = AudioReader::open(counted, None).unwrap();
    for start in starts {
        assert_eq!(reader.read(start, Some(48_000)).unwrap().len(), 48_000);
    }
    bytes_read.load(Relaxed) as f64 / file.len() as f64
}

#[test]
fn a_short_segment_of_a_long_lossless_file_reads_little_of_it() {
    let audio = Audio::new(120 * 48_000, 48_000, 1);
    for file in [audio.wav(), audio.encode("-compression_level 0 -f flac")] {
        let fraction = fraction_read(&file, [100 * 48_000]);
        assert!(fraction < 0.2, "{fraction}");
    }
}

#[test]
fn overlapping_segments_pass_over_a_compressed_file_once() {
    let audio = Audio::new(30 * 48_000, 48_000, 1);
    // An MP3 file is read once more, to count its frames.
    for (options, passes) in [("-f flac", 1.0), ("-b:a 320k -compression_level 9 -f mp3", 2.0)] {
        let fraction = fraction_read(&audio.encode(options), (0..29 * 48_000).step_by(7200));
        assert!(fraction < passes + 0.5, "{options}: {fraction}");
    }
}
