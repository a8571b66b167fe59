//! Atomic writes, and removal of files and folders.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use uuid::Uuid;

use crate::direct::DirectWriter;
use crate::info::found;
use crate::s3::{Object, Upload};
use crate::{check_allowed, concurrently, is_remote};

/// Writes a small file atomically. A power failure may still corrupt it.
pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(path, bytes, |_| Ok(()))
}

/// Writes a small file atomically. A power failure may lose the write, but cannot corrupt the file.
pub fn write_synced(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(path, bytes, fs::File::sync_data)
}

/// Writes a small file atomically. Once this returns, the file survives a power failure.
pub fn write_durably(path: &Path, bytes: &[u8]) -> io::Result<()> {
    write_synced(path, bytes)?;
    sync(folder_of(path))
}

fn replace(path: &Path, bytes: &[u8], flush: fn(&fs::File) -> io::Result<()>) -> io::Result<()> {
    if let Some(object) = Object::at(path)? {
        return object.put(bytes);
    }
    let path = check_allowed(path)?;
    let partial = path.with_file_name(format!("{}.partial", Uuid::new_v4()));
    let mut file = create_local(&partial)?;
    let written = file.write_all(bytes).and_then(|()| flush(&file));
    written.and_then(|()| fs::rename(&partial, &path)).inspect_err(|_| drop(remove(&partial)))
}

/// Creates an empty file and its parent folders, unless the file exists.
pub fn ensure_exists(path: &Path) -> io::Result<()> {
    match Object::at(path)? {
        Some(object) => found(object.head())?.map_or_else(|| object.put(&[]), |_| Ok(())),
        None => match create_local(&check_allowed(path)?) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            made => made.map(drop),
        },
    }
}

/// Whether a local file's file system supports hard links. exFAT and most bucket mounts do not.
pub fn can_hard_link(file: &Path) -> bool {
    let link = file.with_file_name(format!("{}.partial", Uuid::new_v4()));
    fs::hard_link(file, &link).and_then(|()| fs::remove_file(&link)).is_ok()
}

/// Calls fsync on a file or a folder. An S3 object is already durable, so it needs nothing.
pub fn sync(path: &Path) -> io::Result<()> {
    if is_remote(path) { Ok(()) } else { fs::File::open(check_allowed(path)?)?.sync_all() }
}

/// Makes everything on a local path's file system durable. For many small files, this is much
/// faster than to [`sync`] each.
pub fn sync_file_system(path: &Path) -> io::Result<()> {
    crate::os::sync_file_system(&fs::File::open(check_allowed(path)?)?)
}

/// Removes a file, if it exists.
pub fn remove(path: &Path) -> io::Result<()> {
    let removed = match Object::at(path)? {
        Some(object) => object.delete(),
        None => check_allowed(path).and_then(|_| fs::remove_file(path)),
    };
    found(removed).map(drop)
}

/// Removes a folder and its contents, if it exists.
pub fn remove_folder(folder: &Path) -> io::Result<()> {
    let Some(prefix) = Object::at(folder)? else {
        return found(check_allowed(folder).and_then(|_| fs::remove_dir_all(folder))).map(drop);
    };
    concurrently(&prefix.descendants()?, true, |key| remove(&folder.join(key)))
        .into_iter()
        .collect()
}

/// A large file that is written sequentially. Dropping it unfinished deletes it, because it may be
/// what filled the disk.
#[derive(Debug)]
pub struct NewFile {
    path: PathBuf,
    unfinished: Option<Sink>,
}

#[derive(Debug)]
enum Sink {
    Local(DirectWriter),
    Remote(Upload),
}

impl NewFile {
    /// Creates a file at a path that must not exist yet.
    pub fn create(path: &Path) -> io::Result<Self> {
        let sink = match Object::at(path)? {
            Some(object) => Sink::Remote(Upload::new(object)),
            None => Sink::Local(DirectWriter::new(create_local(&check_allowed(path)?)?)?),
        };
        Ok(Self { path: path.to_owned(), unfinished: Some(sink) })
    }

    /// Adds bytes at the end.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.unfinished.iter_mut().try_for_each(|sink| match sink {
            Sink::Local(file) => file.append(bytes),
            Sink::Remote(upload) => upload.append(bytes),
        })
    }

    /// Returns once the file would survive a power failure.
    pub fn finish(mut self) -> io::Result<()> {
        self.unfinished.iter_mut().try_for_each(|sink| match sink {
            Sink::Local(file) => file.finish(),
            Sink::Remote(upload) => upload.finish(),
        })?;
        self.unfinished = None;
        sync(folder_of(&self.path))
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        // If this cleanup fails, `gc` removes the orphaned file later.
        let _ = match self.unfinished.take() {
            Some(Sink::Local(file)) => {
                drop(file);
                remove(&self.path)
            }
            Some(Sink::Remote(upload)) => upload.abort(),
            None => Ok(()),
        };
    }
}

fn create_local(path: &Path) -> io::Result<fs::File> {
    found(fs::File::create_new(path))?.map_or_else(
        || fs::create_dir_all(folder_of(path)).and_then(|()| fs::File::create_new(path)),
        Ok,
    )
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
