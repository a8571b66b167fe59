//! Lists the files under a folder or in a zip archive, and builds a table with a row for each.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use arrow::array::{Array, ArrayRef, StringArray};
use wavefeed_files::{locked, walk};
use wavefeed_tensor::{AudioColumn, AudioRef, AudioRefBuilder};

use crate::ReadContext;
use crate::error::{ManifestError, Result};
use crate::parted::Parts;
use crate::paths::{folder_of, is_audio};
use crate::strings::{append, by_row};
use crate::syntax::text::{self, MAX_DOCUMENT, MAX_LINE, TextFile};
use crate::syntax::zip::Zip;
use crate::table::{Table, references};

/// The files of a folder or a zip archive, relative to it and sorted, so that no result depends on
/// the file system.
pub(super) struct Files {
    pub(super) folder: PathBuf,
    pub(super) audio: Vec<String>,
    pub(super) others: Vec<String>,
    zip: Option<Zip>,
    /// The indices in `others` of the files that were opened as text.
    opened: Mutex<HashSet<usize>>,
}

fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || name == "__MACOSX"
}

impl Files {
    pub(super) fn under(folder: &Path, context: &mut ReadContext) -> Result<Self> {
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
        Ok(Self::sorted(folder, files, None))
    }

    pub(super) fn in_zip(path: &Path) -> Result<Self> {
        let zip = Zip::open(path)?;
        let visible = zip.names().filter(|name| !name.split('/').any(|it| is_hidden(it.as_ref())));
        let files = visible.map(str::to_owned).collect();
        Ok(Self::sorted(path, files, Some(zip)))
    }

    fn sorted(folder: &Path, mut files: Vec<String>, zip: Option<Zip>) -> Self {
        files.sort_unstable();
        let (audio, others) = files.into_iter().partition(|name| is_audio(name));
        Self { folder: folder.to_owned(), audio, others, zip, opened: Mutex::default() }
    }

    pub(super) fn is_zip(&self) -> bool {
        self.zip.is_some()
    }

    /// Whether there is a non-audio file of this name.
    pub(super) fn has(&self, name: &str) -> bool {
        self.index_of(name).is_some()
    }

    fn index_of(&self, name: &str) -> Option<usize> {
        self.others.binary_search_by(|other| other.as_str().cmp(name)).ok()
    }

    /// The non-audio files that no reader has opened as text.
    pub(super) fn unread(&self) -> Vec<String> {
        let (opened, others) = (locked(&self.opened), self.others.iter().enumerate());
        others.filter(|(index, _)| !opened.contains(index)).map(|(_, name)| name.clone()).collect()
    }

    /// Counts a file as unread again, because a reader opened it and had no use for it.
    pub(super) fn mark_unread(&self, name: &str) {
        if let Some(index) = self.index_of(name) {
            locked(&self.opened).remove(&index);
        }
    }

    pub(super) fn text_file(&self, name: &str) -> Result<TextFile> {
        self.open(name, MAX_DOCUMENT)
    }

    /// The text of a file that describes one recording.
    pub(super) fn sidecar(&self, name: &str) -> Result<String> {
        text::small_document(&self.open(name, MAX_LINE as u64)?)
    }

    fn open(&self, name: &str, limit_in_memory: u64) -> Result<TextFile> {
        locked(&self.opened).extend(self.index_of(name));
        let path = self.folder.join(name);
        Ok(match &self.zip {
            Some(zip) => TextFile::in_memory(path, zip.read(name, limit_in_memory)?),
            None => TextFile::from(&path),
        })
    }

    /// Turns a table's references to `archive.zip/a.wav` into references to the archive's members.
    pub(super) fn locate_members(&self, table: &mut Table) -> Result<()> {
        let Some(zip) = &self.zip else { return Ok(()) };
        let prefix = format!("{}/", self.folder.to_string_lossy());
        let locate = |part: ArrayRef| {
            let Some(references) = AudioColumn::new(&part) else { return Ok(part) };
            let mut located = AudioRefBuilder::default();
            for audio in (0..part.len()).map(|row| references.get(row)) {
                let member = audio.as_ref().and_then(|audio| {
                    zip.reference(audio.path.strip_prefix(&prefix)?, audio).transpose()
                });
                located.push(member.transpose()?.as_ref().or(audio.as_ref()));
            }
            Ok(located.finish())
        };
        for column in table.columns.values_mut().filter(|it| AudioRef::is_type(it.data_type())) {
            *column = references::column(column.store(locate)?);
        }
        table.base = folder_of(&self.folder).to_owned();
        Ok(())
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
pub(super) fn of_files(folder: &Path, files: &[impl AsRef<str> + Sync]) -> Result<Table> {
    let mut table = Table::new(folder.display(), folder, Parts::of_rows(files.len()));
    let paths =
        table.parts.ranges().store(|rows| Ok(StringArray::from_iter_values(&files[rows])))?;
    let prefix = folder.to_string_lossy().trim_end_matches('/').to_owned();
    let absolute = paths.try_map(move |paths| {
        Ok(by_row(paths.len(), |row, all| append(all, &[&prefix, "/", paths.value(row)]))?)
    });
    table.set("audio", references::to_files(&absolute));
    table.set("path", paths);
    table.locate_rows_by_path();
    Ok(table)
}
