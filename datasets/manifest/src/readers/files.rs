//! Lists the files under a folder, and builds a table with a row for each.

use std::ffi::OsStr;
use std::path::Path;

use arrow::array::{Array, StringArray, StringBuilder};
use wavefeed_files::walk;

use crate::ReadContext;
use crate::error::{ManifestError, Result};
use crate::paths::is_audio;
use crate::strings::append;
use crate::table::{Positions, Table, references};

/// A folder's files, relative to it and sorted, so that no result depends on the file system.
pub(super) struct Files {
    pub(super) audio: Vec<String>,
    pub(super) others: Vec<String>,
}

impl Files {
    pub(super) fn under(folder: &Path, context: &mut ReadContext) -> Result<Self> {
        let is_hidden =
            |name: &OsStr| name.as_encoded_bytes().starts_with(b".") || name == "__MACOSX";
        let mut files = Vec::new();
        for path in
            walk(folder, is_hidden).map_err(|(path, cause)| ManifestError::io(&path)(cause))?
        {
            let relative = &path.as_os_str().as_encoded_bytes()[folder.as_os_str().len()..];
            let name = String::from_utf8_lossy(relative).trim_start_matches('/').to_owned();
            if path.to_str().is_none() && is_audio(&name) {
                context.warn(
                    path.display(),
                    "the name is not UTF-8, so the file cannot be read; rename it",
                );
            }
            files.push(name);
        }
        files.sort_unstable();
        let (audio, others) = files.into_iter().partition(|name| is_audio(name));
        Ok(Self { audio, others })
    }

    /// The non-audio files whose names end in `end`, ignoring case.
    pub(super) fn ending_in(&self, end: &str) -> Vec<&str> {
        self.others
            .iter()
            .map(String::as_str)
            .filter(|name| name.to_lowercase().ends_with(end))
            .collect()
    }
}

/// A table with a row for each file. File names are used verbatim.
pub(super) fn of_files(folder: &Path, files: &[impl AsRef<str>]) -> Result<Table> {
    let prefix = folder.to_string_lossy();
    let mut absolute = StringBuilder::new();
    for file in files {
        append(&mut absolute, &[prefix.trim_end_matches('/'), "/", file.as_ref()])?;
    }
    let paths = StringArray::from_iter_values(files);
    let mut table =
        Table::new(folder.display(), folder, paths.len(), Positions::Files(paths.clone()));
    table.set("audio", references::to_files(absolute.finish()));
    table.set_text("path", paths);
    Ok(table)
}
