//! From the paths that a source gives to files.

use std::path::{Path, PathBuf};

use arrow::array::{Array, StringArray, StringBuilder};
use itertools::{Itertools, iproduct};
use wavefeed_files::{is_file, is_remote, refuse_credentials};

use super::error::{ManifestError, Result};
use super::table::{Table, append};
use super::{Purpose, Reading};

/// The commonest first, since [`Reading::find_named`] tries them in order.
const AUDIO_SUFFIXES: &[&str] = &[
    "wav", "flac", "mp3", "ogg", "opus", "m4a", "sph", "aac", "aif", "aifc", "aiff", "au", "bwf",
    "caf", "m4b", "mka", "mkv", "mp2", "mp4", "nist", "oga", "rf64", "snd", "w64", "wave", "webm",
];

/// How many of a source's files are looked for to choose its base.
const PROBES: usize = 32;

/// Whether a name ends as audio files do.
pub(super) fn is_audio(name: &str) -> bool {
    let known =
        |suffix: &str| AUDIO_SUFFIXES.iter().any(|known| known.eq_ignore_ascii_case(suffix));
    name.rsplit_once('.').is_some_and(|(_, suffix)| known(suffix))
}

/// The last part of a path, in lower case and without `.gz`.
pub(super) fn plain_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.trim_end_matches(".gz").to_owned()
}

/// The folder that holds a file.
pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// The name of the folder in a path of `/`-separated parts.
pub(super) fn parent_name(path: &str) -> Option<&str> {
    path.rsplit('/').skip(1).find(|part| !matches!(*part, "" | "."))
}

/// The same paths with slashes for Windows' backslashes.
pub(super) fn with_slashes(paths: &StringArray) -> StringArray {
    if memchr::memchr(b'\\', paths.value_data()).is_none() {
        return paths.clone();
    }
    paths.iter().map(|path| path.map(|path| path.replace('\\', "/"))).collect()
}

/// Absolute paths for the ones given.
pub(super) fn resolve(base: &Path, paths: &StringArray) -> Result<StringArray> {
    if paths.iter().flatten().all(|path| path.starts_with('/')) {
        return Ok(paths.clone());
    }
    let mut urls = paths.iter().flatten().filter(|path| is_url(path));
    urls.try_for_each(|url| refuse_credentials(url.as_ref()))
        .map_err(|cause| ManifestError::invalid("a path in the source", cause))?;
    let prefix = |folder: &Path| format!("{}/", folder.to_string_lossy().trim_end_matches('/'));
    let (base, home) = (prefix(base), prefix(&std::env::home_dir().unwrap_or_else(|| "~".into())));
    let bytes = paths.value_data().len() + paths.len() * base.len();
    let mut absolute = StringBuilder::with_capacity(paths.len(), bytes.min(i32::MAX as usize));
    for path in paths {
        match path.map(|path| path.strip_prefix("file://").unwrap_or(path)) {
            None => absolute.append_null(),
            Some(path) if is_relative(path) => {
                append(&mut absolute, &[&base, path.trim_start_matches("./")])?;
            }
            Some(path) => match path.strip_prefix("~/") {
                Some(path) => append(&mut absolute, &[&home, path])?,
                None => append(&mut absolute, &[path])?,
            },
        }
    }
    Ok(absolute.finish())
}

fn is_relative(path: &str) -> bool {
    !(path.starts_with('/') || path.starts_with("~/") || is_url(path))
}

fn is_url(path: &str) -> bool {
    path.find('/')
        .is_some_and(|slash| path[..slash].ends_with(':') && path[slash..].starts_with("//"))
}

/// A few values from all over a column.
fn probes(paths: &StringArray) -> impl Iterator<Item = &str> {
    let rows = (0..paths.len()).step_by(paths.len().div_ceil(PROBES).max(1));
    rows.filter(|&row| paths.is_valid(row)).map(|row| paths.value(row))
}

impl Reading {
    /// The folders that may be the base of a manifest in `folder`, the likeliest first.
    pub(super) fn candidates(&self, folder: &Path) -> Vec<PathBuf> {
        let usual = [folder.to_owned(), self.working_directory.clone()];
        match (&self.root, self.purpose) {
            (Some(root), Purpose::Manifest) => vec![root.clone()],
            // The root is meant for the manifest, and a table's files may lie elsewhere.
            (root, _) => root.iter().cloned().chain(usual).unique().collect(),
        }
    }

    /// Sets a table's base to the candidate that holds the most of a sample of its files.
    pub(super) fn choose_base(
        &mut self,
        table: &mut Table,
        paths: &StringArray,
        candidates: Vec<PathBuf>,
    ) {
        // One with credentials is refused later, unquoted.
        let is_foreign = |url: &str| {
            !url.starts_with("file:")
                && !is_remote(url.as_ref())
                && refuse_credentials(url.as_ref()).is_ok()
        };
        if let Some(url) = probes(paths).find(|path| is_url(path) && is_foreign(path)) {
            self.warn(
                &table.origin,
                format_args!(
                    "URLs such as {url} are not read; download the files, or name them by s3://"
                ),
            );
        }
        let relative = probes(paths).filter(|path| is_relative(path)).collect_vec();
        let found = |base: &Path| relative.iter().filter(|path| is_file(&base.join(path))).count();
        // Of equals `max_by_key` takes the last.
        let Some(base) = candidates.into_iter().rev().max_by_key(|base| found(base)) else {
            return;
        };
        if let Some(example) = relative.first().filter(|_| found(&base) == 0) {
            let advice = match table.base.ancestors().find(|folder| found(folder) > 0) {
                Some(folder) => format!("add --root {}", folder.display()),
                None => "name the folder that the paths start from with --root".to_owned(),
            };
            let missing = base.join(example);
            self.warn(
                &table.origin,
                format_args!("its audio is missing, such as {}; {advice}", missing.display()),
            );
        }
        table.base = base;
    }

    /// The paths of recordings that a manifest in `folder` names without a suffix, if any is there.
    pub(super) fn find_named(&self, folder: &Path, names: &StringArray) -> Option<StringArray> {
        let (bases, sample) = (self.candidates(folder), probes(names).step_by(4).collect_vec());
        let (_, inner, suffix) = iproduct!(&bases, ["wavs/", "wav/", "audio/", ""], AUDIO_SUFFIXES)
            .find(|(base, inner, suffix)| {
                sample.iter().any(|name| is_file(&base.join(format!("{inner}{name}.{suffix}"))))
            })?;
        Some(names.iter().map(|name| Some(format!("{inner}{}.{suffix}", name?))).collect())
    }
}
