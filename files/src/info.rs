//! File type and metadata, for local paths and S3 objects.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::check_allowed;
use crate::outage::{Outage, UnlessOutage, mark_if_general};
use crate::s3::Object;

/// A file younger than this could change again without its timestamps changing.
const FRESH_SECONDS: f64 = 2.0;

/// The type of the entry at a path, after following symlinks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A regular file or an object.
    File,
    /// A folder or a prefix.
    Folder,
    /// A pipe, a socket or a device.
    Other,
}

/// A file's metadata, which is available without reading the file.
#[derive(Clone, Copy, Debug)]
pub struct FileInfo {
    /// The size in bytes.
    pub size: u64,
    /// A hash of the size and the modification time or ETag. It is the same on every machine.
    pub revision: u64,
    /// A hash that changes whenever the content does. `None` if the file changed so recently that
    /// its timestamps might not show another change.
    pub stamp: Option<u128>,
}

/// The type of the entry at a path, or `None` if the path does not exist.
pub fn kind(path: &Path) -> io::Result<Option<Kind>> {
    let Some(object) = Object::at(path)? else {
        let of = |file: Metadata| match file.file_type() {
            kind if kind.is_file() => Kind::File,
            kind if kind.is_dir() => Kind::Folder,
            _ => Kind::Other,
        };
        return found(metadata(path).map(of));
    };
    // Some servers report a prefix as an empty object.
    Ok(match found(object.head())? {
        Some(file) if file.size > 0 => Some(Kind::File),
        _ if object.has_children()? => Some(Kind::Folder),
        empty => empty.map(|_| Kind::File),
    })
}

/// Whether the path exists.
pub fn exists(path: &Path) -> Result<bool, Outage> {
    Ok(kind(path).ok_unless_outage()?.flatten().is_some())
}

/// Whether the path is a file.
pub fn is_file(path: &Path) -> Result<bool, Outage> {
    Ok(kind(path).ok_unless_outage()? == Some(Some(Kind::File)))
}

/// Whether the path is a folder.
pub fn is_folder(path: &Path) -> Result<bool, Outage> {
    Ok(kind(path).ok_unless_outage()? == Some(Some(Kind::Folder)))
}

/// The first of these paths that is a file.
pub fn first_file(paths: impl IntoIterator<Item = PathBuf>) -> Result<Option<PathBuf>, Outage> {
    paths
        .into_iter()
        .find_map(|path| is_file(&path).map(|is| is.then_some(path)).transpose())
        .transpose()
}

/// Reads a file's metadata.
pub fn info(path: &Path) -> io::Result<FileInfo> {
    if let Some(object) = Object::at(path)? {
        let file = object.head()?;
        let fields = format!("{} {:?} {}", file.size, file.e_tag, file.last_modified.timestamp());
        let (revision, stamp) = (xxh3_64(fields.as_bytes()), xxh3_128(fields.as_bytes()));
        return Ok(FileInfo { size: file.size, revision, stamp: Some(stamp) });
    }
    let file = metadata(path)?;
    // The ctime and the inode detect a replacement that kept the size and the modification time.
    let (size, inode) = (file.size() as i64, file.ino() as i64);
    let fields = [size, file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec(), inode];
    let fields = fields.map(i64::to_le_bytes);
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let age = now.as_secs_f64() - (file.ctime() as f64 + file.ctime_nsec() as f64 / 1e9);
    Ok(FileInfo {
        size: file.size(),
        revision: xxh3_64(fields[..3].as_flattened()),
        stamp: (age > FRESH_SECONDS).then(|| xxh3_128(fields.as_flattened())),
    })
}

/// When a file was last written.
pub fn modified(path: &Path) -> io::Result<SystemTime> {
    match Object::at(path)? {
        Some(object) => Ok(object.head()?.last_modified.into()),
        None => metadata(path)?.modified(),
    }
}

fn metadata(path: &Path) -> io::Result<Metadata> {
    check_allowed(path)?.metadata().map_err(mark_if_general(path))
}

/// Turns a "not found" error into `None`.
pub(crate) fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match result {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}
