//! One reader for each format.

mod audiofolder;
mod common_voice;
mod detect;
pub(crate) mod export;
mod fairseq;
mod files;
mod folder;
mod kaldi;
mod layouts;
pub(crate) mod lhotse;
mod librispeech;
mod list;
mod ljspeech;
pub(crate) mod memory;
mod nemo;
mod nemo_tarred;
mod nist;
mod parquet;
mod pipe_columns;
mod segments;
mod sidecars;
mod speech_commands;
mod speechbrain;
mod webdataset;
mod workbook;

use std::io;
use std::path::Path;

use wavefeed_files::{Kind, is_file};

use self::export::ExportIndex;
use self::files::Files;
use super::error::{ManifestError, Result};
use super::syntax::delimited::{self, SEPARATORS};
use super::syntax::json;
use super::syntax::text::TextFile;
use super::table::{Layout, Table, roles};
use super::{ManifestFormat, ReadContext, paths};

const NO_MANIFEST: &str = "the folder has no manifest of that format; name the file";

/// The tables of one source.
pub(crate) fn read(path: &Path, context: &mut ReadContext) -> Result<Vec<Table>> {
    let missing = || io::Error::new(io::ErrorKind::NotFound, "No such file or directory");
    let kind = wavefeed_files::kind(path).and_then(|kind| kind.ok_or_else(missing));
    let kind = kind.map_err(ManifestError::io(path))?;
    match context.format {
        Some(format) if kind == Kind::Folder => read_folder(path, Some(format), context),
        None if kind == Kind::Folder && is_file(&path.join(ExportIndex::FILE))? => {
            export::read(path, context)
        }
        None if kind == Kind::Folder => read_folder(path, detect::of_folder(path)?, context),
        _ if kind == Kind::Other => Err(ManifestError::in_file(
            path,
            "a source must be a file or a folder, to be read again at each update",
        )),
        Some(
            format @ (ManifestFormat::Folder
            | ManifestFormat::Librispeech
            | ManifestFormat::SpeechCommands),
        ) if paths::plain_name(path).ends_with(".zip") => {
            folder::read(&Files::in_zip(path)?, Some(format), context)
        }
        Some(format) => read_file(path, format, context),
        None => read_file(path, detect::of_file(path, context.purpose)?, context),
    }
}

fn read_file(path: &Path, format: ManifestFormat, context: &mut ReadContext) -> Result<Vec<Table>> {
    context.detected.format = Some(format);
    let mut with_audio =
        |mut table: Table| roles::attach_audio(&mut table, context).map(|()| table);
    let table = match format {
        ManifestFormat::Workbook => return workbook::read(path, context),
        ManifestFormat::Zip => return folder::read(&Files::in_zip(path)?, None, context),
        ManifestFormat::Audacity | ManifestFormat::Subtitles | ManifestFormat::Textgrid => {
            segments::read(path, format, context)
        }
        ManifestFormat::Csv => read_delimited(path, SEPARATORS, context),
        ManifestFormat::Tsv => read_delimited(path, &['\t'], context),
        ManifestFormat::Jsonl => with_audio(json::read(path)?),
        ManifestFormat::Audiofolder => with_audio(audiofolder::read_metadata(&path.into())?),
        ManifestFormat::CommonVoice => common_voice::read(path, context),
        ManifestFormat::Ctm | ManifestFormat::Rttm | ManifestFormat::Uem => {
            nist::read(path, format, context)
        }
        ManifestFormat::Fairseq => fairseq::read(path, context),
        ManifestFormat::Folder if paths::is_audio(&paths::plain_name(path)) => {
            folder::read_one(path)
        }
        ManifestFormat::Folder => webdataset::read_files(path),
        ManifestFormat::Kaldi => kaldi::read(path, context),
        ManifestFormat::Lhotse => lhotse::read(path, context),
        ManifestFormat::List => list::read(path, context),
        ManifestFormat::Ljspeech => ljspeech::read(path, context),
        ManifestFormat::Nemo => nemo::read(path, context),
        ManifestFormat::Parquet => parquet::read(path, context),
        ManifestFormat::Speechbrain => speechbrain::read(path, context),
        ManifestFormat::Webdataset => webdataset::read(path, context),
        ManifestFormat::Librispeech | ManifestFormat::SpeechCommands => {
            Err(ManifestError::in_file(
                path,
                format_args!("a {format} source is a folder, and this is a file"),
            ))
        }
    };
    Ok(vec![table?])
}

fn read_delimited(
    path: impl Into<TextFile>,
    separators: &[char],
    context: &mut ReadContext,
) -> Result<Table> {
    let mut table = delimited::read_source(&path.into(), separators, context)?;
    roles::attach_audio(&mut table, context).map(|()| table)
}

fn read_folder(
    path: &Path,
    format: Option<ManifestFormat>,
    context: &mut ReadContext,
) -> Result<Vec<Table>> {
    let files = match format {
        Some(ManifestFormat::Kaldi) => {
            vec![kaldi::file_in(path, "wav.scp")?.unwrap_or_else(|| path.join("wav.scp"))]
        }
        Some(ManifestFormat::CommonVoice) => common_voice::lists(path)?,
        Some(ManifestFormat::Lhotse) if let Some(manifest) = lhotse::manifest_in(path)? => {
            vec![manifest]
        }
        Some(ManifestFormat::Ljspeech) => vec![path.join("metadata.csv")],
        Some(ManifestFormat::Nemo) => vec![path.join(nemo_tarred::MANIFEST)],
        _ => return folder::read(&Files::under(path, context)?, format, context),
    };
    match format.filter(|_| !files.is_empty()) {
        Some(format) => {
            let mut tables = Vec::new();
            for file in &files {
                let shard =
                    |table| Table { layout: Layout::Shard(paths::plain_name(file)), ..table };
                tables.extend(read_file(file, format, context)?.into_iter().map(shard));
            }
            Ok(tables)
        }
        None => Err(ManifestError::in_file(path, NO_MANIFEST)),
    }
}
