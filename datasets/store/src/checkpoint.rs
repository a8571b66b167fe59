//! What a finished shard leaves, so that its work outlives the build.

use std::path::PathBuf;

use arrow::array::{Array, ArrayRef, RecordBatch};
use foldhash::HashSet;
use uuid::Uuid;
use wavefeed_files::{self as files, Entry};

use crate::error::Result;
use crate::{At, CellKey, Store, ipc};

const FOLDER: &str = "receipts";

/// Receipts hold tensors as they travel in memory, so one of another extension is passed over.
const EXTENSION: &str = "v1";

/// Pairs of columns: keys, and the cells that have them. A null key marks no cell.
#[derive(Debug)]
pub struct Checkpoint {
    /// Its file.
    pub path: PathBuf,
    columns: Vec<ArrayRef>,
}

impl Checkpoint {
    /// Its pack must be safe on the disk first.
    pub fn write(store: &Store, columns: Vec<[ArrayRef; 2]>) -> Result<Self> {
        let columns = columns.into_flattened();
        let named = columns
            .iter()
            .enumerate()
            .map(|(index, column)| (index.to_string(), column.clone(), true));
        let bytes = ipc::encode(&RecordBatch::try_from_iter_with_nullable(named)?, &())?;
        let path = store.own_path(FOLDER).join(format!("{}.{EXTENSION}", Uuid::new_v4()));
        files::write_durably(&path, &bytes).at(&path)?;
        Ok(Self { path, columns })
    }

    /// One that cannot be understood holds no cell, which costs its work and no more.
    pub fn read(store: &Store, name: &str) -> Result<Self> {
        let path = store.own_path(FOLDER).join(name);
        let bytes = name.ends_with(EXTENSION).then(|| files::read(&path).at(&path)).transpose()?;
        let table = bytes.and_then(|bytes| ipc::decode::<()>(&bytes).ok());
        Ok(Self {
            path,
            columns: table.map(|(table, ())| table.into_parts().1).unwrap_or_default(),
        })
    }

    /// The receipts of unfinished builds.
    pub fn read_all(store: &Store) -> Result<Vec<Self>> {
        let read = |file: &Entry| Self::read(store, file.name());
        files::concurrently(&store.own_files(FOLDER)?, store.is_remote(), read)
            .into_iter()
            .collect()
    }

    /// The name of its file.
    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The keys and the cells of each column.
    pub fn columns(&self) -> impl Iterator<Item = (&ArrayRef, &ArrayRef)> {
        self.columns.chunks_exact(2).map(|pair| (&pair[0], &pair[1]))
    }

    /// Whether a commit of these keys has finished the build that left it. The work of another
    /// recipe, or on other rows, may still be gone back to.
    pub fn is_committed(&self, committed: &HashSet<CellKey>) -> bool {
        self.columns().all(|(keys, _)| {
            keys.null_count() == keys.len()
                || CellKey::all_in(keys).flatten().any(|key| committed.contains(&key))
        })
    }
}
