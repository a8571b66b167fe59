//! Finds the `ffmpeg` on `PATH`, and its version.

use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use super::process;
use crate::decode::error::{DecodeError, Result};

pub(super) fn find() -> Option<PathBuf> {
    let is_program = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    // A relative folder would let a corpus in the working directory supply the program.
    let path = env::var_os("PATH")?;
    let folders = env::split_paths(&path).filter(|folder| folder.is_absolute());
    folders.map(|folder| folder.join("ffmpeg")).find(is_program)
}

/// The version of the `ffmpeg` on `PATH`, such as `7.1.1`, or `None` if there is none.
pub fn ffmpeg_version() -> Result<Option<String>, DecodeError> {
    type Identity = (PathBuf, Option<SystemTime>);
    // ffmpeg may be upgraded while a worker runs, so the version is cached by the program's date.
    static KNOWN: Mutex<Option<(Identity, String)>> = Mutex::new(None);

    let Some(program) = find() else { return Ok(None) };
    let modified = program.metadata().and_then(|file| file.modified()).ok();
    let identity = (program.canonicalize().unwrap_or_else(|_| program.clone()), modified);
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, version)) = known.as_ref().filter(|(known, _)| *known == identity) {
        return Ok(Some(version.clone()));
    }
    let no_input = tempfile::tempfile().map_err(DecodeError::Temporary)?;
    let text = process::first_text(process::run(&program, &["-version".into()], no_input, 0)?);
    let line = text.lines().next().unwrap_or_default().trim_start_matches("ffmpeg version ");
    let version = line.split(" Copyright").next().unwrap_or(line).to_owned();
    *known = Some((identity, version.clone()));
    Ok(Some(version))
}
