//! A dataset's folder, and the files in it.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use wavefeed_files::{self as files, Entry, Kind};
use wavefeed_tensor::{Damaged, PackId, PackWriter, Packs};

use crate::error::{At, Result, StoreError};
use crate::layout::{DAMAGE_FILE, OWN_FILES, PACKS, WORK, WRITER_FILE};
use crate::table::IntactFiles;

/// A dataset's folder.
#[derive(Clone, Debug)]
pub struct Store {
    pub(crate) root: PathBuf,
    pub(crate) intact_files: IntactFiles,
}

impl Store {
    /// Whether a path is a dataset's folder, with or without a version yet.
    pub fn exists(path: &Path) -> Result<bool> {
        Ok(files::is_folder(&path.join(OWN_FILES))?)
    }

    /// Opens a dataset's folder.
    pub fn open(path: &Path) -> Result<Self> {
        files::check_url(path).map_err(StoreError::Url)?;
        match files::kind(&path.join(OWN_FILES)).at(path)? {
            Some(Kind::Folder) => {
                Ok(Self { root: files::resolved(path), intact_files: IntactFiles::default() })
            }
            _ if files::exists(path)? => Err(StoreError::NotADataset(path.to_owned())),
            _ => Err(StoreError::NotFound(path.to_owned())),
        }
    }

    /// Opens a dataset's folder, or returns `None` if the path is free for a new dataset.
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
            files::ensure_exists(&path.join(OWN_FILES).join(WRITER_FILE)).at(path)?;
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
    pub fn register_packs(&self, packs: &Packs) -> Result<()> {
        packs.add_folder(&self.packs_folder());
        packs.require_checks(self.damaged()?.0);
        Ok(())
    }

    /// The payloads that `verify` has found damaged.
    pub fn damaged(&self) -> Result<Damaged> {
        let path = self.own_path(DAMAGE_FILE);
        Damaged::load(&path).at(&path)
    }

    /// Begins a new pack.
    pub fn new_pack(&self) -> PackWriter {
        PackWriter::new(&self.packs_folder())
    }

    /// The folder through which a cluster's driver and workers exchange shards.
    pub fn work_folder(&self) -> PathBuf {
        self.own_path(WORK)
    }

    /// Removes the work folder, which stops the workers of a dead driver. Requires the write lock.
    pub fn remove_work(&self) -> Result<()> {
        let folder = self.work_folder();
        // A worker may write a file during the removal; the next call removes that file.
        match files::remove_folder(&folder) {
            Err(error) if error.kind() == io::ErrorKind::DirectoryNotEmpty => Ok(()),
            removed => removed.at(&folder),
        }
    }

    /// The file of a pack.
    pub(crate) fn pack_path(&self, pack: PackId) -> PathBuf {
        self.packs_folder().join(pack.file_name())
    }

    /// Every pack on disk, in use or not, with its size.
    pub fn packs(&self) -> Result<BTreeMap<PackId, u64>> {
        let sized = |file: &Entry| PackId::from_file_name(file.name()).zip(file.size);
        Ok(list(&self.packs_folder())?.iter().filter_map(sized).collect())
    }

    /// The path of a file or folder that wavefeed keeps beside Lance's.
    pub(crate) fn own_path(&self, name: &str) -> PathBuf {
        self.root.join(OWN_FILES).join(name)
    }

    /// The files in one of wavefeed's own folders.
    pub(crate) fn own_files(&self, folder: &str) -> Result<Vec<Entry>> {
        list(&self.own_path(folder))
    }
}

pub(crate) fn list(folder: &Path) -> Result<Vec<Entry>> {
    files::list(folder).at(folder)
}
