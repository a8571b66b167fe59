//! A dataset on disk: a small Lance table, the packs that its tensors point into, and its history.
//!
//! `docs/format.md` describes the files.

mod columns;
mod contents;
mod digest;
mod error;
mod locks;
mod pack;
mod record;
mod rejects;
mod snapshot;
mod table;
mod writer;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use columns::{KEY, check_column, storable};
pub use contents::{Contents, tensor_at, tensors};
pub(crate) use digest::RowHasher;
pub use digest::hash_rows;
pub use error::{At, StoreError};
pub use locks::Contributor;
pub use pack::{PackWriter, PayloadWriter};
pub use record::{Origin, Record, RecordedSource, Summary};
pub use rejects::{Reject, rejects_table};
pub use snapshot::Snapshot;
use wavefeed_files::{self as files, Entry, Kind};
use wavefeed_udfs::PackId;
pub use writer::{Retired, Writer};

use self::error::Result;
use self::table::Table;

const PACKS: &str = "_blobs";
const OWN_FILES: &str = "_wavefeed";
const MANIFESTS: &str = "_versions";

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

    /// The newest version, if a build has finished.
    pub fn latest(&self) -> Result<Option<Snapshot>> {
        loop {
            let Some(table) = Table::open(&self.root)? else { return Ok(None) };
            let number = table.version();
            match Snapshot::new(self, table) {
                // A gc has committed a newer version since we looked, and has dropped this one.
                Err(StoreError::NoSuchVersion { .. }) if self.table()?.version() > number => {}
                snapshot => return snapshot.map(Some),
            }
        }
    }

    /// The version with this number or tag, or the newest.
    pub fn at(&self, version: Option<&str>) -> Result<Snapshot> {
        let Some(name) = version else {
            return self.latest()?.ok_or_else(|| StoreError::Unfinished(self.root.clone()));
        };
        let table = self.table()?;
        let number = name.parse().ok().or(table.tags()?.get(name).copied());
        match number.map(|number| table.at(number)).transpose()?.flatten() {
            Some(table) => Snapshot::new(self, table),
            None => {
                Err(StoreError::NoSuchVersion { path: self.root.clone(), name: name.to_owned() })
            }
        }
    }

    /// Every version that is kept, the oldest first.
    pub fn versions(&self) -> Result<Vec<Version>> {
        let Some(newest) = Table::open(&self.root)? else { return Ok(Vec::new()) };
        let tags = newest.tags()?;
        let describe = |table: Table| {
            let number = table.version();
            let tags =
                tags.iter().filter(|(_, version)| **version == number).map(|(tag, _)| tag.clone());
            Ok(Version {
                number,
                time: table.time(),
                tags: tags.collect(),
                record: Record::of(&table, &self.root)?,
            })
        };
        newest.history()?.into_iter().map(describe).collect()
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

    fn table(&self) -> Result<Table> {
        Table::open(&self.root)?.ok_or_else(|| StoreError::Unfinished(self.root.clone()))
    }
}

fn list(folder: &Path) -> Result<Vec<Entry>> {
    files::list(folder).at(folder)
}
