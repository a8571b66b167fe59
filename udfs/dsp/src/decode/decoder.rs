//! Says which decoder a file needs, so that a build can key its cells by that decoder.

use std::io::{Read, Seek};

use super::error::DecodeError;
use super::packets::starts_with_mpeg_frame;
use super::quirks::id3v2_len;
use super::sniff::without_id3;
use super::source::Source;
use super::{AudioReader, Opened};

/// No more streams of one file are examined.
const MAX_STREAMS: usize = 64;

/// What a recording's samples depend on, other than its bytes. Later variants take precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Decoder {
    /// A built-in decoder, whose packets follow each other. Unreadable files count as this too.
    BuiltIn,
    /// A built-in decoder, with audio that the container's timeline moves.
    Timeline,
    /// The `ffmpeg` on `PATH`.
    Ffmpeg,
}

impl Decoder {
    /// Whether a file's first bytes show that it needs only [`Self::BuiltIn`]. This covers the
    /// commonest files: FLAC, MPEG audio, and WAV with plain samples.
    pub fn is_plain(head: &[u8]) -> bool {
        let head = head.get(id3v2_len(head).unwrap_or(0) as usize..).unwrap_or_default();
        // The format tag and the bits per sample of a `fmt ` chunk that comes first.
        let is_plain_wav = head.starts_with(b"RIFF")
            && head.get(8..16) == Some(b"WAVEfmt ")
            && matches!(
                (head.get(20..22), head.get(34..36)),
                (Some([1 | 6 | 7, 0]), Some([8 | 16 | 24 | 32, 0])) | (Some([3, 0]), Some([32, 0]))
            );
        is_plain_wav || head.starts_with(b"fLaC") || starts_with_mpeg_frame(head)
    }

    /// The decoder of a file's default stream or, with `any_stream`, the greatest of all streams.
    /// ffmpeg is not run.
    pub fn of(source: impl Read + Seek + Send + Sync + 'static, any_stream: bool) -> Self {
        let opened = Source::new(source).map_err(DecodeError::from).and_then(without_id3);
        let Ok(mut source) = opened else { return Self::BuiltIn };
        if source.at_least(0, 1).is_ok_and(Self::is_plain) {
            return Self::BuiltIn;
        }
        let of_stream = |stream| match AudioReader::open_source(source.clone(), stream) {
            Ok(Opened::NeedsFfmpeg(_)) => Some(Self::Ffmpeg),
            Ok(Opened::BuiltIn(reader)) if reader.track.is_moved() => Some(Self::Timeline),
            Err(DecodeError::NoSuchStream { .. }) => None,
            _ => Some(Self::BuiltIn),
        };
        let mut greatest = of_stream(None).unwrap_or(Self::BuiltIn);
        for stream in (0..MAX_STREAMS).filter(|_| any_stream) {
            match (greatest != Self::Ffmpeg).then(|| of_stream(Some(stream))).flatten() {
                Some(decoder) => greatest = greatest.max(decoder),
                None => break,
            }
        }
        greatest
    }
}
