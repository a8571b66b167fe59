//! Opens a recording's decoder, and separates decoding errors from storage outages.

use std::io::{self, Cursor};
use std::path::Path;

use wavefeed_dsp::{AudioReader, DecodeError};
use wavefeed_files::{File, Outage, OutageWatch};
use wavefeed_tensor::{AudioRef, Fault};

use super::embedded::Embedded;

/// An open recording.
pub(super) struct Reader {
    pub(super) decoder: AudioReader,
    watch: OutageWatch,
}

impl Reader {
    pub(super) fn open(audio: &AudioRef<'_>, embedded: &Embedded) -> Result<Self, Fault> {
        let stream = audio.stream.map(|stream| stream as usize);
        let unreadable = |cause| undecodable(audio, DecodeError::Io(cause));
        let (watch, decoder) = match audio.member.zip(audio.row) {
            Some((column, row)) => {
                let bytes = embedded.read(&audio.path, column, row).map_err(unreadable)?;
                (OutageWatch::default(), AudioReader::open(Cursor::new(bytes), stream))
            }
            None => {
                let file = File::open_member(Path::new(&*audio.path), audio.offset.zip(audio.size))
                    .map_err(unreadable)?;
                (file.watch(), AudioReader::open(file, stream))
            }
        };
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

fn undecodable(audio: &AudioRef<'_>, cause: DecodeError) -> Fault {
    match cause {
        DecodeError::Io(ref error) if let Some(outage) = Outage::of(error) => outage.into(),
        DecodeError::Io(error) if error.kind() == io::ErrorKind::NotFound => {
            Fault::Missing(audio.path.to_string())
        }
        cause => Fault::Undecodable { audio: audio.to_string(), cause },
    }
}
