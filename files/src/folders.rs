//! Lists and walks folders.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::check_allowed;
use crate::info::found;
use crate::s3::Object;

/// A file or a folder in a folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    /// The folder's path joined with the entry's name.
    pub path: PathBuf,
    /// The size in bytes, if the entry is a file.
    pub size: Option<u64>,
}

impl Entry {
    /// The entry's name, or an empty string if the name is not UTF-8.
    pub fn name(&self) -> &str {
        self.path.file_name().and_then(OsStr::to_str).unwrap_or_default()
    }
}

/// The sorted entries of a folder. A missing folder has no entries.
pub fn list(folder: &Path) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    if let Some(prefix) = Object::at(folder)? {
        let named = |(name, size): (String, _)| Entry { path: folder.join(name), size };
        entries.extend(prefix.children()?.into_iter().map(named));
    } else {
        for entry in found(check_allowed(folder)?.read_dir())?.into_iter().flatten() {
            let path = folder.join(entry?.file_name());
            let size = path.metadata().ok().filter(|file| file.is_file()).map(|file| file.len());
            entries.push(Entry { path, size });
        }
    }
    entries.sort_unstable();
    Ok(entries)
}

/// Every file under a folder, following symlinks and skipping hidden files and folders. An error
/// comes with the path that caused it.
pub fn walk(
    folder: &Path,
    is_hidden: fn(&OsStr) -> bool,
) -> Result<Vec<PathBuf>, (PathBuf, io::Error)> {
    let with_path = |cause| (folder.to_owned(), cause);
    if let Some(prefix) = Object::at(folder).map_err(with_path)? {
        let keys = prefix.descendants().map_err(with_path)?.into_iter();
        let shown = keys.filter(|key| !Path::new(key).iter().any(is_hidden));
        return Ok(shown.map(|key| folder.join(key)).collect());
    }
    check_allowed(folder).map_err(with_path)?;
    let is_shown = |entry: &walkdir::DirEntry| entry.depth() == 0 || !is_hidden(entry.file_name());
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).follow_links(true).into_iter().filter_entry(is_shown) {
        match entry {
            Ok(entry) => files.extend(entry.file_type().is_file().then(|| entry.into_path())),
            Err(error) => {
                let path = error.path().unwrap_or(folder).to_owned();
                match error.into_io_error() {
                    // List a broken symlink like a file, so that a build rejects it as missing.
                    Some(cause) if cause.kind() == io::ErrorKind::NotFound => files.push(path),
                    Some(cause) => return Err((path, cause)),
                    // A symlink to an ancestor folder leads only to files that are already listed.
                    None => {}
                }
            }
        }
    }
    Ok(files)
}
