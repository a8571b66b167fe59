//! Detects which folder a table's relative paths start from, by probing for its files.

use std::path::{Path, PathBuf};

use itertools::{Itertools, iproduct};
use wavefeed_files::{first_file, is_file, is_remote, refuse_credentials};

use super::Table;
use crate::error::Result;
use crate::parted::Texts;
use crate::paths::{AUDIO_SUFFIXES, is_relative, is_url};
use crate::{Purpose, ReadContext};

/// How many of a source's files are probed to choose its base folder.
const PROBES: usize = 32;

/// Up to [`PROBES`] evenly spaced values of a column.
fn probes(paths: &Texts) -> Result<Vec<String>> {
    let (rows, paths) = (paths.parts().rows(), paths.cached());
    let rows = (0..rows).step_by(rows.div_ceil(PROBES).max(1));
    rows.filter_map(|row| paths.get(row).transpose()).collect()
}

impl ReadContext {
    /// The candidate base folders of a manifest in `folder`, most likely first.
    pub(crate) fn candidates(&self, folder: &Path) -> Vec<PathBuf> {
        let usual = [folder.to_owned(), self.working_directory.clone()];
        match (&self.root, self.purpose) {
            (Some(root), Purpose::Manifest) => vec![root.clone()],
            // `--root` is meant for the manifest; the files of a `--table` may be elsewhere.
            (root, _) => root.iter().cloned().chain(usual).unique().collect(),
        }
    }

    /// Sets a table's base to the candidate that holds the most of a sample of its files.
    pub(crate) fn choose_base(
        &mut self,
        table: &mut Table,
        paths: &Texts,
        candidates: Vec<PathBuf>,
    ) -> Result<()> {
        // Skip URLs with credentials: `paths::resolve` refuses those without printing them.
        let is_unsupported = |url: &str| {
            !url.starts_with("file:")
                && !is_remote(url.as_ref())
                && refuse_credentials(url.as_ref()).is_ok()
        };
        let sample = probes(paths)?;
        if let Some(url) = sample.iter().find(|path| is_url(path) && is_unsupported(path)) {
            self.warn(
                &table.origin,
                format_args!(
                    "URLs such as {url} are not read; download the files, or name them by s3://"
                ),
            );
        }
        let relative = sample.iter().filter(|path| is_relative(path)).collect_vec();
        let found = |base: &Path| {
            relative
                .iter()
                .map(|path| is_file(&base.join(path)).map(usize::from))
                .sum::<Result<usize, _>>()
        };
        let counts: Vec<_> = candidates.iter().map(|base| found(base)).try_collect()?;
        // `max_by_key` returns the last of equal maxima, so reverse to prefer the first candidate.
        let Some((count, base)) =
            counts.into_iter().zip(candidates).rev().max_by_key(|(count, _)| *count)
        else {
            return Ok(());
        };
        if let Some(example) = relative.first().filter(|_| count == 0) {
            // Ignore errors: this search only improves the warning, and a parent may be unreadable.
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

    /// Finds paths for recordings that a manifest in `folder` names without an extension. Returns
    /// `None` if no probed recording is found.
    pub(crate) fn find_named(&self, folder: &Path, names: &Texts) -> Result<Option<Texts>> {
        let (bases, sample) = (self.candidates(folder), probes(names)?);
        for (base, inner, suffix) in
            iproduct!(&bases, ["wavs/", "wav/", "audio/", ""], AUDIO_SUFFIXES)
        {
            let path = move |name: &str| format!("{inner}{name}.{suffix}");
            if first_file(sample.iter().step_by(4).map(|name| base.join(path(name))))?.is_some() {
                return Ok(Some(
                    names.map(move |names| names.iter().map(|it| it.map(path)).collect()),
                ));
            }
        }
        Ok(None)
    }
}
