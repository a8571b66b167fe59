//! One reader for each format.

mod audiofolder;
mod common_voice;
mod detect;
mod fairseq;
mod files;
mod folder;
mod kaldi;
pub(super) mod lhotse;
mod librispeech;
mod list;
mod ljspeech;
pub(super) mod memory;
mod nemo;
mod nemo_tarred;
mod nist;
mod parquet;
mod speech_commands;
mod speechbrain;
mod webdataset;

use std::io;
use std::path::{Path, PathBuf};

use wavefeed_files::Kind;

use super::error::{ManifestError, Result};
use super::syntax::delimited::{self, Quoting, SEPARATORS};
use super::syntax::json;
use super::table::{Layout, Table, roles};
use super::{Format, Reading, paths};

/// The tables of one source.
pub(super) fn read(path: &Path, reading: &mut Reading) -> Result<Vec<Table>> {
    let missing = || io::Error::new(io::ErrorKind::NotFound, "No such file or directory");
    let kind = wavefeed_files::kind(path).and_then(|kind| kind.ok_or_else(missing));
    let kind = kind.map_err(ManifestError::io(path))?;
    match reading.format {
        Some(format) if kind == Kind::Folder => read_folder(path, Some(format), reading),
        None if kind == Kind::Folder => read_folder(path, detect::of_folder(path)?, reading),
        _ if kind == Kind::Other => Err(ManifestError::in_file(
            path,
            "a source must be a file or a folder, to be read again at each update",
        )),
        Some(format) => Ok(vec![read_file(path, format, reading)?]),
        None => Ok(vec![read_file(path, detect::of_file(path, reading.purpose)?, reading)?]),
    }
}

fn read_file(path: &Path, format: Format, reading: &mut Reading) -> Result<Table> {
    let mut with_audio =
        |mut table: Table| roles::attach_audio(&mut table, reading).map(|()| table);
    match format {
        Format::Csv => with_audio(delimited::read(path, SEPARATORS, Quoting::Usual)?),
        Format::Tsv => with_audio(delimited::read(path, &['\t'], Quoting::Usual)?),
        Format::Jsonl => with_audio(json::read(path)?),
        Format::Audiofolder => with_audio(audiofolder::read_metadata(path)?),
        Format::CommonVoice => common_voice::read(path, reading),
        Format::Ctm | Format::Rttm | Format::Uem => nist::read(path, format, reading),
        Format::Fairseq => fairseq::read(path, reading),
        Format::Folder if paths::is_audio(&paths::plain_name(path)) => folder::read_one(path),
        Format::Folder => webdataset::read_files(path),
        Format::Kaldi => kaldi::read(path, reading),
        Format::Lhotse => lhotse::read(path, reading),
        Format::List => list::read(path, reading),
        Format::Ljspeech => ljspeech::read(path, reading),
        Format::Nemo => nemo::read(path, reading),
        Format::Parquet => parquet::read(path, reading),
        Format::Speechbrain => speechbrain::read(path, reading),
        Format::Webdataset => webdataset::read(path, reading),
        Format::Librispeech | Format::SpeechCommands => Err(ManifestError::in_file(
            path,
            format_args!("a {format} source is a folder, and this is a file"),
        )),
    }
}

fn read_folder(path: &Path, format: Option<Format>, reading: &mut Reading) -> Result<Vec<Table>> {
    let files = match format {
        Some(Format::Kaldi) => {
            vec![kaldi::file_in(path, "wav.scp")?.unwrap_or_else(|| path.join("wav.scp"))]
        }
        Some(Format::CommonVoice) => common_voice::lists(path)?,
        Some(Format::Lhotse) => lhotse::manifest_in(path)?.into_iter().collect(),
        Some(Format::Ljspeech) => vec![path.join("metadata.csv")],
        Some(Format::Nemo) => vec![path.join(nemo_tarred::MANIFEST)],
        _ => return folder::read(path, format, reading),
    };
    match format.filter(|_| !files.is_empty()) {
        Some(format) => {
            let read = |file: &PathBuf| {
                let layout = Layout::Shard(paths::plain_name(file));
                read_file(file, format, reading).map(|table| Table { layout, ..table })
            };
            files.iter().map(read).collect()
        }
        None => Err(ManifestError::in_file(
            path,
            "the folder has no manifest of that format; name the file",
        )),
    }
}
