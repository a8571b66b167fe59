//! Looks for a table's files, to tell which folder its relative paths start from.

use std::path::{Path, PathBuf};

use arrow::array::{Array, StringArray};
use itertools::{Itertools, iproduct};
use wavefeed_files::{first_file, is_file, is_remote, refuse_credentials};

use super::Table;
use crate::error::Result;
use crate::paths::{AUDIO_SUFFIXES, is_relative, is_url};
use crate::{Purpose, Reading};

/// How many of a source's files are looked for to choose its base.
const PROBES: usize = 32;

/// A few values from all over a column.
fn probes(paths: &StringArray) -> impl Iterator<Item = &str> {
    let rows = (0..paths.len()).step_by(paths.len().div_ceil(PROBES).max(1));
    rows.filter(|&row| paths.is_valid(row)).map(|row| paths.value(row))
}

impl Reading {
    /// The folders that may be the base of a manifest in `folder`, the likeliest first.
    pub(crate) fn candidates(&self, folder: &Path) -> Vec<PathBuf> {
        let usual = [folder.to_owned(), self.working_directory.clone()];
        match (&self.root, self.purpose) {
            (Some(root), Purpose::Manifest) => vec![root.clone()],
            // The root is meant for the manifest, and a table's files may lie elsewhere.
            (root, _) => root.iter().cloned().chain(usual).unique().collect(),
        }
    }

    /// Sets a table's base to the candidate that holds the most of a sample of its files.
    pub(crate) fn choose_base(
        &mut self,
        table: &mut Table,
        paths: &StringArray,
        candidates: Vec<PathBuf>,
    ) -> Result<()> {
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
        let found = |base: &Path| {
            relative
                .iter()
                .map(|path| is_file(&base.join(path)).map(usize::from))
                .sum::<Result<usize, _>>()
        };
        let counts: Vec<_> = candidates.iter().map(|base| found(base)).try_collect()?;
        // Of equals `max_by_key` takes the last.
        let Some((count, base)) =
            counts.into_iter().zip(candidates).rev().max_by_key(|(count, _)| *count)
        else {
            return Ok(());
        };
        if let Some(example) = relative.first().filter(|_| count == 0) {
            // This only words the advice, and a folder above the source may be out of our reach.
            let advice =
                match table.base.ancestors().find(|folder| matches!(found(folder), Ok(1..))) {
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
        Ok(())
    }

    /// The paths of recordings that a manifest in `folder` names without a suffix, if any is there.
    pub(crate) fn find_named(
        &self,
        folder: &Path,
        names: &StringArray,
    ) -> Result<Option<StringArray>> {
        let (bases, sample) = (self.candidates(folder), probes(names).step_by(4).collect_vec());
        for (base, inner, suffix) in
            iproduct!(&bases, ["wavs/", "wav/", "audio/", ""], AUDIO_SUFFIXES)
        {
            let path = |name: &str| format!("{inner}{name}.{suffix}");
            if first_file(sample.iter().map(|name| base.join(path(name))))?.is_some() {
                return Ok(Some(names.iter().map(|name| name.map(path)).collect()));
            }
        }
        Ok(None)
    }
}
