//! Every call into Lance. Lance's futures are huge, so each is boxed and awaited only here.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::panic::AssertUnwindSafe;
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
use wavefeed_files::{self as files, Lock, lance_params, lance_uri};

use crate::error::{At, Result, StoreError, cause_of};
use crate::hash_content;
use crate::manifests::{self, Committer};
use crate::runtime::{block_on, spawned};

/// The folders of the files that a manifest names.
pub(crate) const FOLDERS: [&str; 2] = [DATA, TRANSACTIONS];

const DATA: &str = "data";
const TRANSACTIONS: &str = "_transactions";

/// A stream of consecutive rows, in the stored columns.
pub(crate) type Part = Box<dyn RecordBatchReader + Send>;

/// One version of a dataset's Lance table.
#[derive(Clone, Debug)]
pub(crate) struct LanceTable {
    root: PathBuf,
    lance: Arc<Dataset>,
}

impl LanceTable {
    /// Opens a version; `None` if it does not exist.
    pub(crate) fn open(root: &Path, version: u64) -> Result<Option<Self>> {
        let builder = DatasetBuilder::from_uri(lance_uri(root).at(root)?)
            .with_store_params(lance_params())
            .with_version(version);
        let failure = match block_on(AssertUnwindSafe(builder.load().boxed()).catch_unwind()) {
            Ok(Ok(lance)) => return Ok(Some(Self { root: root.to_owned(), lance: lance.into() })),
            failed => failed.ok().and_then(Result::err),
        };
        let path = manifests::path(root, version);
        match (files::read(&path), failure) {
            (Err(error), _) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            (Err(error), _) => Err(error).at(&path),
            (Ok(bytes), _) if bytes.is_empty() => Ok(None),
            (Ok(bytes), Some(error))
                if bytes.ends_with(lance_file::format::MAGIC) && !means_damage(&error) =>
            {
                Err(error).at(&path)
            }
            _ => Err(StoreError::unreadable(root, version, "its manifest is damaged")),
        }
    }

    /// Replaces the table with these rows, as one new version that is synced to disk. The parts are
    /// written in parallel, since Lance spends microseconds on each row's blob.
    pub(crate) fn overwrite(
        root: &Path,
        first: Part,
        rest: Vec<Part>,
        committer: Arc<Committer>,
        lock: &Lock,
    ) -> Result<Self> {
        let uri = &lance_uri(root).at(root)?;
        let params = WriteParams {
            mode: match manifests::numbers(root)?.is_empty() {
                true => WriteMode::Create,
                false => WriteMode::Overwrite,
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
        if let Operation::Overwrite { fragments, schema, .. } = &mut transaction.operation {
            for part in rest {
                if let Operation::Overwrite { fragments: more, .. } = part.at(root)?.operation {
                    fragments.extend(more);
                }
            }
            let data = root.join(DATA);
            for file in fragments.iter().flat_map(|fragment| &fragment.files) {
                let path = data.join(&file.path);
                files::sync(&path).at(&data)?;
                schema.metadata.insert(checksum_key(&file.path), checksum(&path)?);
            }
            if !fragments.is_empty() {
                files::sync(&data).at(&data)?;
            }
        }
        lock.check().at(root)?;
        let commit = CommitBuilder::new(uri.as_str())
            .with_store_params(lance_params())
            .with_commit_handler(committer)
            .with_skip_auto_cleanup(true);
        let lance = Arc::new(block_on(commit.execute(transaction).boxed()).at(root)?);
        let table = Self { root: root.to_owned(), lance };
        for path in [&manifests::path(root, table.version()), &root.join(manifests::FOLDER), root] {
            files::sync(path).at(path)?;
        }
        Ok(table)
    }

    pub(crate) fn version(&self) -> u64 {
        self.lance.version_id()
    }

    pub(crate) fn time(&self) -> chrono::DateTime<chrono::Utc> {
        self.lance.manifest().timestamp()
    }

    pub(crate) fn schema(&self) -> Schema {
        self.lance.schema().into()
    }

    pub(crate) fn metadata(&self) -> &HashMap<String, String> {
        &self.lance.schema().metadata
    }

    /// Whether the commit was an overwrite, as wavefeed's commits are, with this many rows.
    pub(crate) fn is_overwrite_with(&self, rows: u64) -> Result<bool> {
        let fragments = self.lance.manifest().fragments.iter();
        if fragments.filter_map(|fragment| fragment.num_rows()).sum::<usize>() as u64 != rows {
            return Ok(false);
        }
        let transaction = block_on(self.lance.read_transaction().boxed()).at(&self.root)?;
        Ok(transaction.is_some_and(|it| matches!(it.operation, Operation::Overwrite { .. })))
    }

    /// These columns of every row, in order. Blobs come as descriptors.
    pub(crate) fn scan(&self, columns: Vec<String>) -> BoxStream<'static, Result<RecordBatch>> {
        self.scan_rows(columns, None)
    }

    /// As [`Self::scan`], for a range of rows if one is given.
    pub(crate) fn scan_rows(
        &self,
        columns: Vec<String>,
        rows: Option<Range<usize>>,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let (lance, table) = (Arc::clone(&self.lance), self.clone());
        let start = async move {
            // Lance's default reserves two cores, which leaves it only one on a small machine.
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            let mut scan = lance.scan();
            scan.project(&columns)?.batch_size(32_768).batch_readahead(cores);
            if let Some(rows) = rows {
                scan.limit(Some(rows.len() as i64), Some(rows.start as i64))?;
            }
            scan.try_into_stream().await
        };
        let batches = futures::stream::once(start.boxed()).try_flatten();
        let explain = move |batch: std::thread::Result<lance::Result<RecordBatch>>| match batch {
            Ok(Ok(batch)) => Ok(batch),
            Ok(Err(error)) if !means_damage(&error) => {
                table.check_files().and(Err(error).at(&table.root))
            }
            _ => table.check_files().and(Err(table.unreadable("its table is damaged".into()))),
        };
        // Lance's decoders panic on some damaged pages.
        AssertUnwindSafe(batches).catch_unwind().map(explain).boxed()
    }

    /// Fails if a file of the table is missing or cut short.
    fn check_sizes(&self) -> Result<()> {
        for file in self.lance.manifest().fragments.iter().flat_map(|fragment| &fragment.files) {
            let path = self.root.join(DATA).join(&file.path);
            let problem = match files::info(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => "is missing",
                Err(error) => return Err(error).at(&path),
                Ok(found) if file.file_size_bytes.get().is_some_and(|s| s.get() > found.size) => {
                    "is cut short"
                }
                Ok(_) => continue,
            };
            return Err(self.unreadable(format!("{DATA}/{} {problem}", file.path)));
        }
        Ok(())
    }

    /// Fails if a file of the table differs from what was written. Lance keeps no checksums, and
    /// would silently return a corrupted id or label.
    pub(crate) fn check_files(&self) -> Result<()> {
        self.check_sizes()?;
        for file in self.lance.manifest().fragments.iter().flat_map(|fragment| &fragment.files) {
            // Versions of release 0.1.0 have no checksums.
            if let Some(written) = self.metadata().get(&checksum_key(&file.path))
                && *written != checksum(&self.root.join(DATA).join(&file.path))?
            {
                return Err(self.unreadable(format!("{DATA}/{} is damaged", file.path)));
            }
        }
        Ok(())
    }

    pub(crate) fn unreadable(&self, why: String) -> StoreError {
        StoreError::unreadable(&self.root, self.version(), why)
    }

    /// The files in [`FOLDERS`] that this version names.
    pub(crate) fn files(&self) -> impl Iterator<Item = PathBuf> {
        let manifest = self.lance.manifest();
        let data = manifest.fragments.iter().flat_map(|fragment| &fragment.files);
        let transaction = manifest.transaction_file.iter();
        data.map(|file| self.root.join(DATA).join(&file.path))
            .chain(transaction.map(|name| self.root.join(TRANSACTIONS).join(name)))
    }
}

/// Whether a Lance error means corrupt bytes, as opposed to an I/O or network failure.
fn means_damage(error: &lance::Error) -> bool {
    cause_of::<object_store::Error>(error).is_none()
        && cause_of::<io::Error>(error).is_none_or(|cause| cause.raw_os_error().is_none())
        && !matches!(error, lance::Error::NotSupported { .. } | lance::Error::Timeout { .. })
}

/// The schema metadata key that holds a file's checksum.
fn checksum_key(file: &str) -> String {
    format!("wavefeed.checksum.{file}")
}

fn checksum(path: &Path) -> Result<String> {
    Ok(format!("{:032x}", hash_content(path, None).at(path)?))
}
