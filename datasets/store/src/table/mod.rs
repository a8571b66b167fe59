//! Every call into Lance. Lance's futures are huge, so each is boxed and awaited only here.

mod overwrite;

use std::collections::{HashMap, HashSet};
use std::io;
use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use lance::Dataset;
use lance::dataset::builder::DatasetBuilder;
use lance::dataset::transaction::Operation;
use lance_table::format::{DataFile, Fragment};
use wavefeed_files::{self as files, lance_params, lance_uri, locked};

use crate::error::{At, Result, StoreError, cause_of};
use crate::runtime::block_on;
use crate::{hash_content, manifests, stamp};

pub(crate) use overwrite::Overwrite;

/// The folders of the files that a manifest names.
pub(crate) const FOLDERS: [&str; 2] = [DATA, TRANSACTIONS];

const DATA: &str = "data";
const TRANSACTIONS: &str = "_transactions";

/// Lance's default of 1 GiB fills up in one scan of a large table.
const METADATA_CACHE_BYTES: usize = 64 << 20;

/// One version of a dataset's Lance table.
#[derive(Clone, Debug)]
pub(crate) struct LanceTable {
    root: PathBuf,
    lance: Arc<Dataset>,
    pub(crate) intact_files: IntactFiles,
}

/// The stamps of the files that have matched their checksums. The steps of a build share these, so
/// that it reads each file for that only once.
pub(crate) type IntactFiles = Arc<Mutex<HashSet<u128>>>;

impl LanceTable {
    /// Opens a version; `None` if it does not exist.
    pub(crate) fn open(root: &Path, version: u64) -> Result<Option<Self>> {
        let builder = DatasetBuilder::from_uri(lance_uri(root).at(root)?)
            .with_store_params(lance_params())
            .with_metadata_cache_size_bytes(METADATA_CACHE_BYTES)
            .with_version(version);
        let failure = match block_on(AssertUnwindSafe(builder.load().boxed()).catch_unwind()) {
            Ok(Ok(lance)) => {
                let (root, intact_files) = (root.to_owned(), IntactFiles::default());
                return Ok(Some(Self { root, lance: lance.into(), intact_files }));
            }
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

    /// The rows and the hash of each fragment. Those of format 1 have no hash.
    pub(crate) fn fragments(&self) -> impl Iterator<Item = (Range<usize>, Option<u128>)> {
        let mut end = 0;
        self.lance.manifest().fragments.iter().map(move |fragment| {
            let start = end;
            end += fragment.num_rows().unwrap_or(0);
            (start..end, self.hash_of(fragment))
        })
    }

    fn hash_of(&self, fragment: &Fragment) -> Option<u128> {
        let [file] = fragment.files.as_slice() else { return None };
        u128::from_str_radix(self.metadata().get(&hash_key(&file.path))?, 16).ok()
    }

    /// These columns of every row or of a range of rows, in order. Blobs come as descriptors.
    pub(crate) fn scan(
        &self,
        columns: Vec<String>,
        rows: Option<Range<usize>>,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let (lance, table) = (Arc::clone(&self.lance), self.clone());
        let start = async move {
            // Lance's default reserves two cores, which leaves it only one on a small machine.
            let cores = thread::available_parallelism().map_or(1, usize::from);
            let mut scan = lance.scan();
            scan.project(&columns)?.batch_size(32_768).batch_readahead(cores);
            scan.fragment_readahead(cores.clamp(2, 8));
            if let Some(rows) = rows {
                scan.limit(Some(rows.len() as i64), Some(rows.start as i64))?;
            }
            scan.try_into_stream().await
        };
        let batches = futures::stream::once(start.boxed()).try_flatten();
        AssertUnwindSafe(batches).catch_unwind().map(move |it| table.explained(it)).boxed()
    }

    /// These columns of the rows at these positions.
    pub(crate) fn take(&self, columns: &[String], rows: &[u64]) -> Result<RecordBatch> {
        let take = async { self.lance.take(rows, self.lance.schema().project(columns)?).await };
        self.explained(block_on(AssertUnwindSafe(take.boxed()).catch_unwind()))
    }

    /// Lance's decoders panic on some damaged pages.
    fn explained(&self, read: thread::Result<lance::Result<RecordBatch>>) -> Result<RecordBatch> {
        match read {
            Ok(Ok(batch)) => Ok(batch),
            Ok(Err(error)) if !means_damage(&error) => {
                self.check_files().and(Err(error).at(&self.root))
            }
            _ => self.check_files().and(Err(self.unreadable("its table is damaged".into()))),
        }
    }

    /// Fails if a file of the table differs from what was written. Lance keeps no checksums, and
    /// would silently return a corrupted id or label.
    pub(crate) fn check_files(&self) -> Result<()> {
        let check = |file: &&DataFile| match self.problem_of(file)? {
            Some(problem) => Err(self.unreadable(format!("{DATA}/{} {problem}", file.path))),
            None => Ok(()),
        };
        let all = Vec::from_iter(self.data_files());
        files::try_concurrently(&all, files::is_remote(&self.root), check).map(drop)
    }

    /// Whether every file has a checksum. Those of release 0.1.0 have none.
    pub(crate) fn has_checksums(&self) -> bool {
        self.data_files().all(|file| self.metadata().contains_key(&checksum_key(&file.path)))
    }

    fn problem_of(&self, file: &DataFile) -> Result<Option<&'static str>> {
        let path = self.root.join(DATA).join(&file.path);
        let info = match files::info(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Some("is missing")),
            found => found.at(&path)?,
        };
        if file.file_size_bytes.get().is_some_and(|written| written.get() > info.size) {
            return Ok(Some("is cut short"));
        }
        let stamp = stamp(&path, None, &info);
        if let Some(written) = self.metadata().get(&checksum_key(&file.path))
            && !stamp.is_some_and(|stamp| locked(&self.intact_files).contains(&stamp))
        {
            if *written != checksum(&path)? {
                return Ok(Some("is damaged"));
            }
            locked(&self.intact_files).extend(stamp);
        }
        Ok(None)
    }

    fn data_files(&self) -> impl Iterator<Item = &DataFile> {
        self.lance.manifest().fragments.iter().flat_map(|fragment| &fragment.files)
    }

    pub(crate) fn unreadable(&self, why: String) -> StoreError {
        StoreError::unreadable(&self.root, self.version(), why)
    }

    /// The files in [`FOLDERS`] that this version names.
    pub(crate) fn files(&self) -> impl Iterator<Item = PathBuf> {
        let transaction = self.lance.manifest().transaction_file.iter();
        (self.data_files().map(|file| self.root.join(DATA).join(&file.path)))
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

/// The schema metadata key that holds the hash of the fragment in a file.
fn hash_key(file: &str) -> String {
    format!("wavefeed.fragment.{file}")
}

fn checksum(path: &Path) -> Result<String> {
    Ok(format!("{:032x}", hash_content(path, None).at(path)?))
}
