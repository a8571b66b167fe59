//! Every call into Lance. Its futures are huge, so each is boxed and awaited in one place.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::Schema;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use lance::Dataset;
use lance::dataset::builder::DatasetBuilder;
use lance::dataset::cleanup::CleanupPolicy;
use lance::dataset::transaction::Operation;
use lance::dataset::{CommitBuilder, InsertBuilder, WriteMode, WriteParams};
use lance_file::version::LanceFileVersion;

use super::error::{At, Result, StoreError};
use super::{MANIFESTS, files};
use crate::block_on;

/// One version of a dataset's Lance table.
#[derive(Clone, Debug)]
pub(super) struct Table {
    root: PathBuf,
    lance: Arc<Dataset>,
}

impl Table {
    /// The newest version, if there is one.
    pub(super) fn open(root: &Path) -> Result<Option<Self>> {
        // Lance names a manifest for how far its version is from the last number. A power cut
        // between its commit and our sync can leave the newest one empty.
        let version = |path: PathBuf| {
            let distance: u64 =
                path.file_name()?.to_str()?.strip_suffix(".manifest")?.parse().ok()?;
            (path.metadata().ok()?.len() > 0).then_some(u64::MAX - distance)
        };
        let Some(newest) =
            files::list(&root.join(MANIFESTS))?.into_iter().filter_map(version).max()
        else {
            return Ok(None);
        };
        let lance =
            block_on(DatasetBuilder::from_uri(uri(root)?).with_version(newest).load().boxed())
                .at(root)?;
        Ok(Some(Self { root: root.to_owned(), lance: Arc::new(lance) }))
    }

    /// Replaces the table with these rows, as one new version that is safe on the disk.
    pub(super) fn overwrite(root: &Path, rows: Box<dyn RecordBatchReader + Send>) -> Result<Self> {
        let uri = uri(root)?;
        let params = WriteParams {
            mode: if Self::open(root)?.is_some() {
                WriteMode::Overwrite
            } else {
                WriteMode::Create
            },
            // Pinned, so that a newer Lance does not change our format.
            data_storage_version: Some(LanceFileVersion::V2_2),
            ..WriteParams::default()
        };
        let insert = InsertBuilder::new(uri).with_params(&params);
        let transaction = block_on(insert.execute_uncommitted_stream(rows).boxed()).at(root)?;
        if let Operation::Overwrite { fragments, .. } = &transaction.operation {
            let data = root.join("data");
            for file in fragments.iter().flat_map(|fragment| &fragment.files) {
                files::sync(&data.join(&file.path))?;
                files::sync(&data)?;
            }
        }
        let commit = CommitBuilder::new(uri).with_skip_auto_cleanup(true);
        let lance = Arc::new(block_on(commit.execute(transaction).boxed()).at(root)?);
        let table = Self { root: root.to_owned(), lance };
        for path in [&table.manifest_path(), &root.join(MANIFESTS), root] {
            files::sync(path)?;
        }
        Ok(table)
    }

    pub(super) fn version(&self) -> u64 {
        self.lance.version_id()
    }

    pub(super) fn time(&self) -> chrono::DateTime<chrono::Utc> {
        self.lance.manifest().timestamp()
    }

    pub(super) fn schema(&self) -> Schema {
        self.lance.schema().into()
    }

    pub(super) fn metadata(&self) -> &HashMap<String, String> {
        &self.lance.schema().metadata
    }

    pub(super) fn manifest_path(&self) -> PathBuf {
        self.root
            .join(MANIFESTS)
            .join(self.lance.manifest_location().path.filename().unwrap_or_default())
    }

    /// Another version, if it is kept.
    pub(super) fn at(&self, version: u64) -> Result<Option<Self>> {
        match block_on(self.lance.checkout_version(version).boxed()) {
            Err(
                lance::Error::DatasetNotFound { .. }
                | lance::Error::NotFound { .. }
                | lance::Error::VersionNotFound { .. },
            ) => Ok(None),
            lance => {
                Ok(Some(Self { root: self.root.clone(), lance: Arc::new(lance.at(&self.root)?) }))
            }
        }
    }

    /// Every version that is kept, the oldest first.
    pub(super) fn history(&self) -> Result<Vec<Self>> {
        let versions = block_on(self.lance.versions().boxed()).at(&self.root)?;
        versions.iter().filter_map(|version| self.at(version.version).transpose()).collect()
    }

    /// These columns of every row, in order. Blobs come as descriptors.
    pub(super) fn scan(&self, columns: Vec<String>) -> BoxStream<'static, Result<RecordBatch>> {
        let (lance, root) = (Arc::clone(&self.lance), self.root.clone());
        let start = async move {
            lance.scan().project(&columns)?.batch_size(32_768).try_into_stream().await
        };
        futures::stream::once(start.boxed()).try_flatten().map(move |batch| batch.at(&root)).boxed()
    }

    pub(super) fn tags(&self) -> Result<BTreeMap<String, u64>> {
        let tags = block_on(self.lance.tags().list().boxed()).at(&self.root)?;
        Ok(tags.into_iter().map(|(tag, contents)| (tag, contents.version)).collect())
    }

    pub(super) fn tag(&self, tag: &str) -> Result<()> {
        block_on(self.lance.tags().create(tag, self.version()).boxed()).at(&self.root)
    }

    pub(super) fn untag(&self, tag: &str) -> Result<()> {
        block_on(self.lance.tags().delete(tag).boxed()).at(&self.root)
    }

    /// Drops versions with the files that only they use, packs included.
    pub(super) fn drop_versions(&self, versions: &[u64]) -> Result<()> {
        let policy = CleanupPolicy {
            versions: Some(versions.iter().copied().collect()),
            ..CleanupPolicy::default()
        };
        block_on(self.lance.cleanup_with_policy(policy)).at(&self.root).map(drop)
    }

    /// The files of this version's own rows.
    pub(super) fn data_files(&self) -> impl Iterator<Item = PathBuf> {
        let files = self.lance.manifest().fragments.iter().flat_map(|fragment| &fragment.files);
        files.map(|file| self.root.join("data").join(&file.path))
    }
}

fn uri(root: &Path) -> Result<&str> {
    let not_text = || StoreError::Io {
        path: root.to_owned(),
        cause: std::io::Error::other("Lance needs a path in UTF-8"),
    };
    root.to_str().ok_or_else(not_text)
}
