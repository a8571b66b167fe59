//! Writes that leave a file whole or absent, and removals.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use uuid::Uuid;

use crate::facts::found;
use crate::s3::{Object, Upload};
use crate::streamed::Streamed;
use crate::{check_allowed, concurrently, is_remote};

/// Writes a small file that others see whole or not at all. A power cut may still damage it.
pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(path, bytes, |_| Ok(()))
}

/// Writes a small file that a power cut may remove, but cannot damage.
pub fn write_synced(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(path, bytes, fs::File::sync_data)
}

/// Writes a small file that survives a power cut once this returns.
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

/// Makes an empty file with its folders, unless there is a file.
pub fn ensure_exists(path: &Path) -> io::Result<()> {
    match Object::at(path)? {
        Some(object) => found(object.head())?.map_or_else(|| object.put(&[]), |_| Ok(())),
        None => match create_local(&check_allowed(path)?) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            made => made.map(drop),
        },
    }
}

/// Whether the file system of a local file has hard links. exFAT and most mounts of buckets do not.
pub fn can_hard_link(file: &Path) -> bool {
    let link = file.with_file_name(format!("{}.partial", Uuid::new_v4()));
    fs::hard_link(file, &link).and_then(|()| fs::remove_file(&link)).is_ok()
}

/// Flushes a file, or a folder's list of names. What a bucket has accepted is safe already.
pub fn sync(path: &Path) -> io::Result<()> {
    if is_remote(path) { Ok(()) } else { fs::File::open(check_allowed(path)?)?.sync_all() }
}

/// Removes a file, if it is there.
pub fn remove(path: &Path) -> io::Result<()> {
    let removed = match Object::at(path)? {
        Some(object) => object.delete(),
        None => check_allowed(path).and_then(|_| fs::remove_file(path)),
    };
    found(removed).map(drop)
}

/// Removes a folder with all that it holds, if it is there.
pub fn remove_folder(folder: &Path) -> io::Result<()> {
    let Some(prefix) = Object::at(folder)? else {
        return found(check_allowed(folder).and_then(|_| fs::remove_dir_all(folder))).map(drop);
    };
    concurrently(&prefix.descendants()?, true, |key| remove(&folder.join(key)))
        .into_iter()
        .collect()
}

/// A large file that is written from start to end. Dropped unfinished, it leaves nothing, since it
/// may be what filled the disk.
#[derive(Debug)]
pub struct NewFile {
    path: PathBuf,
    unfinished: Option<Sink>,
}

#[derive(Debug)]
enum Sink {
    Local(Streamed),
    Remote(Upload),
}

impl NewFile {
    /// Begins a file under a name that none has.
    pub fn create(path: &Path) -> io::Result<Self> {
        let sink = match Object::at(path)? {
            Some(object) => Sink::Remote(Upload::new(object)),
            None => Sink::Local(Streamed::new(create_local(&check_allowed(path)?)?)?),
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

    /// Returns once the file would survive a power cut.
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
        // What cannot be cleared away here is an orphan for `gc`.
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
