//! Commits and drops versions, under the dataset's exclusive write lock.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use wavefeed_files::{self as files, Access, Lock};
use wavefeed_spool::Spool;
use xxhash_rust::xxh3::xxh3_128;

use crate::columns::{KEY_PREFIX, LOCATION, is_hidden};
use crate::error::{At, IfReadable, Result};
use crate::layout::WRITER_FILE;
use crate::manifests::{self, Committer};
use crate::summary::summarise;
use crate::survey::Survey;
use crate::table::{LanceTable, Overwrite};
use crate::{Contents, Origin, Record, Sections, Snapshot, Store, attachments, locks, rejects};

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
    /// A repack, which moves this version's payloads to other packs with these sections.
    Repack(&'a Snapshot, &'a Sections),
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
    /// is intact. Only the fragments that it lacks are written. The packs that they point into must already be synced.
    pub fn commit(&self, mut contents: Contents, action: Action<'_>) -> Result<Snapshot> {
        let root = &self.store.root;
        let mut sections = Sections::default();
        let (action, origin, replaces) = match action {
            Action::Build(origin) => ("build".into(), origin, Vec::new()),
            Action::Restore(old) => {
                (format!("restore of {}", old.version()), &old.record().origin, Vec::new())
            }
            Action::Repack(old, new) => {
                sections.extend(new);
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
        contents.rows = in_stored_order(&contents.rows)?;
        let survey = Survey::of(&contents.rows)?;
        let digest = digest_of(&contents.rows, &survey, &others, &attachments);

        let (before, version) = (self.store.latest()?, manifests::next_number(root)?);
        if let Some(latest) = &before
            && (latest.version() + 1, &latest.record().digest) == (version, &digest)
            && latest.check().if_readable()?.is_some()
            && has_same_locations(latest, &contents.rows, &survey)?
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
            summary: summarise(&contents, &survey, before.as_ref())?,
            digest,
            rejects,
            attachments,
            replaces,
            sections,
            version: Some(version),
        };
        let metadata = record.to_metadata().map_err(io::Error::from).at(root)?;

        self.set_damaged_manifests_aside()?;
        let overwrite = self.write_fragments(&contents.rows, &survey, before.as_ref())?;
        let has_links =
            self.store.is_remote() || files::can_hard_link(&self.store.own_path(WRITER_FILE));
        let order = survey.fragments.iter().map(|(_, hash)| *hash);
        overwrite.commit(order, metadata, Committer::new(version, has_links), &self.lock)?;
        self.store.at(Some(&version.to_string()))
    }

    fn write_fragments(
        &self,
        rows: &Spool,
        survey: &Survey,
        before: Option<&Snapshot>,
    ) -> Result<Overwrite<'_>> {
        let mut overwrite = Overwrite::begin(&self.store.root, rows.schema())?;
        if let Some(before) = before {
            overwrite.reuse(&before.table, |hash| survey.hashes.contains(&hash))?;
        }
        let missing = survey.fragments.iter().filter(|(_, hash)| !overwrite.has(*hash));
        let (ranges, hashes): (Vec<_>, Vec<_>) = missing.cloned().unzip();
        overwrite.write(hashes.into_iter().zip(rows.ranges(ranges)).map(|(a, b)| Ok((a, b?))))?;
        Ok(overwrite)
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

/// The columns that queries see, then the keys by name, and then the locations.
fn in_stored_order(rows: &Spool) -> Result<Spool> {
    let mut names = Vec::from_iter(rows.schema().fields().iter().map(|field| field.name()));
    names.sort_by_key(|name| is_hidden(name).then_some(*name));
    Ok(rows.select(&names)?)
}

/// Versions of release 0.1.0 have no locations and must keep their digest, so it leaves them out.
fn digest_of(
    rows: &Spool,
    survey: &Survey,
    others: &[&str],
    attachments: &BTreeMap<String, String>,
) -> String {
    let mut parts = others.join("\n");
    for (field, hash) in rows.schema().fields().iter().zip(&survey.columns) {
        let name = field.name().strip_prefix(KEY_PREFIX).unwrap_or(field.name());
        if name != LOCATION {
            parts += &format!("\n{name:?} {} {hash:x}", field.data_type());
        }
    }
    for (key, file) in attachments {
        parts += &format!("\n{key:?} {file}");
    }
    format!("{:032x}", xxh3_128(parts.as_bytes()))
}

/// If a version records its audio's locations, moved audio needs a new version.
fn has_same_locations(version: &Snapshot, rows: &Spool, survey: &Survey) -> Result<bool> {
    let new = rows.schema().index_of(LOCATION).ok().map(|index| survey.columns[index]);
    let hashes = version.fragment_hashes();
    if !version.has_column(LOCATION) || survey.hashes.is_subset(&hashes) {
        return Ok(true);
    }
    Ok(Survey::of(&version.spool(&[LOCATION])?)?.columns.first() == new.as_ref())
}

impl Store {
    /// Takes the dataset's exclusive write lock. While another process holds it, calls `waiting`
    /// between attempts, and gives up when that returns false.
    pub fn lock(&self, waiting: &mut dyn FnMut() -> bool) -> Result<Writer> {
        Writer::new(self.clone(), waiting)
    }
}
