//! Every call into Lance. Its futures are huge, so each is boxed and awaited in one place.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::Schema;
use futures::future::{join, join_all};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use lance::Dataset;
use lance::dataset::builder::DatasetBuilder;
use lance::dataset::transaction::Operation;
use lance::dataset::{CommitBuilder, InsertBuilder, WriteMode, WriteParams};
use lance_file::version::LanceFileVersion;
use wavefeed_files::{self as files, Entry, Lock, lance_params, lance_uri};

use super::error::{At, Result};
use super::{MANIFESTS, list};
use crate::runtime::{block_on, spawned};

/// The folders of the files that a manifest names.
pub(super) const FOLDERS: [&str; 2] = [DATA, TRANSACTIONS];

const DATA: &str = "data";
const TRANSACTIONS: &str = "_transactions";

/// Consecutive rows as Lance holds them.
pub(super) type Part = Box<dyn RecordBatchReader + Send>;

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
        let version = |file: Entry| {
            let distance: u64 = file.name().strip_suffix(".manifest")?.parse().ok()?;
            (file.size? > 0).then_some(u64::MAX - distance)
        };
        let Some(newest) = list(&root.join(MANIFESTS))?.into_iter().filter_map(version).max()
        else {
            return Ok(None);
        };
        let builder = DatasetBuilder::from_uri(lance_uri(root).at(root)?)
            .with_store_params(lance_params())
            .with_version(newest);
        let lance = block_on(builder.load().boxed()).at(root)?;
        Ok(Some(Self { root: root.to_owned(), lance: Arc::new(lance) }))
    }

    /// Replaces the table with these rows, as one new version that is safe on the disk. The parts
    /// are written side by side, since Lance takes microseconds over each row's blob.
    pub(super) fn overwrite(
        root: &Path,
        first: Part,
        rest: Vec<Part>,
        lock: &Lock,
    ) -> Result<Self> {
        let uri = &lance_uri(root).at(root)?;
        let params = WriteParams {
            mode: if Self::open(root)?.is_some() {
                WriteMode::Overwrite
            } else {
                WriteMode::Create
            },
            // Pinned, so that a newer Lance does not change our format.
            data_storage_version: Some(LanceFileVersion::V2_2),
            store_params: Some(lance_params()),
            ..WriteParams::default()
        };
        let write = |rows: Part| {
            let (uri, params) = (uri.clone(), params.clone());
            let insert = async move {
                let insert = InsertBuilder::new(uri.as_str()).with_params(&params);
                insert.execute_uncommitted_stream(rows).await
            };
            spawned(insert.boxed())
        };
        let (first, rest) = block_on(join(write(first), join_all(rest.into_iter().map(write))));
        let mut transaction = first.at(root)?;
        if let Operation::Overwrite { fragments, .. } = &mut transaction.operation {
            for part in rest {
                if let Operation::Overwrite { fragments: more, .. } = part.at(root)?.operation {
                    fragments.extend(more);
                }
            }
            let data = root.join(DATA);
            for file in fragments.iter().flat_map(|fragment| &fragment.files) {
                files::sync(&data.join(&file.path)).at(&data)?;
            }
            if !fragments.is_empty() {
                files::sync(&data).at(&data)?;
            }
        }
        lock.check().at(root)?;
        let commit = CommitBuilder::new(uri.as_str())
            .with_store_params(lance_params())
            .with_skip_auto_cleanup(true);
        let lance = Arc::new(block_on(commit.execute(transaction).boxed()).at(root)?);
        let table = Self { root: root.to_owned(), lance };
        for path in [&table.manifest_path(), &root.join(MANIFESTS), root] {
            files::sync(path).at(path)?;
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
            // Lance's default spares two cores, which on a small machine leaves it one.
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            let mut scan = lance.scan();
            scan.project(&columns)?.batch_size(32_768).batch_readahead(cores);
            scan.try_into_stream().await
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

    /// The files in [`FOLDERS`] that this version names.
    pub(super) fn files(&self) -> impl Iterator<Item = PathBuf> {
        let manifest = self.lance.manifest();
        let data = manifest.fragments.iter().flat_map(|fragment| &fragment.files);
        let transaction = manifest.transaction_file.iter();
        data.map(|file| self.root.join(DATA).join(&file.path))
            .chain(transaction.map(|name| self.root.join(TRANSACTIONS).join(name)))
    }
}
