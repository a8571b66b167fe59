//! Reads a folder of audio files, and the corpus formats that are detected by walking a folder.

use std::path::Path;

use arrow::array::StringArray;
use itertools::Itertools;

use super::files::{Files, of_files};
use super::layouts::Corpus;
use super::{
    NO_MANIFEST, audiofolder, lhotse, librispeech, parquet, sidecars, speech_commands, webdataset,
};
use crate::error::{ManifestError, Result};
use crate::paths::{folder_of, plain_name};
use crate::splits::{Folders, is_outside_splits, label_of};
use crate::table::{Layout, Table};
use crate::{ManifestFormat, ReadContext};

/// The ends of names that suggest a manifest.
const MANIFESTS: &[&str] = &[".csv", ".tsv", ".jsonl", ".jsonl.gz", ".xlsx", ".parquet", ".scp"];

/// Reads a folder or a zip archive in the given format, or in the format detected from its files.
pub(super) fn read(
    files: &Files,
    format: Option<ManifestFormat>,
    context: &mut ReadContext,
) -> Result<Vec<Table>> {
    let (folder, metadata) = (files.folder.as_path(), audiofolder::metadata_files(files)?);
    // An archive or a Parquet file inside a zip archive cannot be read in place.
    let in_place = |end| if files.is_zip() { Vec::new() } else { files.ending_in(end) };
    let (archives, shards, cuts) = (in_place(".tar"), in_place(".parquet"), shar_cuts(files));
    let is_detected = format.is_none();
    let format = format.unwrap_or(if !metadata.is_empty() && !files.audio.is_empty() {
        ManifestFormat::Audiofolder
    } else if !files.ending_in(librispeech::TRANSCRIPTS).is_empty() {
        ManifestFormat::Librispeech
    } else if speech_commands::has_lists(files) {
        ManifestFormat::SpeechCommands
    } else if files.audio.is_empty() && !cuts.is_empty() {
        ManifestFormat::Lhotse
    } else if files.audio.is_empty() && !archives.is_empty() {
        ManifestFormat::Webdataset
    } else if files.audio.is_empty() && !shards.is_empty() {
        ManifestFormat::Parquet
    } else {
        ManifestFormat::Folder
    });
    context.detected.format = Some(format);
    let mut each = |names: &[&str], read: fn(&Path, &mut ReadContext) -> Result<Table>| {
        let shard = |name: &&str| {
            read(&folder.join(name), context)
                .map(|table| Table { layout: Layout::Shard((*name).into()), ..table })
        };
        names.iter().map(shard).collect::<Result<Vec<_>>>()
    };
    let mut tables = match format {
        ManifestFormat::Webdataset => each(&archives, webdataset::read)?,
        ManifestFormat::Lhotse if !cuts.is_empty() => each(&cuts, lhotse::read)?,
        ManifestFormat::Lhotse => return Err(ManifestError::in_file(folder, NO_MANIFEST)),
        ManifestFormat::Parquet => each(&shards, parquet::read)?,
        ManifestFormat::Audiofolder if !metadata.is_empty() => {
            audiofolder::read(folder, &metadata, files, context)?
        }
        ManifestFormat::Librispeech => vec![librispeech::read(folder, files, context)?],
        ManifestFormat::SpeechCommands => vec![speech_commands::read(folder, files, context)?],
        ManifestFormat::Folder | ManifestFormat::Audiofolder => {
            if let Some(archive) = archives.first().filter(|_| !files.audio.is_empty()) {
                context.warn(folder.display(), format_args!("archives beside audio files, such as {archive}, are not read; name them as sources"));
            }
            let is_metadata = |name: &&String| plain_name(Path::new(name)).starts_with("metadata.");
            let is_manifest = |name: &&String| {
                is_metadata(name) || MANIFESTS.iter().any(|end| name.ends_with(end))
            };
            if files.is_zip()
                && let Some(name) = files.others.iter().find(is_manifest).filter(|_| is_detected)
            {
                context.warn(folder.display(), format_args!("{name} is not read from an archive; if it is a manifest, unpack the archive and name it as the source"));
            } else if let Some(name) = files.others.iter().find(is_metadata).filter(|_| is_detected)
            {
                context.warn(folder.display(), format_args!("{name} has no column `file_name`, so its fields are not read; name it as the source to use it"));
            }
            vec![recordings(files, is_detected, context)?]
        }
        _ => {
            return Err(ManifestError::in_file(
                folder,
                format_args!("a {format} source is a file, and this is a folder"),
            ));
        }
    };
    tables.iter_mut().try_for_each(|table| files.locate_members(table))?;
    context.detected.pass_over(&files.unread());
    tables.retain(|table| table.rows() > 0);
    for table in tables.iter_mut().filter(|table| table.layout == Layout::Listed) {
        table.layout = Layout::Folders;
    }
    if let Some(name) = metadata.first().filter(|_| tables.is_empty() && !files.audio.is_empty()) {
        return Err(ManifestError::in_file(&folder.join(name), "it lists no clips"));
    }
    if tables.is_empty() {
        let advice = match files.others.iter().take(3).join(", ") {
            _ if files.is_zip() => "if it holds a manifest or other archives, unpack it".to_owned(),
            none if none.is_empty() => "is the disk mounted?".to_owned(),
            some => format!("if one of its files ({some}, …) is a manifest, name that"),
        };
        return Err(ManifestError::in_file(
            folder,
            format_args!("the folder holds no audio files; {advice}"),
        ));
    }
    Ok(tables)
}

/// Reads a source that is a single audio file.
pub(super) fn read_one(path: &Path) -> Result<Table> {
    of_files(folder_of(path), &[path.file_name().unwrap_or_default().to_string_lossy()])
}

/// The files of cuts that have a Shar archive beside them.
fn shar_cuts(files: &Files) -> Vec<&str> {
    let has_archive = |name: &&str| {
        let archive = lhotse::shar::archive_name(name.as_ref());
        archive.is_some_and(|it| files.has(&Path::new(name).with_file_name(it).to_string_lossy()))
    };
    files
        .others
        .iter()
        .map(String::as_str)
        .filter(|_| !files.is_zip())
        .filter(has_archive)
        .collect()
}

/// A table of the audio files. If `is_detected`, their sidecars and a corpus's layout add to it.
fn recordings(files: &Files, is_detected: bool, context: &mut ReadContext) -> Result<Table> {
    let corpus = is_detected.then(|| Corpus::of(files)).flatten();
    // VoxCeleb's text files hold face positions.
    let has_sidecars = is_detected && corpus != Some(Corpus::Voxceleb);
    let described = if has_sidecars { sidecars::read(files, context)? } else { None };
    let mut table = described.map_or_else(|| of_files(&files.folder, &files.audio), Ok)?;
    if let Some(corpus) = corpus {
        corpus.describe(&mut table, files)?;
    }
    if let Some(without) = table.get("text").map(|texts| texts.null_rows())
        && let Some(row) = without.first()?
    {
        let warning = format!("it has no transcript (rows without one: {})", without.count()?);
        context.warn(table.location(row), warning);
    }
    // The folders of a corpus with speakers are speakers, chapters or shards, and not classes.
    if !table.has("label") && !table.has("speaker") {
        label_by_folder(&mut table)?;
    }
    Ok(table)
}

/// Labels files by their folder names, as in `train/dog/1.wav`.
fn label_by_folder(table: &mut Table) -> Result<()> {
    let paths = table.require("path")?;
    let (whole, folders) = (paths.whole()?, Folders::of(&[paths])?);
    let files = || whole.iter().flatten();
    let labels: StringArray = files().map(|file| label_of(file, &folders)).collect();
    let in_splits = files().zip(&labels).filter(|(file, _)| !is_outside_splits(file, &folders));
    let classes: Option<Vec<_>> = in_splits.map(|(_, label)| label).dedup().collect();
    if classes.is_some_and(|classes| classes.len() > 1) {
        table.set_whole_text("label", labels)?;
    }
    Ok(())
}
