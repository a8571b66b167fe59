//! A dataset on disk: a small Lance table, the packs that its tensors point into, and its history.
//!
//! `docs/format.md` describes the files.

mod attachments;
mod columns;
mod contents;
mod damaged;
mod digest;
mod error;
mod hash_cache;
mod locks;
mod manifests;
mod pack;
mod record;
mod referenced;
mod rejects;
mod snapshot;
mod table;
mod tags;
mod writer;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use attachments::Attachment;
pub use columns::{KEY, check_column, storable};
pub use contents::{Contents, tensor_at, tensors};
pub use damaged::Damaged;
pub(crate) use digest::RowHasher;
pub use digest::hash_rows;
pub use error::{At, IfReadable, StoreError};
pub use hash_cache::{HashCache, Member, hash_content, stamp};
pub use locks::Contributor;
pub use pack::{PackWriter, PayloadWriter};
pub use record::{Origin, Record, RecordedSource, Summary, VersionId};
pub use referenced::{ReferencedFiles, Relocation, files_table};
pub use rejects::{Reject, rejects_table};
pub use snapshot::Snapshot;
use wavefeed_files::{self as files, Entry, Kind};
use wavefeed_udfs::{PackId, Packs};
pub use writer::{Action, Retired, Writer};

use self::error::Result;
use self::table::Table;

const PACKS: &str = "_blobs";
const OWN_FILES: &str = "_wavefeed";

/// A dataset's folder.
#[derive(Clone, Debug)]
pub struct Store {
    root: PathBuf,
}

/// One entry of a dataset's history.
#[derive(Clone, Debug)]
pub struct Version {
    /// Its number, from 1.
    pub number: u64,
    /// When it was committed.
    pub time: chrono::DateTime<chrono::Utc>,
    /// Its tags.
    pub tags: Vec<String>,
    /// What made it and what it holds.
    pub record: Record,
}

impl Store {
    /// Whether a path is a dataset's folder, with or without a version yet.
    pub fn exists(path: &Path) -> bool {
        files::is_folder(&path.join(OWN_FILES))
    }

    /// Opens a dataset's folder.
    pub fn open(path: &Path) -> Result<Self> {
        files::check_url(path).map_err(StoreError::Url)?;
        match files::kind(&path.join(OWN_FILES)).at(path)? {
            Some(Kind::Folder) => Ok(Self { root: files::resolved(path) }),
            _ if files::exists(path) => Err(StoreError::NotADataset(path.to_owned())),
            _ => Err(StoreError::NotFound(path.to_owned())),
        }
    }

    /// Opens a dataset's folder, or gives none if the path is free for a new one.
    pub fn find(path: &Path) -> Result<Option<Self>> {
        files::check_url(path).map_err(StoreError::Url)?;
        let is_free = match files::kind(path).at(path)? {
            Some(Kind::Folder) => files::list(path).at(path)?.is_empty(),
            kind => kind.is_none() && !path.is_symlink(),
        };
        match Self::open(path) {
            Err(StoreError::NotADataset(_) | StoreError::NotFound(_)) if is_free => Ok(None),
            Err(StoreError::NotADataset(path) | StoreError::NotFound(path)) => {
                Err(StoreError::Occupied(path))
            }
            opened => opened.map(Some),
        }
    }

    /// Opens a dataset's folder, making it if the path is free.
    pub fn create(path: &Path) -> Result<Self> {
        if Self::find(path)?.is_none() {
            files::ensure_exists(&path.join(OWN_FILES).join(locks::WRITER_FILE)).at(path)?;
        }
        Self::open(path)
    }

    /// Whether it is in a bucket.
    pub fn is_remote(&self) -> bool {
        files::is_remote(&self.root)
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.root
    }

    /// The folder of packs.
    pub fn packs_folder(&self) -> PathBuf {
        self.root.join(PACKS)
    }

    /// Lets `packs` read this dataset's payloads, and tells it which ones `verify` found damaged.
    pub fn share_packs(&self, packs: &Packs) -> Result<()> {
        packs.add_folder(&self.packs_folder());
        packs.distrust(Damaged::load(self)?.0);
        Ok(())
    }

    /// The file of a pack.
    pub fn pack_path(&self, pack: PackId) -> PathBuf {
        self.packs_folder().join(pack.file_name())
    }

    /// Every pack on disk, in use or not, with its size.
    pub fn packs(&self) -> Result<BTreeMap<PackId, u64>> {
        let sized = |file: &Entry| PackId::from_file_name(file.name()).zip(file.size);
        Ok(list(&self.packs_folder())?.iter().filter_map(sized).collect())
    }

    /// The path of a file or folder that wavefeed keeps beside Lance's.
    pub fn own_path(&self, name: &str) -> PathBuf {
        self.root.join(OWN_FILES).join(name)
    }

    /// The files in one of wavefeed's own folders.
    pub fn own_files(&self, folder: &str) -> Result<Vec<Entry>> {
        list(&self.own_path(folder))
    }

    /// The files that versions use or have left behind, but for manifests and packs.
    pub fn version_files(&self) -> Result<Vec<Entry>> {
        let own = [rejects::FOLDER, attachments::FOLDER].map(|folder| self.own_path(folder));
        let mut all = Vec::new();
        for folder in table::FOLDERS.map(|folder| self.root.join(folder)).iter().chain(&own) {
            all.extend(list(folder)?.into_iter().filter(|file| file.size.is_some()));
        }
        Ok(all)
    }

    /// The number of every version that is kept, readable or not, the oldest first.
    pub fn numbers(&self) -> Result<Vec<u64>> {
        manifests::numbers(&self.root)
    }

    /// The version with this number, if it is kept.
    pub fn version(&self, number: u64) -> Result<Option<Snapshot>> {
        Table::open(&self.root, number)?.map_or(Ok(None), |table| Snapshot::new(self, table))
    }

    /// The versions whose manifest is whole and wavefeed's own, the newest first.
    pub fn readable(&self) -> Result<impl Iterator<Item = Result<Snapshot>>> {
        let open = |number| self.version(number).if_readable().map(Option::flatten).transpose();
        Ok(self.numbers()?.into_iter().rev().filter_map(open))
    }

    /// The newest of [`Self::readable`], which is what a build goes on from.
    pub fn latest(&self) -> Result<Option<Snapshot>> {
        self.readable()?.next().transpose()
    }

    /// The version with this number or tag, or the newest. The number of a version that was
    /// repacked leads to the one that replaced it.
    pub fn at(&self, version: Option<&str>) -> Result<Snapshot> {
        let Some(name) = version else { return self.newest() };
        let absent = || match self.numbers() {
            Ok(numbers) if numbers.is_empty() => StoreError::Unfinished(self.root.clone()),
            _ => StoreError::NoSuchVersion { path: self.root.clone(), name: name.to_owned() },
        };
        let number = match name.parse() {
            Ok(number) => number,
            Err(_) => *self.tags()?.get(name).ok_or_else(absent)?,
        };
        if self.numbers()?.contains(&number)
            && let Some(snapshot) = self.version(number)?
        {
            return Ok(snapshot);
        }
        let replaces =
            |later: &Snapshot| later.record().replaces.iter().any(|id| id.number == number);
        self.readable()?.find(|later| later.as_ref().map_or(true, replaces)).ok_or_else(absent)?
    }

    /// Every version that is kept and readable, the oldest first.
    pub fn versions(&self) -> Result<Vec<Version>> {
        let tags = self.tags()?;
        let describe = |number: u64| {
            let Some(table) = Table::open(&self.root, number)? else { return Ok(None) };
            let record = match Record::of(&table, &self.root) {
                // A gc may drop the version between any two reads.
                Err(_) if !self.numbers()?.contains(&number) => return Ok(None),
                record => record?,
            };
            let tags = tags.iter().filter(|(_, tagged)| **tagged == number);
            let tags = tags.map(|(tag, _)| tag.clone()).collect();
            Ok(Some(Version { number, time: table.time(), tags, record }))
        };
        let readable = |number| describe(number).if_readable().map(Option::flatten).transpose();
        self.numbers()?.into_iter().filter_map(readable).collect()
    }

    /// Takes the right to change the dataset. If another process has it, calls `waiting`
    /// between tries, and gives up when that returns false.
    pub fn lock(&self, waiting: &mut dyn FnMut() -> bool) -> Result<Writer> {
        Writer::new(self.clone(), waiting)
    }

    /// Takes the right to add packs beside others who do, waiting as [`Self::lock`] does.
    pub fn contribute(&self, waiting: &mut dyn FnMut() -> bool) -> Result<Contributor> {
        Contributor::new(self, waiting)
    }

    fn newest(&self) -> Result<Snapshot> {
        let mut tried = None;
        // The version is gone only if a gc has committed a newer one since we looked.
        while let Some(number) = self.numbers()?.pop().filter(|&number| Some(number) != tried) {
            match self.version(number)? {
                Some(snapshot) => return Ok(snapshot),
                None => tried = Some(number),
            }
        }
        Err(StoreError::Unfinished(self.root.clone()))
    }
}

fn list(folder: &Path) -> Result<Vec<Entry>> {
    files::list(folder).at(folder)
}
