//! Reads a folder of audio files, and the corpus formats that are detected by walking a folder.

use std::path::Path;

use arrow::array::StringArray;
use itertools::Itertools;

use super::files::{Files, of_files};
use super::{audiofolder, librispeech, parquet, speech_commands, webdataset};
use crate::error::{ManifestError, Result};
use crate::paths::{folder_of, plain_name};
use crate::splits::{Folders, is_outside_splits, label_of};
use crate::table::{Layout, Table};
use crate::{ManifestFormat, ReadContext};

/// Reads a folder in the given format, or in the format detected from its files.
pub(super) fn read(
    folder: &Path,
    format: Option<ManifestFormat>,
    context: &mut ReadContext,
) -> Result<Vec<Table>> {
    let files = Files::under(folder, context)?;
    let metadata = audiofolder::metadata_files(folder, &files)?;
    let (archives, shards) = (files.ending_in(".tar"), files.ending_in(".parquet"));
    let is_detected = format.is_none();
    let format = format.unwrap_or(if !metadata.is_empty() && !files.audio.is_empty() {
        ManifestFormat::Audiofolder
    } else if !files.ending_in(librispeech::TRANSCRIPTS).is_empty() {
        ManifestFormat::Librispeech
    } else if files.audio.is_empty() && !archives.is_empty() {
        ManifestFormat::Webdataset
    } else if files.audio.is_empty() && !shards.is_empty() {
        ManifestFormat::Parquet
    } else {
        ManifestFormat::Folder
    });
    context.detected.format = Some(format);
    context.detected.pass_over(&files.others);
    let mut each = |names: &[&str], read: fn(&Path, &mut ReadContext) -> Result<Table>| {
        let shard = |name: &&str| {
            read(&folder.join(name), context)
                .map(|table| Table { layout: Layout::Shard((*name).into()), ..table })
        };
        names.iter().map(shard).collect::<Result<Vec<_>>>()
    };
    let mut tables = match format {
        ManifestFormat::Webdataset => each(&archives, webdataset::read)?,
        ManifestFormat::Parquet => each(&shards, parquet::read)?,
        ManifestFormat::Audiofolder if !metadata.is_empty() => {
            audiofolder::read(folder, &metadata, &files, context)?
        }
        ManifestFormat::Librispeech => vec![librispeech::read(folder, &files, context)?],
        ManifestFormat::SpeechCommands => vec![speech_commands::read(folder, &files, context)?],
        ManifestFormat::Folder | ManifestFormat::Audiofolder => {
            if let Some(archive) = archives.first().filter(|_| !files.audio.is_empty()) {
                context.warn(folder.display(), format_args!("archives beside audio files, such as {archive}, are not read; name them as sources"));
            }
            let is_metadata = |name: &&String| plain_name(Path::new(name)).starts_with("metadata.");
            if let Some(name) = files.others.iter().find(is_metadata).filter(|_| is_detected) {
                context.warn(folder.display(), format_args!("{name} has no column `file_name`, so its fields are not read; name it as the source to use it"));
            }
            vec![labelled(folder, &files.audio)?]
        }
        _ => {
            return Err(ManifestError::in_file(
                folder,
                format_args!("a {format} source is a file, and this is a folder"),
            ));
        }
    };
    tables.retain(|table| table.rows > 0);
    for table in tables.iter_mut().filter(|table| table.layout == Layout::Listed) {
        table.layout = Layout::Folders;
    }
    if let Some(name) = metadata.first().filter(|_| tables.is_empty() && !files.audio.is_empty()) {
        return Err(ManifestError::in_file(&folder.join(name), "it lists no clips"));
    }
    if tables.is_empty() {
        let advice = match files.others.iter().take(3).join(", ") {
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

/// A table of files, labelled by their folder names as in `train/dog/1.wav`.
fn labelled(folder: &Path, files: &[String]) -> Result<Table> {
    let mut table = of_files(folder, files)?;
    let folders = Folders::of(files.iter().map(String::as_str));
    let labels: StringArray = files.iter().map(|file| label_of(file, &folders)).collect();
    let in_splits =
        files.iter().zip(&labels).filter(|(file, _)| !is_outside_splits(file, &folders));
    let classes: Option<Vec<_>> = in_splits.map(|(_, label)| label).dedup().collect();
    if classes.is_some_and(|classes| classes.len() > 1) {
        table.set_text("label", labels);
    }
    Ok(table)
}
