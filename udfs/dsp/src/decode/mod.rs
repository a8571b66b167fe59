//! Reads any span of an audio file as interleaved `f32`.
//!
//! [`sniff`] detects the format from the first bytes and picks one of three ways to read the file:
//!
//! - Samples of a fixed size ([`pcm`], [`adpcm`]) are found by arithmetic on what [`headers`] says.
//! - [`flac`] numbers its frames, so they are found by bisection.
//! - All other codecs are a run of [`packets`], which are counted without being decoded.
//!
//! All three give the same bits for a frame, whatever was read before. Whatever they do not
//! support is decoded by [`ffmpeg`].

mod adpcm;
mod decoder;
mod error;
mod ffmpeg;
mod flac;
mod headers;
mod last_span;
mod packets;
mod pcm;
mod planes;
mod quirks;
mod sniff;
mod source;
mod track;

use std::io::{Read, Seek};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use decoder::Decoder;
pub use error::DecodeError;
use error::Result;
pub use ffmpeg::{FfmpegCache, NeedsFfmpeg, ffmpeg_version};
pub use flac::FlacDecoder;
use last_span::LastSpan;
use source::Source;
use track::{Spec, Track};

use crate::output;

/// The largest result of one read.
const MAX_READ_BYTES: u64 = (4 << 30) - 1024;
/// Caps the initial allocation by the file's size. Audio that compresses better grows the buffer.
const RESERVED_SAMPLES_PER_BYTE: u64 = 128;

/// An open recording, from which spans can be read in any order.
///
/// A span equals the same slice of a full read, bit for bit. Reading spans in order of their start
/// decodes each packet once, even where they overlap.
pub struct AudioReader {
    track: Box<dyn Track>,
    spec: Spec,
    file_bytes: u64,
    last_span: LastSpan,
}

/// The result of [`AudioReader::open_any`].
pub enum Opened {
    /// A built-in decoder reads the recording.
    BuiltIn(AudioReader),
    /// The built-in decoders do not support the recording.
    NeedsFfmpeg(NeedsFfmpeg),
}

impl AudioReader {
    /// The largest span that is kept for overlapping reads. The buffer holds at most twice as much.
    pub const KEPT_SAMPLES: u64 = 8 << 20;

    /// Opens a recording with a built-in decoder, and detects its format from its content.
    ///
    /// `stream` picks one of the container's audio streams, counted from 0; `None` is its default.
    pub fn open(
        source: impl Read + Seek + Send + Sync + 'static,
        stream: Option<usize>,
    ) -> Result<Self, DecodeError> {
        Self::built_in(Source::new(source)?, stream)
    }

    /// As [`Self::open`], but also checks the length, and hands back a recording that needs ffmpeg.
    /// A damaged or truncated file is an error, whatever ffmpeg would make of it.
    pub fn open_any(
        source: impl Read + Seek + Send + Sync + 'static,
        stream: Option<usize>,
    ) -> Result<Opened, DecodeError> {
        Self::open_source(Source::new(source)?, stream)
    }

    fn open_source(source: Source, stream: Option<usize>) -> Result<Opened> {
        // Counting the packets is what finds chained Ogg and undeclared HE-AAC.
        let counted = |mut reader: Self| reader.frames().map(|_| reader);
        match Self::built_in(source.clone(), stream).and_then(counted) {
            Err(DecodeError::Unsupported(what)) => {
                NeedsFfmpeg::new(source, stream, what).map(Opened::NeedsFfmpeg)
            }
            reader => reader.map(Opened::BuiltIn),
        }
    }

    fn built_in(source: Source, stream: Option<usize>) -> Result<Self> {
        let file_bytes = source.len();
        let track = without_panics(|| sniff::open(source, stream))?;
        Ok(Self { spec: track.spec(), track, file_bytes, last_span: LastSpan::default() })
    }

    /// Samples a second in each channel.
    pub fn rate(&self) -> u32 {
        self.spec.rate
    }

    /// At least one.
    pub fn channels(&self) -> usize {
        self.spec.channels
    }

    /// Samples in each channel without the encoder's delay and padding: the length of a full read.
    pub fn frames(&mut self) -> Result<u64, DecodeError> {
        without_panics(|| self.track.frames())
    }

    /// Reads `frames` frames from frame `start`, or all the rest, with their channels interleaved.
    ///
    /// The result is short or empty only where the recording ends. It has spare capacity for 32
    /// more samples.
    pub fn read(&mut self, start: u64, frames: Option<u64>) -> Result<Vec<f32>, DecodeError> {
        let length = self.frames()?;
        let end = frames.map_or(length, |frames| start.saturating_add(frames).min(length));
        let span = start.min(end)..end;
        let samples = self.checked_samples(&span)?;
        let reserved = samples.min(self.file_bytes.saturating_mul(RESERVED_SAMPLES_PER_BYTE));
        let mut out = output::with_capacity(reserved as usize);

        let is_part = !span.is_empty() && span != (0..length);
        without_panics(|| {
            if is_part && self.track.is_compressed() && samples <= Self::KEPT_SAMPLES {
                out.extend_from_slice(self.last_span.read(&mut *self.track, span)?);
                Ok(())
            } else {
                self.track.append(span, &mut out)
            }
        })?;
        out.reserve_exact(output::SPARE_CAPACITY);
        Ok(out)
    }

    fn checked_samples(&self, span: &Range<u64>) -> Result<u64> {
        let frames = span.end - span.start;
        let samples = frames.saturating_mul(self.spec.channels as u64);
        if samples > MAX_READ_BYTES / size_of::<f32>() as u64 {
            return Err(DecodeError::TooLong { seconds: frames / u64::from(self.spec.rate) });
        }
        Ok(samples)
    }
}

/// A codec that panics on a bad file must cost one row, not the whole build.
fn without_panics<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(error::damaged("the decoder crashed while reading it")))
}
