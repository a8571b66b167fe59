//! The hidden folder that an export is written in, until it is whole.

use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use wavefeed_files::{Access, Lock, ensure_exists, remove_folder, sync, sync_file_system};
use wavefeed_manifest::ExportIndex;

use crate::error::{ExportError, Result};

/// The end of the hidden folder's name.
const PARTIAL: &str = ".wavefeed-partial";

/// Dropping it removes the hidden folder. After a kill, the next export to the same place does.
#[derive(Debug)]
pub(crate) struct Staging {
    out: PathBuf,
    hidden: PathBuf,
    _lock: Lock,
}

impl Staging {
    /// `out` must be absolute, with its links followed.
    pub(crate) fn begin(out: &Path) -> Result<Self> {
        let hidden = match (out.symlink_metadata(), out.file_name()) {
            // An existing folder is kept, because it may be a mount point or a working directory.
            (Ok(found), _) if found.is_dir() && is_empty(out)? => out.join(PARTIAL),
            (Err(cause), Some(name)) if cause.kind() == ErrorKind::NotFound => {
                out.with_file_name(OsString::from_iter([".".as_ref(), name, PARTIAL.as_ref()]))
            }
            (Err(cause), _) => return Err(at(out)(cause).into()),
            _ => return Err(ExportError::Exists(out.to_owned())),
        };
        let lock = hidden.join("lock");
        ensure_exists(&lock).map_err(at(out))?;
        let lock = Lock::try_new(&lock, Access::Exclusive)?;
        let lock = lock.ok_or_else(|| ExportError::Busy(out.to_owned()))?;
        let staging = Self { out: out.to_owned(), hidden, _lock: lock };
        remove_folder(&staging.folder())?;
        fs::create_dir(staging.folder())?;
        Ok(staging)
    }

    /// Where the files are written.
    pub(crate) fn folder(&self) -> PathBuf {
        self.hidden.join("files")
    }

    /// Waits until the files would survive a power failure.
    pub(crate) fn sync(&self) -> Result<()> {
        Ok(sync_file_system(&self.hidden)?)
    }

    /// Moves the files to their place, unless something else has appeared there.
    pub(crate) fn publish(self) -> Result<()> {
        if !self.hidden.starts_with(&self.out) {
            // The system replaces only an empty folder.
            return match fs::rename(self.folder(), &self.out) {
                Ok(()) => Ok(sync(self.out.parent().unwrap_or(&self.out))?),
                Err(_) if self.out.exists() => Err(ExportError::Exists(self.out.clone())),
                Err(cause) => Err(cause.into()),
            };
        }
        if !is_empty(&self.out)? {
            return Err(ExportError::Exists(self.out.clone()));
        }
        // Manifests come after the files that they list, and the index comes last.
        let mut entries = wavefeed_files::list(&self.folder())?;
        entries.sort_by_key(|entry| (entry.name() == ExportIndex::FILE, entry.size.is_some()));
        for entry in entries {
            fs::rename(&entry.path, self.out.join(entry.name()))?;
        }
        Ok(sync(&self.out)?)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // If this fails, the next export to the same place tries again.
        let _ = remove_folder(&self.hidden);
    }
}

/// Whether a folder holds nothing but an unfinished export.
fn is_empty(folder: &Path) -> io::Result<bool> {
    let mut entries = folder.read_dir().map_err(at(folder))?;
    Ok(entries.all(|entry| entry.is_ok_and(|entry| entry.file_name() == PARTIAL)))
}

fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |cause| io::Error::new(cause.kind(), format!("{}: {cause}", path.display()))
}
