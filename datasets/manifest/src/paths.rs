//! Resolves the paths that a source lists.

use std::path::Path;

use arrow::array::{Array, StringArray, StringBuilder};
use wavefeed_files::refuse_credentials;

use crate::error::{ManifestError, Result};
use crate::parted::Texts;
use crate::strings::{append, by_row, bytes_of};

/// Most common first, because the search for a recording by name tries them in order.
pub(crate) const AUDIO_SUFFIXES: &[&str] = &[
    "wav", "flac", "mp3", "ogg", "opus", "m4a", "sph", "aac", "aif", "aifc", "aiff", "au", "bwf",
    "caf", "m4b", "mka", "mkv", "mp2", "mp4", "nist", "oga", "rf64", "snd", "w64", "wave", "webm",
    "3g2", "3ga", "3gp", "3gpp", "ac3", "adts", "amr", "ape", "asf", "avi", "awb", "dff", "dsf",
    "dss", "dts", "eac3", "ec3", "f4a", "f4v", "flv", "gsm", "m2t", "m2ts", "m4r", "m4v", "mov",
    "mp1", "mpa", "mpc", "mpeg", "mpg", "mpga", "mts", "mxf", "ogv", "ogx", "qcp", "qt", "qta",
    "ra", "rm", "shn", "spx", "tak", "ts", "tta", "vob", "voc", "weba", "wma", "wmv", "wv",
];

/// Whether a name has an audio file extension.
pub(crate) fn is_audio(name: &str) -> bool {
    let known =
        |suffix: &str| AUDIO_SUFFIXES.iter().any(|known| known.eq_ignore_ascii_case(suffix));
    name.rsplit_once('.').is_some_and(|(_, suffix)| known(suffix))
}

/// The file name, in lower case and without `.gz`.
pub(crate) fn plain_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.trim_end_matches(".gz").to_owned()
}

/// A file's name or path without its suffix.
pub(crate) fn stem(path: &str) -> &str {
    path.rsplit_once('.').map_or(path, |(stem, _)| stem)
}

/// The folder that holds a file.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// The name of the parent folder in a `/`-separated path.
pub(crate) fn parent_name(path: &str) -> Option<&str> {
    path.rsplit('/').skip(1).find(|part| !matches!(*part, "" | "."))
}

/// The paths with Windows backslashes replaced by slashes.
pub(crate) fn with_slashes(paths: &StringArray) -> StringArray {
    if memchr::memchr(b'\\', bytes_of(paths)).is_none() {
        return paths.clone();
    }
    paths.iter().map(|path| path.map(|path| path.replace('\\', "/"))).collect()
}

/// Like [`resolve`], for a whole column.
pub(crate) fn resolve_all(base: &Path, paths: &Texts) -> Result<Texts> {
    paths.gather(|paths| check_urls(&paths))?;
    let base = base.to_owned();
    Ok(paths.try_map(move |paths| resolve(&base, &paths)))
}

fn check_urls(paths: &StringArray) -> Result<()> {
    if memchr::memchr(b':', bytes_of(paths)).is_none() {
        return Ok(());
    }
    let mut urls = paths.iter().flatten().filter(|path| is_url(path));
    urls.try_for_each(|url| refuse_credentials(url.as_ref()))
        .map_err(|cause| ManifestError::invalid("a path in the source", cause))
}

/// Makes paths absolute, resolving relative ones against `base`.
pub(crate) fn resolve(base: &Path, paths: &StringArray) -> Result<StringArray> {
    if paths.iter().flatten().all(|path| path.starts_with('/')) {
        return Ok(paths.clone());
    }
    check_urls(paths)?;
    let prefix = |folder: &Path| format!("{}/", folder.to_string_lossy().trim_end_matches('/'));
    let (base, home) = (prefix(base), prefix(&std::env::home_dir().unwrap_or_else(|| "~".into())));
    let add = |row, absolute: &mut StringBuilder| {
        if paths.is_null(row) {
            absolute.append_null();
            return Ok(());
        }
        let path = paths.value(row);
        let path = path.strip_prefix("file://").unwrap_or(path);
        match path.strip_prefix("~/") {
            Some(path) => append(absolute, &[&home, path]),
            None if is_relative(path) => append(absolute, &[&base, path.trim_start_matches("./")]),
            None => append(absolute, &[path]),
        }
    };
    Ok(by_row(paths.len(), add)?)
}

pub(crate) fn is_relative(path: &str) -> bool {
    !(path.starts_with('/') || path.starts_with("~/") || is_url(path))
}

pub(crate) fn is_url(path: &str) -> bool {
    path.find('/')
        .is_some_and(|slash| path[..slash].ends_with(':') && path[slash..].starts_with("//"))
}
