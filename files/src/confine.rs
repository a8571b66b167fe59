//! Restricts the whole process to a list of folders and S3 prefixes.

use std::borrow::Cow;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use crate::{is_remote, resolved};

static ALLOWED: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Restricts this process to paths under these folders. The restriction cannot be undone.
pub fn confine(folders: &[PathBuf]) -> io::Result<()> {
    ALLOWED
        .set(folders.iter().map(|folder| resolved(folder)).collect())
        .map_err(|_| io::Error::other("this process is confined already"))
}

/// Refuses a path that resolves, through symlinks and `..`, to outside the allowed folders. Returns
/// the path that was checked, which is the one that the caller must open.
pub fn check_allowed(path: &Path) -> io::Result<Cow<'_, Path>> {
    let Some(allowed) = ALLOWED.get() else { return Ok(path.into()) };
    let real = resolved(path);
    // A `..` remains only after a folder that does not exist yet, so it could lead anywhere.
    let is_plain = !real.components().any(|part| part == Component::ParentDir);
    let contains =
        |folder: &PathBuf| is_remote(folder) == is_remote(&real) && real.starts_with(folder);
    if is_plain && allowed.iter().any(contains) {
        return Ok(real.into());
    }
    let allowed: Vec<_> = allowed.iter().map(|folder| folder.display().to_string()).collect();
    let target =
        if real == path { String::new() } else { format!(", which leads to {},", real.display()) };
    Err(io::Error::new(
        io::ErrorKind::PermissionDenied,
        format!(
            "{}{target} is outside the worker's --allow ({}); add its folder there",
            path.display(),
            allowed.join(", ")
        ),
    ))
}
