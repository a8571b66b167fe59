//! Finds which decoder the audio in a file needs, without decoding it.

use std::io::{self, Cursor};
use std::path::Path;
use std::sync::Arc;

use wavefeed_dsp::{Decoder, ffmpeg_version};
use wavefeed_files::{Copies, Outage, UnlessOutage};
use wavefeed_tensor::{AudioRef, Deflated};

use super::embedded::{Embedded, audio_columns};
use super::reader::outage_in;

/// Which recordings of a file a reference may name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Selection {
    /// The default audio stream.
    DefaultStream,
    /// A stream chosen by its number.
    AnyStream,
    /// The recordings embedded in a Parquet file.
    Embedded,
}

impl Selection {
    /// What a reference selects.
    pub fn of(audio: &AudioRef<'_>) -> Self {
        match (audio.row, audio.stream) {
            (Some(_), _) => Self::Embedded,
            (None, Some(_)) => Self::AnyStream,
            (None, None) => Self::DefaultStream,
        }
    }
}

/// The greatest decoder that the selected recordings of a file or an archive member need.
pub fn decoder_of(
    copies: &Arc<Copies>,
    path: &Path,
    member: Option<(u64, u64)>,
    deflated: Option<Deflated>,
    selection: Selection,
) -> io::Result<Decoder> {
    if selection == Selection::Embedded {
        return of_table(copies, path);
    }
    let file = copies.open(path, member)?;
    let any_stream = selection == Selection::AnyStream;
    if let Some(Deflated { size, crc32 }) = deflated {
        // A member that does not inflate is rejected when it is decoded.
        let bytes = file.inflate(size, crc32).ok_unless_outage()?;
        return Ok(
            bytes.map_or(Decoder::BuiltIn, |bytes| Decoder::of(Cursor::new(bytes), any_stream))
        );
    }
    let watch = file.watch();
    let decoder = Decoder::of(file, any_stream);
    watch.check()?;
    Ok(decoder)
}

/// The version of the `ffmpeg` on `PATH`. `None` if there is none, or if it states no version.
pub fn installed_ffmpeg() -> Result<Option<String>, Outage> {
    ffmpeg_version().or_else(|error| outage_in(&error).map_or(Ok(None), Err))
}

fn of_table(copies: &Arc<Copies>, path: &Path) -> io::Result<Decoder> {
    let (embedded, mut greatest) = (Embedded::new(Arc::clone(copies)), Decoder::BuiltIn);
    let found = copies.open(path, None).and_then(audio_columns).ok_unless_outage()?;
    let ((columns, rows), path) = (found.unwrap_or_default(), &*path.to_string_lossy());
    for (column, row) in columns.iter().flat_map(|column| (0..rows).map(move |row| (column, row))) {
        let bytes = embedded.read(path, column, row).ok_unless_outage()?;
        if let Some(bytes) = bytes.filter(|bytes| !Decoder::is_plain(bytes)) {
            greatest = greatest.max(Decoder::of(Cursor::new(bytes), false));
        }
        if greatest == Decoder::Ffmpeg {
            break;
        }
    }
    Ok(greatest)
}
