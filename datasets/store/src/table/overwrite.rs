//! Commits a list of fragments, old and new, as the next version of the table.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lance::dataset::transaction::{Operation, Transaction};
use lance::dataset::{CommitBuilder, InsertBuilder, WriteMode, WriteParams};
use lance_file::version::LanceFileVersion;
use lance_table::format::Fragment;
use wavefeed_files::{self as files, Lock, lance_params, lance_uri};

use super::{DATA, LanceTable, checksum, checksum_key, hash_key};
use crate::columns;
use crate::error::{At, Result};
use crate::manifests::{self, Committer};
use crate::runtime::{block_on, spawned};

/// Rows converted to the stored columns at a time.
const CHUNK: usize = 16_384;

/// A version that is being put together. Until it is committed, no version names its new files.
pub(crate) struct Overwrite<'a> {
    root: &'a Path,
    uri: String,
    params: WriteParams,
    stored: SchemaRef,
    transaction: Transaction,
    /// The fragments so far, by their hash.
    fragments: HashMap<u128, Vec<Fragment>>,
    metadata: HashMap<String, String>,
}

impl<'a> Overwrite<'a> {
    /// Begins a version whose rows have these columns, hidden ones included.
    pub(crate) fn begin(root: &'a Path, schema: &SchemaRef) -> Result<Self> {
        let uri = lance_uri(root).at(root)?;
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
        let stored = columns::to_stored(&RecordBatch::new_empty(Arc::clone(schema)))?.schema();
        let transaction = block_on(insert(&uri, &params, &stored, Vec::new())).at(root)?;
        let (fragments, metadata) = Default::default();
        Ok(Self { root, uri, params, stored, transaction, fragments, metadata })
    }

    /// Takes over each fragment of `old` whose hash is `wanted` and whose file is intact.
    pub(crate) fn reuse(&mut self, old: &LanceTable, wanted: impl Fn(u128) -> bool) -> Result<()> {
        let Operation::Overwrite { schema, .. } = &self.transaction.operation else {
            return Ok(());
        };
        // Lance may number the fields of each version anew. Equal hashes mean equal columns.
        let ids = old.lance.schema().fields_pre_order().zip(schema.fields_pre_order());
        let ids: HashMap<_, _> = ids.map(|(old, new)| (old.id, new.id)).collect();
        let all = old.lance.manifest().fragments.iter();
        let found = all.filter_map(|it| Some((old.hash_of(it).filter(|&hash| wanted(hash))?, it)));
        let found = Vec::from_iter(found);
        let check = |(_, it): &(_, &Fragment)| old.problem_of(&it.files[0]);
        let problems = files::try_concurrently(&found, files::is_remote(self.root), check)?;
        for ((hash, fragment), _) in found.into_iter().zip(problems).filter(|it| it.1.is_none()) {
            let mut fragment = fragment.clone();
            let file = &mut fragment.files[0];
            file.fields = file.fields.iter().map(|id| *ids.get(id).unwrap_or(id)).collect();
            let key = checksum_key(&file.path);
            self.metadata.extend(old.metadata().get(&key).map(|checksum| (key, checksum.clone())));
            self.fragments.insert(hash, vec![fragment]);
        }
        Ok(())
    }

    /// Whether the fragment with this hash is there already.
    pub(crate) fn has(&self, hash: u128) -> bool {
        self.fragments.contains_key(&hash)
    }

    /// Writes and syncs fragments, given by their hash and their rows. Several are written at once,
    /// since Lance spends microseconds on each row's blob.
    pub(crate) fn write(
        &mut self,
        fragments: impl Iterator<Item = Result<(u128, Vec<RecordBatch>)>>,
    ) -> Result<()> {
        let Self { root, uri, params, stored, .. } = &*self;
        let write = |fragment: Result<(u128, _)>| async move {
            let (hash, rows) = fragment?;
            Ok(match insert(uri, params, stored, rows).await.at(root)?.operation {
                Operation::Overwrite { fragments, .. } => (hash, fragments),
                _ => (hash, Vec::new()),
            })
        };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let written = stream::iter(fragments).map(write).buffer_unordered(cores.min(16));
        let written: Result<Vec<_>> = block_on(written.try_collect());
        let (written, data) = (written?, root.join(DATA));

        let new = written.iter().flat_map(|(_, it)| it).flat_map(|fragment| &fragment.files);
        let new = Vec::from_iter(new.map(|file| &file.path));
        let sync = |name: &&String| -> Result<_> {
            files::sync(&data.join(name)).at(&data)?;
            Ok((checksum_key(name), checksum(&data.join(name))?))
        };
        self.metadata.extend(files::try_concurrently(&new, files::is_remote(&data), sync)?);
        if !new.is_empty() {
            files::sync(&data).at(&data)?;
        }
        self.fragments.extend(written);
        Ok(())
    }

    /// Commits the fragments with these hashes, in this order, and syncs the version to disk.
    pub(crate) fn commit(
        mut self,
        order: impl Iterator<Item = u128>,
        metadata: HashMap<String, String>,
        committer: Arc<Committer>,
        lock: &Lock,
    ) -> Result<()> {
        let root = self.root;
        if let Operation::Overwrite { fragments, schema, .. } = &mut self.transaction.operation {
            schema.metadata.extend(self.metadata.into_iter().chain(metadata));
            for hash in order {
                let own = self.fragments.remove(&hash).unwrap_or_default();
                if let [fragment] = own.as_slice() {
                    let key = hash_key(&fragment.files[0].path);
                    schema.metadata.insert(key, format!("{hash:032x}"));
                }
                fragments.extend(own);
            }
        }
        lock.check().at(root)?;
        let commit = CommitBuilder::new(self.uri.as_str())
            .with_store_params(lance_params())
            .with_commit_handler(committer)
            .with_skip_auto_cleanup(true);
        let version = block_on(commit.execute(self.transaction).boxed()).at(root)?.version_id();
        let synced = [&manifests::path(root, version), &root.join(manifests::FOLDER), root];
        synced.into_iter().try_for_each(|path| files::sync(path).at(path))
    }
}

/// Writes rows to a data file, and returns the transaction that would make them the whole table.
fn insert(
    uri: &str,
    params: &WriteParams,
    stored: &SchemaRef,
    rows: Vec<RecordBatch>,
) -> impl Future<Output = lance::Result<Transaction>> + use<> {
    let chunks = |rows: RecordBatch| {
        let starts = (0..rows.num_rows()).step_by(CHUNK);
        starts.map(move |start| rows.slice(start, CHUNK.min(rows.num_rows() - start)))
    };
    let batches = rows.into_iter().flat_map(chunks).map(|rows| columns::to_stored(&rows));
    let batches = RecordBatchIterator::new(batches, Arc::clone(stored));
    let (uri, params) = (uri.to_owned(), params.clone());
    let insert = async move {
        let insert = InsertBuilder::new(uri.as_str()).with_params(&params);
        insert
            .execute_uncommitted_stream(Box::new(batches) as Box<dyn RecordBatchReader + Send>)
            .await
    };
    spawned(insert.boxed())
}
