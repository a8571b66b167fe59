//! Opens a recording's decoder, and separates decoding errors from storage outages.

use std::io::{self, Cursor};
use std::path::Path;

use wavefeed_dsp::{AudioReader, DecodeError, FfmpegCache, NeedsFfmpeg, Opened};
use wavefeed_files::{self as files, File, Outage, OutageWatch};
use wavefeed_tensor::{AudioRef, Deflated, Fault};
use xxhash_rust::xxh3::xxh3_128;

use super::embedded::Embedded;

/// An open recording.
pub(super) struct Reader {
    pub(super) decoder: AudioReader,
    watch: OutageWatch,
}

impl Reader {
    pub(super) fn open(
        audio: &AudioRef<'_>,
        embedded: &Embedded,
        ffmpeg: &FfmpegCache,
    ) -> Result<Self, Fault> {
        let stream = audio.stream.map(|stream| stream as usize);
        let unreadable = |cause| undecodable(audio, DecodeError::Io(cause));
        let (watch, opened) = match bytes_in_memory(audio, embedded).map_err(unreadable)? {
            Some(bytes) => {
                (OutageWatch::default(), AudioReader::open_any(Cursor::new(bytes), stream))
            }
            None => {
                let file = open_file(audio, embedded).map_err(unreadable)?;
                (file.watch(), AudioReader::open_any(file, stream))
            }
        };
        let decoder = opened.and_then(|opened| match opened {
            Opened::BuiltIn(decoder) => Ok(decoder),
            Opened::NeedsFfmpeg(recording) => through_ffmpeg(audio, recording, ffmpeg),
        });
        watch.check()?;
        Ok(Self { decoder: decoder.map_err(|cause| undecodable(audio, cause))?, watch })
    }

    /// Calls a decoder method that may read the file, and then checks for an outage.
    pub(super) fn with<T>(
        &mut self,
        audio: &AudioRef<'_>,
        call: impl FnOnce(&mut AudioReader) -> Result<T, DecodeError>,
    ) -> Result<T, Fault> {
        let result = call(&mut self.decoder);
        self.watch.check()?;
        result.map_err(|cause| undecodable(audio, cause))
    }
}

/// The file or the archive's member that a reference names.
pub(super) fn open_file(audio: &AudioRef<'_>, embedded: &Embedded) -> io::Result<File> {
    embedded.copies.open(Path::new(&*audio.path), audio.offset.zip(audio.size))
}

/// The bytes of a recording that is no plain byte range of its file: an embedded or deflated one.
pub(super) fn bytes_in_memory(
    audio: &AudioRef<'_>,
    embedded: &Embedded,
) -> io::Result<Option<Vec<u8>>> {
    match (audio.member.zip(audio.row), audio.extension.deflated) {
        (Some((column, row)), _) => embedded.read(&audio.path, column, row).map(Some),
        (None, Some(Deflated { size, crc32 })) => {
            open_file(audio, embedded)?.inflate(size, crc32).map(Some)
        }
        (None, None) => Ok(None),
    }
}

fn through_ffmpeg(
    audio: &AudioRef<'_>,
    recording: NeedsFfmpeg,
    cache: &FfmpegCache,
) -> Result<AudioReader, DecodeError> {
    // With the revision in the key, a file that changes is decoded again.
    let revision = files::info(Path::new(&*audio.path))?.revision;
    let key = (&audio.path, revision, audio.member, audio.offset, audio.row, audio.stream);
    cache.open(xxh3_128(format!("{key:?}").as_bytes()), recording)
}

/// The outage behind an error that is no fault of the file.
pub(super) fn outage_in(error: &DecodeError) -> Option<Outage> {
    match error {
        DecodeError::Io(cause) => Outage::of(cause),
        DecodeError::Temporary(_) => Some(Outage::new(error, "free some space or set TMPDIR, and")),
        DecodeError::FfmpegCannotRun(_) => {
            Some(Outage::new(error, "once `ffmpeg -version` works,"))
        }
        _ => None,
    }
}

fn undecodable(audio: &AudioRef<'_>, cause: DecodeError) -> Fault {
    match cause {
        _ if let Some(outage) = outage_in(&cause) => outage.into(),
        DecodeError::Io(error) if error.kind() == io::ErrorKind::NotFound => {
            Fault::Missing(audio.path.to_string())
        }
        cause => Fault::Undecodable { audio: audio.to_string(), cause },
    }
}
