//! Commits and drops versions, under the dataset's exclusive write lock.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchIterator};
use arrow::datatypes::{Field, Schema};
use arrow::error::ArrowError;
use foldhash::HashSet;
use wavefeed_files::{self as files, Access, Lock};
use wavefeed_tensor::TENSOR;
use xxhash_rust::xxh3::xxh3_128;

use crate::contents::{ids, payload_bytes, row_seconds};
use crate::error::{At, IfReadable, Result};
use crate::layout::WRITER_FILE;
use crate::manifests::{self, Committer};
use crate::table::{LanceTable, Part};
use crate::{
    Attachment, Contents, Origin, Record, Snapshot, Store, Summary, attachments, columns, digest,
    locks, rejects,
};

/// Rows converted to the stored columns at a time.
const CHUNK: usize = 16_384;

/// Holds a dataset's write lock until the `Writer` is dropped or its process dies.
#[derive(Debug)]
pub struct Writer {
    store: Store,
    lock: Lock,
}

/// A version that is locked for removal: it has no readers, and none can open it.
#[derive(Debug)]
pub(crate) struct LockedVersion {
    pub(crate) version: u64,
    manifest: PathBuf,
    lock: Lock,
}

/// The operation that commits a version.
#[derive(Clone, Copy, Debug)]
pub enum Action<'a> {
    /// A build, from this origin.
    Build(&'a Origin),
    /// A restore of this version.
    Restore(&'a Snapshot),
    /// A repack, which moves this version's payloads to other packs.
    Repack(&'a Snapshot),
}

impl Writer {
    fn new(store: Store, waiting: &mut dyn FnMut() -> bool) -> Result<Self> {
        let lock = locks::for_writing(&store, Access::Exclusive, waiting)?;
        manifests::remove_empty(&store.root)?;
        Ok(Self { store, lock })
    }

    /// The dataset.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Commits the contents as a new version, unless the newest version has the same contents and
    /// is intact. The packs that they point into must already be synced.
    pub fn commit(&self, contents: Contents, action: Action<'_>) -> Result<Snapshot> {
        let root = &self.store.root;
        let (action, origin, replaces) = match action {
            Action::Build(origin) => ("build".into(), origin, Vec::new()),
            Action::Restore(old) => {
                (format!("restore of {}", old.version()), &old.record().origin, Vec::new())
            }
            Action::Repack(old) => {
                let replaces = [old.record().replaces.as_slice(), &[old.id()]].concat();
                ("gc".into(), &old.record().origin, replaces)
            }
        };
        let (rejects_name, rejects_bytes) = rejects::encode(&contents.rejects).at(root)?;
        let (mut attachments, mut new_files) = (BTreeMap::new(), Vec::new());
        for (key, rows) in &contents.attachments {
            let (name, bytes) = attachments::encode(rows)?;
            new_files.push((self.store.own_path(attachments::FOLDER).join(&name), bytes));
            attachments.insert(key.clone(), name);
        }
        let mut others = vec![rejects_name.as_str(), &origin.fingerprint];
        others.extend(origin.added.iter().map(|column| column.sql.as_deref().unwrap_or_default()));
        let digest = digest_of(&contents, &others, &attachments)?;

        let (before, version) = (self.store.latest()?, manifests::next_number(root)?);
        let locations = Attachment::Locations.to_string();
        if let Some(latest) = &before
            && (latest.version() + 1, &latest.record().digest) == (version, &digest)
            // If the version records its audio's locations, moved audio needs a new version.
            && latest.record().attachments.get(&locations).is_none_or(|old| Some(old) == attachments.get(&locations))
            && latest.check().if_readable()?.is_some()
        {
            return Ok(latest.clone());
        }

        let rejects = (!contents.rejects.is_empty()).then_some(rejects_name);
        let rejects_path =
            rejects.as_ref().map(|name| self.store.own_path(rejects::FOLDER).join(name));
        for (path, bytes) in new_files.into_iter().chain(rejects_path.zip(Some(rejects_bytes))) {
            files::write_durably(&path, &bytes).at(&path)?;
        }
        let record = Record {
            action,
            origin: origin.clone(),
            summary: summarise(&contents, before.as_ref())?,
            digest,
            rejects,
            attachments,
            replaces,
            version: Some(version),
        };
        let metadata = record.to_metadata().map_err(io::Error::from).at(root)?;

        let schema = Arc::new(Schema::new_with_metadata(stored(&contents, 0..0)?.0, metadata));
        let (rows, contents) = (contents.rows.num_rows(), Arc::new(contents));
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        // Whole chunks, so that a scan's batches end at the same rows whatever machine wrote them.
        let part_rows = rows.div_ceil(cores).max(1).next_multiple_of(CHUNK);
        let part = |first: usize| -> Part {
            let (contents, part_schema, end) =
                (contents.clone(), schema.clone(), rows.min(first + part_rows));
            let chunk = move |start: usize| {
                RecordBatch::try_new(
                    part_schema.clone(),
                    stored(&contents, start..end.min(start + CHUNK))?.1,
                )
            };
            let chunks = (first..end).step_by(CHUNK).map(chunk);
            Box::new(RecordBatchIterator::new(chunks, schema.clone()))
        };
        let rest = (part_rows..rows).step_by(part_rows).map(part).collect();

        self.set_damaged_manifests_aside()?;
        let has_links =
            self.store.is_remote() || files::can_hard_link(&self.store.own_path(WRITER_FILE));
        LanceTable::overwrite(root, part(0), rest, Committer::new(version, has_links), &self.lock)?;
        self.store.at(Some(&version.to_string()))
    }

    /// Lance reads the newest manifest before it commits, so that manifest must be intact.
    fn set_damaged_manifests_aside(&self) -> Result<()> {
        let root = &self.store.root;
        for version in manifests::numbers(root)?.into_iter().rev() {
            if LanceTable::open(root, version).if_readable()?.is_some() {
                break;
            }
            self.lock.check().at(root)?;
            manifests::set_aside(root, version)?;
        }
        Ok(())
    }

    /// Locks a version for removal; `None` if a reader has it open or it has a tag.
    pub(crate) fn lock_for_removal(&self, version: u64) -> Result<Option<LockedVersion>> {
        let Some(lock) = locks::for_dropping(&self.store, version)? else { return Ok(None) };
        // Check tags only after locking, since a reader may tag the version that it has open.
        let is_tagged = self.store.tags()?.values().any(|&tagged| tagged == version);
        let manifest = manifests::path(&self.store.root, version);
        Ok((!is_tagged).then_some(LockedVersion { version, manifest, lock }))
    }

    /// Removes the versions' manifests, leaving their other files unreferenced. Lance's own cleanup
    /// is not used, because it would also delete the packs of a build unfinished for a week.
    pub(crate) fn drop_versions(&self, versions: Vec<LockedVersion>) -> Result<()> {
        for LockedVersion { manifest, lock, .. } in &versions {
            lock.check().at(manifest)?;
            self.remove(std::slice::from_ref(manifest))?;
        }
        let folder = self.store.root.join(manifests::FOLDER);
        if versions.is_empty() { Ok(()) } else { files::sync(&folder).at(&folder) }
    }

    /// Removes files of the dataset that nothing uses.
    pub fn remove(&self, paths: &[PathBuf]) -> Result<()> {
        let remove = |path: &PathBuf| self.lock.check().and_then(|()| files::remove(path)).at(path);
        files::concurrently(paths, self.store.is_remote(), remove).into_iter().collect()
    }
}

/// A range of rows, converted to the stored columns.
fn stored(
    contents: &Contents,
    rows: Range<usize>,
) -> Result<(Vec<Field>, Vec<ArrayRef>), ArrowError> {
    let cut =
        |(column, keys): &(String, ArrayRef)| (column.clone(), keys.slice(rows.start, rows.len()));
    let keys: Vec<_> = contents.keys.iter().map(cut).collect();
    columns::to_stored(&contents.rows.slice(rows.start, rows.len()), &keys)
}

fn digest_of(
    contents: &Contents,
    others: &[&str],
    attachments: &BTreeMap<String, String>,
) -> Result<String> {
    let names = contents.rows.schema_ref().fields().iter().map(|field| field.name());
    let keys = contents.keys.iter().map(|(name, keys)| (name, keys));
    let mut parts = others.join("\n");
    for (name, column) in names.zip(contents.rows.columns()).chain(keys) {
        parts += &format!("\n{name:?} {} {:x}", column.data_type(), digest::hash_column(column)?);
    }
    // Versions of release 0.1.0 have no locations, and must keep their digest.
    for (key, file) in
        attachments.iter().filter(|(key, _)| **key != Attachment::Locations.to_string())
    {
        parts += &format!("\n{key:?} {file}");
    }
    Ok(format!("{:032x}", xxh3_128(parts.as_bytes())))
}

fn summarise(contents: &Contents, before: Option<&Snapshot>) -> Result<Summary> {
    /// The count and the seconds of the rows whose id is not among `others`.
    fn only_in(rows: &RecordBatch, others: Option<&RecordBatch>) -> (u64, f64) {
        let others: HashSet<_> = others.into_iter().flat_map(ids).collect();
        let alone = ids(rows).zip(row_seconds(rows)).filter(|(id, _)| !others.contains(id));
        alone.fold((0, 0.0), |(count, total), (_, seconds)| (count + 1, total + seconds))
    }
    let rows = &contents.rows;
    let before = before.map(|before| {
        let fields = before.schema().fields().iter().enumerate();
        let needed = fields.filter(|(_, field)| {
            *field.data_type() == TENSOR || ["id", "duration"].contains(&field.name().as_str())
        });
        before.read(needed.map(|(index, _)| index))
    });
    let before = before.transpose().if_readable()?.flatten();
    let ((rows_added, seconds_added), (rows_removed, seconds_removed)) = rayon::join(
        || only_in(rows, before.as_ref()),
        || before.as_ref().map_or((0, 0.0), |before| only_in(before, Some(rows))),
    );
    Ok(Summary {
        rows: rows.num_rows() as u64,
        rejected: contents.rejects.len() as u64,
        seconds: row_seconds(rows).iter().fold(0.0, |total, seconds| total + seconds),
        bytes: payload_bytes(rows),
        rows_added,
        rows_removed,
        seconds_added,
        seconds_removed,
    })
}

impl Store {
    /// Takes the dataset's exclusive write lock. While another process holds it, calls `waiting`
    /// between attempts, and gives up when that returns false.
    pub fn lock(&self, waiting: &mut dyn FnMut() -> bool) -> Result<Writer> {
        Writer::new(self.clone(), waiting)
    }
}
