//! Keeps a whole process inside some folders and prefixes.

use std::borrow::Cow;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use crate::{is_remote, resolved};

static ALLOWED: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// From now on this process touches only what lies under these folders. It cannot be undone.
pub fn confine(folders: &[PathBuf]) -> io::Result<()> {
    ALLOWED
        .set(folders.iter().map(|folder| resolved(folder)).collect())
        .map_err(|_| io::Error::other("this process is confined already"))
}

/// Refuses a path that leads, by links or `..` too, out of where the process is confined. Gives the
/// path to open, which is the one that was checked.
pub fn check_allowed(path: &Path) -> io::Result<Cow<'_, Path>> {
    let Some(allowed) = ALLOWED.get() else { return Ok(path.into()) };
    let real = resolved(path);
    // A `..` is left only after a folder that does not exist yet, and could then lead anywhere.
    let is_plain = !real.components().any(|part| part == Component::ParentDir);
    let holds =
        |folder: &PathBuf| is_remote(folder) == is_remote(&real) && real.starts_with(folder);
    if is_plain && allowed.iter().any(holds) {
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
