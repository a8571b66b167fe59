//! Hugging Face's audio folders, described by `metadata.csv`, `.jsonl` or `.parquet`.

use std::collections::HashSet;
use std::path::Path;

use arrow::array::StringArray;

use super::files::Files;
use super::parquet;
use crate::ReadContext;
use crate::error::Result;
use crate::paths::plain_name;
use crate::syntax::delimited::{self, Header, Quoting, SEPARATORS};
use crate::syntax::json;
use crate::syntax::text::{Head, TextFile};
use crate::table::{Table, roles, times};

/// The metadata files that list audio. Other corpora use the same file names for other things.
pub(super) fn metadata_files(files: &Files) -> Result<Vec<&str>> {
    let mut found = Vec::new();
    for name in &files.others {
        let describes_audio = match plain_name(name.as_ref()).as_str() {
            "metadata.csv" => Head::if_readable(&files.text_file(name)?)?
                .and_then(|head| Header::find(&head, SEPARATORS))
                .is_some_and(|header| header.names().any(|name| name.contains("file_name"))),
            "metadata.jsonl" => Head::if_readable(&files.text_file(name)?)?
                .is_some_and(|head| head.text().to_lowercase().contains("file_name")),
            other => other == "metadata.parquet" && !files.is_zip(),
        };
        found.extend(describes_audio.then_some(name.as_str()));
    }
    Ok(found)
}

/// The columns of a metadata file.
pub(super) fn read_metadata(path: &TextFile) -> Result<Table> {
    let mut table = match plain_name(path) {
        name if name.ends_with(".parquet") => parquet::read_columns(path)?,
        name if name.ends_with(".jsonl") => json::read(path)?,
        _ => delimited::read(path, SEPARATORS, Quoting::Usual)?,
    };
    roles::fold_case(&mut table);
    match table.columns.keys().find(|name| name.ends_with("file_names")) {
        Some(name) => Err(table.invalid(format_args!("`{name}` holds lists of recordings, which is not supported; give each a column NAME_file_name"))),
        None => Ok(table),
    }
}

pub(super) fn read(
    folder: &Path,
    metadata: &[&str],
    files: &Files,
    context: &mut ReadContext,
) -> Result<Vec<Table>> {
    let (mut tables, mut listed) = (Vec::new(), HashSet::new());
    for name in metadata {
        let mut table = read_metadata(&files.text_file(name)?)?;
        // Make paths relative to the top folder, so `train/1.wav` and `test/1.wav` get distinct
        // ids.
        let prefix = &name[..name.rfind('/').map_or(0, |slash| slash + 1)];
        for (_, column) in table.columns.iter_mut().filter(|(name, _)| name.ends_with("file_name"))
        {
            let Some(written) = column.texts() else { continue };
            let within = |path: &str| match path.replace('\\', "/") {
                path if path.is_empty() || path.starts_with('/') => path,
                path => format!("{prefix}{}", path.trim_start_matches("./")),
            };
            let paths = written.store_in_order(|written| {
                let paths: StringArray = written.iter().map(|path| path.map(within)).collect();
                listed.extend(paths.iter().flatten().map(str::to_owned));
                Ok(paths)
            })?;
            *column = paths.into();
        }
        table.base = folder.to_owned();
        // The members of an archive cannot be probed for.
        let candidates = if files.is_zip() { Vec::new() } else { vec![folder.to_owned()] };
        if let Some(made) = roles::attach_whole_files(&mut table, Vec::new(), candidates, context)?
        {
            // Applying times can read the recordings' headers, so find the members first.
            files.locate_members(&mut table)?;
            times::apply_times(&mut table, &made, context)?;
        }
        tables.push(table);
    }
    let mut unlisted = files.audio.iter().filter(|file| !listed.contains(*file));
    if let Some(first) = unlisted.next() {
        let count = unlisted.count() + 1;
        context.warn(
            folder.display(),
            format_args!(
                "audio that no metadata file lists is left out, such as {first} (files: {count})"
            ),
        );
    }
    Ok(tables)
}
