//! Checkpoints: the keys and cells of finished shards, saved so an interrupted build can resume.

use std::path::PathBuf;

use arrow::array::{Array, ArrayRef, RecordBatch};
use uuid::Uuid;
use wavefeed_files::{self as files, Entry};

use crate::error::Result;
use crate::{At, CellKey, Store, ipc};

const FOLDER: &str = "receipts";

const READ_AT_ONCE: usize = 16;

/// Checkpoints hold tensors in their in-memory encoding, so files of later formats are ignored.
const EXTENSION: &str = "v2";
const FORMAT_1_EXTENSION: &str = "v1";

/// Finished cells, as pairs of a key column and a cell column. A null key means no cell.
#[derive(Debug)]
pub struct Checkpoint {
    /// The checkpoint's file.
    pub path: PathBuf,
    columns: Vec<ArrayRef>,
}

impl Checkpoint {
    /// Writes a checkpoint. The pack that its cells point into must be synced first.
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

    /// Reads a checkpoint. One that cannot be decoded reads as empty, so its cells are recomputed.
    pub fn read(store: &Store, name: &str) -> Result<Self> {
        let path = store.own_path(FOLDER).join(name);
        let is_known = name.ends_with(EXTENSION) || name.ends_with(FORMAT_1_EXTENSION);
        let bytes = is_known.then(|| files::read(&path).at(&path)).transpose()?;
        let table = bytes.and_then(|bytes| ipc::decode::<()>(&bytes).ok());
        Ok(Self {
            path,
            columns: table.map(|(table, ())| table.into_parts().1).unwrap_or_default(),
        })
    }

    /// Reads the checkpoints of all unfinished builds, a few at a time.
    pub fn read_all(store: &Store) -> Result<impl Iterator<Item = Result<Self>>> {
        let mut files = store.own_files(FOLDER)?.into_iter();
        let next_group = move || {
            let group = Vec::from_iter(files.by_ref().take(READ_AT_ONCE));
            let read = |file: &Entry| Self::read(store, file.name());
            (!group.is_empty()).then(|| files::concurrently(&group, store.is_remote(), read))
        };
        Ok(std::iter::from_fn(next_group).flatten())
    }

    /// Whether a build in format 1 was left unfinished.
    pub fn any_of_format_1(store: &Store) -> Result<bool> {
        Ok(store.own_files(FOLDER)?.iter().any(|file| file.name().ends_with(FORMAT_1_EXTENSION)))
    }

    /// The checkpoint's file name.
    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The keys and the cells of each column.
    pub fn columns(&self) -> impl Iterator<Item = (&ArrayRef, &ArrayRef)> {
        self.columns.chunks_exact(2).map(|pair| (&pair[0], &pair[1]))
    }

    /// Whether a commit that `has` some keys completes the build that wrote this checkpoint. Checkpoints
    /// of another recipe or of other rows do not match, since that build may still be resumed.
    pub fn is_committed(&self, has: impl Fn(CellKey) -> bool) -> bool {
        self.columns().all(|(keys, _)| {
            keys.null_count() == keys.len() || CellKey::all_in(keys).flatten().any(&has)
        })
    }
}
