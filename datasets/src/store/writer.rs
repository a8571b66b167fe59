//! The right to change a dataset, which one process has at a time.

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchIterator};
use arrow::datatypes::{Field, Schema};
use arrow::error::ArrowError;
use foldhash::HashSet;
use wavefeed_files::{self as files, Access, Entry, Lock};
use wavefeed_udfs::TENSOR;
use xxhash_rust::xxh3::xxh3_128;

use super::contents::{ids, payload_bytes, row_seconds};
use super::error::{At, Result, StoreError};
use super::table::{self, Part, Table};
use super::{
    Contents, MANIFESTS, Origin, Record, Snapshot, Store, Summary, columns, digest, list, locks,
    rejects,
};

/// Rows that are translated for Lance at a time.
const CHUNK: usize = 16_384;

/// Holds a dataset's lock until it is dropped, or its process dies.
#[derive(Debug)]
pub struct Writer {
    store: Store,
    lock: Lock,
}

/// A version that nobody is reading, and that nobody can begin to read while this lives.
#[derive(Debug)]
pub struct Retired {
    /// Its number.
    pub version: u64,
    manifest: PathBuf,
    lock: Lock,
}

impl Writer {
    pub(super) fn new(store: Store, waiting: &mut dyn FnMut() -> bool) -> Result<Self> {
        let lock = locks::for_writing(&store, Access::Exclusive, waiting)?;
        // A manifest that a power cut left empty would block the next commit.
        for manifest in list(&store.root.join(MANIFESTS))? {
            if manifest.size == Some(0) {
                files::remove(&manifest.path).at(&manifest.path)?;
            }
        }
        Ok(Self { store, lock })
    }

    /// The dataset.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Makes these contents the newest version, unless they already are. Their packs must be safe
    /// on the disk. `action` says in a word or two what made them.
    pub fn commit(&self, contents: Contents, origin: Origin, action: &str) -> Result<Snapshot> {
        let root = &self.store.root;
        let (rejects_name, rejects_bytes) = rejects::encode(&contents.rejects).at(root)?;
        let digest = digest_of(&contents, &[&rejects_name, &origin.fingerprint])?;
        let before = match self.store.latest()? {
            Some(latest) if latest.record().digest == digest => return Ok(latest),
            other => other,
        };

        let rejects = (!contents.rejects.is_empty()).then_some(rejects_name);
        if let Some(name) = &rejects {
            let path = self.store.own_path(rejects::FOLDER).join(name);
            files::write_durably(&path, &rejects_bytes).at(&path)?;
        }
        let summary = summarise(&contents, before.as_ref())?;
        let record = Record { action: action.to_owned(), origin, summary, digest, rejects };
        let metadata = record.to_metadata().map_err(io::Error::from).at(root)?;

        let schema = Arc::new(Schema::new_with_metadata(stored(&contents, 0..0)?.0, metadata));
        let (rows, contents) = (contents.rows.num_rows(), Arc::new(contents));
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let share = rows.div_ceil(cores).max(CHUNK);
        let part = |first: usize| -> Part {
            let (contents, own, end) = (contents.clone(), schema.clone(), rows.min(first + share));
            let chunk = move |start: usize| {
                RecordBatch::try_new(
                    own.clone(),
                    stored(&contents, start..end.min(start + CHUNK))?.1,
                )
            };
            let chunks = (first..end).step_by(CHUNK).map(chunk);
            Box::new(RecordBatchIterator::new(chunks, schema.clone()))
        };
        let rest = (share..rows).step_by(share).map(part).collect();
        Snapshot::new(&self.store, Table::overwrite(root, part(0), rest, &self.lock)?)
    }

    /// Names a version. A tag is never moved: remove it first.
    pub fn tag(&self, version: &Snapshot, tag: &str) -> Result<()> {
        let plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
        let why = match version.table.tags()?.get(tag) {
            Some(&tagged) if tagged == version.version() => return Ok(()),
            Some(tagged) => format!("it names version {tagged}; remove it first with --delete"),
            None if tag.parse::<u64>().is_ok() => {
                "it would read as a version's number; add a letter".into()
            }
            None if tag.is_empty() || !tag.chars().all(plain) => {
                "use letters, digits, dots, hyphens and underscores".into()
            }
            None => return version.table.tag(tag),
        };
        Err(StoreError::Tag { tag: tag.to_owned(), why })
    }

    /// Removes a tag. Its version stays until `gc`.
    pub fn untag(&self, tag: &str) -> Result<()> {
        let table = self.store.table()?;
        match table.tags()?.contains_key(tag) {
            true => table.untag(tag),
            false => Err(StoreError::NoSuchVersion {
                path: self.store.root.clone(),
                name: tag.to_owned(),
            }),
        }
    }

    /// Bars readers from a version; none if one has it open.
    pub fn retire(&self, version: u64) -> Result<Option<Retired>> {
        let Some(table) = self.store.table()?.at(version)? else { return Ok(None) };
        let manifest = table.manifest_path();
        Ok(locks::for_dropping(&self.store, &table)?.map(|lock| Retired {
            version,
            manifest,
            lock,
        }))
    }

    /// Drops versions, which leaves their files spare. Lance's own cleanup would also take the packs
    /// of a build that has been unfinished for a week.
    pub fn drop_versions(&self, versions: Vec<Retired>) -> Result<()> {
        for Retired { manifest, lock, .. } in &versions {
            lock.check().at(manifest)?;
            self.remove(std::slice::from_ref(manifest))?;
        }
        let folder = self.store.root.join(MANIFESTS);
        if versions.is_empty() { Ok(()) } else { files::sync(&folder).at(&folder) }
    }

    /// Removes files of the dataset that nothing uses.
    pub fn remove(&self, paths: &[PathBuf]) -> Result<()> {
        let remove = |path: &PathBuf| self.lock.check().and_then(|()| files::remove(path)).at(path);
        files::concurrently(paths, self.store.is_remote(), remove).into_iter().collect()
    }

    /// The files of tables and rejects that no version but those in `dropped` uses.
    pub fn spare_files(&self, dropped: &[u64]) -> Result<Vec<Entry>> {
        let root = &self.store.root;
        let mut used = HashSet::default();
        for table in
            Table::open(root)?.map(|newest| newest.history()).transpose()?.unwrap_or_default()
        {
            if !dropped.contains(&table.version()) {
                used.extend(table.files());
                used.extend(
                    Record::of(&table, root)?
                        .rejects
                        .map(|name| self.store.own_path(rejects::FOLDER).join(name)),
                );
            }
        }
        let mut all = self.store.own_files(rejects::FOLDER)?;
        for folder in table::FOLDERS {
            all.append(&mut list(&root.join(folder))?);
        }
        all.retain(|file| file.size.is_some() && !used.contains(&file.path));
        Ok(all)
    }
}

/// Some of the rows, as Lance holds them.
fn stored(
    contents: &Contents,
    rows: Range<usize>,
) -> Result<(Vec<Field>, Vec<ArrayRef>), ArrowError> {
    let cut =
        |(column, keys): &(String, ArrayRef)| (column.clone(), keys.slice(rows.start, rows.len()));
    let keys: Vec<_> = contents.keys.iter().map(cut).collect();
    columns::to_stored(&contents.rows.slice(rows.start, rows.len()), &keys)
}

fn digest_of(contents: &Contents, others: &[&str]) -> Result<String> {
    let names = contents.rows.schema_ref().fields().iter().map(|field| field.name());
    let keys = contents.keys.iter().map(|(name, keys)| (name, keys));
    let mut parts = others.join("\n");
    for (name, column) in names.zip(contents.rows.columns()).chain(keys) {
        parts += &format!("\n{name:?} {} {:x}", column.data_type(), digest::hash_column(column)?);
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
        let telling = fields.filter(|(_, field)| {
            *field.data_type() == TENSOR || ["id", "duration"].contains(&field.name().as_str())
        });
        before.read(telling.map(|(position, _)| position))
    });
    let before = before.transpose()?;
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
