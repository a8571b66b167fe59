//! Why a recording cannot be read.

use std::io;

use symphonia::core::errors::Error as SymphoniaError;

const REMEDY: &str = "copy or download it again, or save what is left by converting it with ffmpeg";

pub(super) type Result<T, E = DecodeError> = std::result::Result<T, E>;

/// Why a recording cannot be read. Messages give the remedy and leave the path to the caller.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// The source failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file has no bytes.
    #[error("the file is empty; copy or download it again")]
    Empty,
    /// The file is not audio. The text says what the file is.
    #[error("the file is not audio but {0}")]
    NotAudio(&'static str),
    /// The file's format or codec, which the text names, is not supported.
    #[error("{0} is not supported; convert the file to FLAC or WAV, for example with ffmpeg")]
    Unsupported(String),
    /// The file's format or codec, which the text names, needs ffmpeg, and there is none.
    #[error("{0} is decoded with ffmpeg, which is not on PATH; install ffmpeg")]
    NoFfmpeg(String),
    /// ffmpeg failed on this file. The text says how.
    #[error("ffmpeg could not decode the file: {0}; check that it plays, and convert it to FLAC")]
    Ffmpeg(String),
    /// ffmpeg could not be started, which is no fault of the file.
    #[error("cannot run ffmpeg: {0}")]
    FfmpegCannotRun(io::Error),
    /// A temporary file could not be written, which is no fault of the file.
    #[error("cannot write a temporary file for ffmpeg: {0}")]
    Temporary(io::Error),
    /// The file ends early.
    #[error("the file is truncated: {0}; {REMEDY}")]
    Truncated(String),
    /// The file contradicts itself or fails a checksum.
    #[error("the file is damaged: {0}; {REMEDY}")]
    Damaged(String),
    /// The file has too few audio streams.
    #[error("there is no audio stream {wanted}: the file has {count}, and the first is stream 0")]
    NoSuchStream {
        /// The stream asked for.
        wanted: usize,
        /// How many there are.
        count: usize,
    },
    /// The rate or the channel count is zero or past its limit.
    #[error(
        "the {what} is {value}, outside the limits of 1 to {limit}; \
         replace the file if it is damaged, or else convert it"
    )]
    OutOfRange {
        /// "sample rate" or "channel count".
        what: &'static str,
        /// What the header says.
        value: u64,
        /// The largest supported value.
        limit: u64,
    },
    /// One read would pass the limit on decoded size.
    #[error(
        "{seconds} s of this recording would decode to over the limit of 4 GiB; \
         read it in shorter segments"
    )]
    TooLong {
        /// The length asked for.
        seconds: u64,
    },
}

pub(super) fn unsupported(what: impl Into<String>) -> DecodeError {
    DecodeError::Unsupported(what.into())
}

pub(super) fn truncated(how: impl Into<String>) -> DecodeError {
    DecodeError::Truncated(how.into())
}

pub(super) fn damaged(how: impl Into<String>) -> DecodeError {
    DecodeError::Damaged(how.into())
}

/// Not a `From`, which would make symphonia's version part of the public interface.
pub(super) fn from_symphonia(error: SymphoniaError) -> DecodeError {
    match error {
        SymphoniaError::IoError(error) => match error.downcast::<SourceFailed>() {
            Ok(SourceFailed(error)) => DecodeError::Io(error),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                truncated("it ends before its stream does")
            }
            Err(error) => damaged(error.to_string()),
        },
        SymphoniaError::Unsupported(what) => unsupported(format!("a feature of the file ({what})")),
        SymphoniaError::ResetRequired => unsupported("a chain of several Ogg files in one"),
        // symphonia says this of valid QuickTime PCM.
        SymphoniaError::DecodeError("isomp4: invalid number of channels") => {
            unsupported("PCM with over two channels in QuickTime")
        }
        SymphoniaError::DecodeError(how) => damaged(how),
        other => damaged(other.to_string()),
    }
}

/// Marks a real I/O error inside symphonia, which also reports bad data as I/O errors.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub(super) struct SourceFailed(pub(super) io::Error);
