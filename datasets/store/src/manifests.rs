//! Lance's manifests: one file in `_versions/` for each version.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use lance::io::ObjectStore;
use lance_table::format::{IndexMetadata, Manifest, Transaction};
use lance_table::io::commit::{
    CommitError, CommitHandler, ConditionalPutCommitHandler, ManifestLocation,
    ManifestNamingScheme, ManifestWriter, UnsafeCommitHandler,
};
use wavefeed_files::{self as files, Entry};

use crate::error::{At, Result};
use crate::layout::OWN_FILES;

pub(crate) const FOLDER: &str = "_versions";

/// Where damaged manifests are moved, under `_wavefeed`. Lance cannot commit on top of one.
const SET_ASIDE: &str = "damaged-versions";

/// A manifest's path. Lance names the file after `u64::MAX - version`.
pub(crate) fn path(root: &Path, version: u64) -> PathBuf {
    root.join(FOLDER).join(format!("{:020}.manifest", u64::MAX - version))
}

/// The number of each version, the oldest first.
pub(crate) fn numbers(root: &Path) -> Result<Vec<u64>> {
    numbers_in(&root.join(FOLDER))
}

/// Removes the manifests that a power cut left empty, which would block the next commit.
pub(crate) fn remove_empty(root: &Path) -> Result<()> {
    let folder = root.join(FOLDER);
    let manifests = files::list(&folder).at(&folder)?;
    let mut empty = manifests.iter().filter(|file| file.size == Some(0));
    empty.try_for_each(|file| files::remove(&file.path).at(&file.path))
}

/// Moves a damaged manifest out of `_versions/`.
pub(crate) fn set_aside(root: &Path, version: u64) -> Result<()> {
    let from = path(root, version);
    let to = root.join(OWN_FILES).join(SET_ASIDE).join(from.file_name().unwrap_or_default());
    files::write_durably(&to, &files::read(&from).at(&from)?).at(&to)?;
    files::remove(&from).at(&from)
}

/// The next version number. Numbers are never reused, so that a tag or a saved feed state cannot
/// come to refer to other rows.
pub(crate) fn next_number(root: &Path) -> Result<u64> {
    let lost = numbers_in(&root.join(OWN_FILES).join(SET_ASIDE))?;
    Ok(numbers(root)?.into_iter().chain(lost).max().unwrap_or(0) + 1)
}

/// The version numbers in a folder. An empty manifest is skipped, since its commit never finished.
fn numbers_in(folder: &Path) -> Result<Vec<u64>> {
    let number = |file: &Entry| {
        let distance: u64 = file.name().strip_suffix(".manifest")?.parse().ok()?;
        (file.size? > 0).then_some(u64::MAX - distance)
    };
    Ok(files::list(folder).at(folder)?.iter().rev().filter_map(number).collect())
}

/// A commit handler that makes Lance commit under a given version number.
#[derive(Debug)]
pub(crate) struct Committer {
    version: u64,
    inner: Box<dyn CommitHandler>,
}

impl Committer {
    /// On a disk, Lance's create-if-absent commit needs hard links. Without them, only the write
    /// lock prevents concurrent commits.
    pub(crate) fn new(version: u64, can_create_atomically: bool) -> Arc<Self> {
        let inner: Box<dyn CommitHandler> = match can_create_atomically {
            true => Box::new(ConditionalPutCommitHandler),
            false => Box::new(UnsafeCommitHandler),
        };
        Arc::new(Self { version, inner })
    }
}

#[async_trait]
impl CommitHandler for Committer {
    fn is_version_not_found_definitive(&self) -> bool {
        self.inner.is_version_not_found_definitive()
    }

    fn propagate_commit_error_after_success(&self) -> bool {
        self.inner.propagate_commit_error_after_success()
    }

    async fn commit(
        &self,
        manifest: &mut Manifest,
        indices: Option<Vec<IndexMetadata>>,
        root: &object_store::path::Path,
        store: &ObjectStore,
        write: ManifestWriter,
        naming: ManifestNamingScheme,
        transaction: Option<Transaction>,
    ) -> Result<ManifestLocation, CommitError> {
        manifest.version = self.version;
        self.inner.commit(manifest, indices, root, store, write, naming, transaction).await
    }
}
