//! Generates test audio, wraps or encodes it, and reads it back.

use std::fs;
use std::io::Cursor;
use std::process::Command;

use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use wavefeed_dsp::{AudioReader, DecodeError, Decoder, FfmpegCache, Opened};

/// 16-bit audio with tones, noise, clicks and silence, to exercise every mode of a codec.
pub(crate) struct Audio {
    pub(crate) samples: Vec<i16>,
    pub(crate) rate: u32,
    pub(crate) channels: usize,
}

impl Audio {
    pub(crate) fn new(frames: usize, rate: u32, channels: usize) -> Self {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
        let sample = |index: usize| {
            let (time, channel) = ((index / channels) as f64 / f64::from(rate), index % channels);
            let pitch = 220.0 + 70.0 * channel as f64 + 9.0 * time;
            let tone = 8000.0 * (std::f64::consts::TAU * pitch * time).sin();
            match time % 2.0 {
                ..0.9 => tone + rng.random_range(-200.0..200.0),
                ..1.3 => tone + rng.random_range(-4000.0..4000.0),
                ..1.8 => 0.0,
                _ => tone,
            }
        };
        let samples = (0..frames * channels).map(sample).map(|sample| sample as i16).collect();
        Self { samples, rate, channels }
    }

    pub(crate) fn floats(&self) -> Vec<f32> {
        self.samples.iter().map(|&sample| f32::from(sample) / 32768.0).collect()
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        self.samples.iter().flat_map(|sample| sample.to_le_bytes()).collect()
    }

    /// A WAV file with a header of 44 bytes.
    pub(crate) fn wav(&self) -> Vec<u8> {
        wav(&format(1, self.channels as u16, self.rate, 16), &self.bytes())
    }

    /// Encodes the audio with ffmpeg. `options` must name the format.
    pub(crate) fn encode(&self, options: &str) -> Vec<u8> {
        ffmpeg(&self.wav(), &format!("{options} OUT"))
    }
}

pub(crate) fn chunk(id: &[u8; 4], body: &[u8]) -> Vec<u8> {
    let padding = vec![0; body.len() % 2];
    [id, &(body.len() as u32).to_le_bytes(), body, &padding].concat()
}

/// The body of a `fmt ` chunk.
pub(crate) fn format(tag: u16, channels: u16, rate: u32, bits: u16) -> Vec<u8> {
    let block = channels * bits.div_ceil(8);
    let halves = |pair: [u16; 2]| pair.map(u16::to_le_bytes).concat();
    let rates = [rate, rate.wrapping_mul(block.into())].map(u32::to_le_bytes).concat();
    [halves([tag, channels]), rates, halves([block, bits])].concat()
}

pub(crate) fn riff(chunks: &[Vec<u8>]) -> Vec<u8> {
    chunk(b"RIFF", &[b"WAVE".to_vec(), chunks.concat()].concat())
}

pub(crate) fn wav(format: &[u8], data: &[u8]) -> Vec<u8> {
    riff(&[chunk(b"fmt ", format), chunk(b"data", data)])
}

pub(crate) fn sphere(fields: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("NIST_1A\n   1024\n{fields}\nend_head\n");
    [format!("{header:1024}").as_bytes(), data].concat()
}

pub(crate) fn patched(file: &[u8], offset: usize, bytes: &[u8]) -> Vec<u8> {
    let mut file = file.to_vec();
    file[offset..offset + bytes.len()].copy_from_slice(bytes);
    file
}

/// A FLAC file whose header states another length.
pub(crate) fn with_flac_length(file: &[u8], frames: u32) -> Vec<u8> {
    patched(file, 22, &frames.to_be_bytes())
}

pub(crate) fn offset_of(file: &[u8], marker: &[u8]) -> usize {
    memchr::memmem::find(file, marker).unwrap()
}

/// Runs a command with `input` in the file `IN`. Returns the file `OUT`, or else standard output.
pub(crate) fn run(command: &str, input: &[u8]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("IN"), input).unwrap();
    let mut words = command.split_whitespace();
    let program = words.next().unwrap();
    let output = Command::new(program).args(words).current_dir(&folder).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    fs::read(folder.path().join("OUT")).unwrap_or(output.stdout)
}

pub(crate) fn ffmpeg(input: &[u8], options: &str) -> Vec<u8> {
    run(&format!("ffmpeg -v error -i IN -fflags +bitexact {options}"), input)
}

pub(crate) fn floats_from(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().map(|&sample| f32::from_le_bytes(sample)).collect()
}

pub(crate) fn ffmpeg_decode(file: &[u8]) -> Vec<f32> {
    floats_from(&ffmpeg(file, "-f f32le -"))
}

pub(crate) fn open(file: &[u8]) -> AudioReader {
    AudioReader::open(Cursor::new(file.to_vec()), None).unwrap()
}

pub(crate) fn try_decode(file: &[u8], stream: Option<usize>) -> Result<Vec<f32>, DecodeError> {
    let mut reader = AudioReader::open(Cursor::new(file.to_vec()), stream)?;
    let samples = reader.read(0, None)?;
    assert_eq!(samples.len() as u64, reader.frames()? * reader.channels() as u64);
    assert!(samples.capacity() >= samples.len() + 32);
    Ok(samples)
}

#[track_caller]
pub(crate) fn decode(file: &[u8]) -> Vec<f32> {
    try_decode(file, None).unwrap()
}

#[track_caller]
pub(crate) fn assert_refused(file: &[u8], words: &str, case: &str) {
    match try_decode(file, None) {
        Ok(samples) => panic!("{case}: gave {} samples", samples.len()),
        Err(error) => assert!(error.to_string().contains(words), "{case}: {error}"),
    }
}

#[track_caller]
pub(crate) fn assert_reads_as(file: &[u8], expected: &[f32], tolerance: f32, case: &str) {
    let actual = try_decode(file, None).unwrap_or_else(|error| panic!("{case}: {error}"));
    assert_eq!(actual.len(), expected.len(), "{case}");
    let worst = actual.iter().zip(expected).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
    assert!(worst <= tolerance, "{case}: off by {worst}");
}

/// The power of the error, as a fraction of the power of `expected`.
pub(crate) fn relative_error(actual: &[f32], expected: &[f32]) -> f32 {
    let error: f32 = actual.iter().zip(expected).map(|(a, b)| (a - b).powi(2)).sum();
    error / expected.iter().map(|sample| sample * sample).sum::<f32>()
}

/// Opens a file as a build does: with a built-in decoder, or else through ffmpeg.
pub(crate) fn open_any(file: &[u8], stream: Option<usize>) -> Result<AudioReader, DecodeError> {
    match AudioReader::open_any(Cursor::new(file.to_vec()), stream)? {
        Opened::BuiltIn(reader) => Ok(reader),
        Opened::NeedsFfmpeg(recording) => FfmpegCache::default().open(0, recording),
    }
}

pub(crate) fn decoder_of(file: &[u8]) -> Decoder {
    Decoder::of(Cursor::new(file.to_vec()), false)
}
