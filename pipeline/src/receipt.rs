//! What a finished shard leaves, so that its work outlives the build.

use std::fs::{self, File};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::error::ArrowError;
use arrow::ipc::reader::FileReader;
use arrow::ipc::writer::FileWriter;
use uuid::Uuid;
use wavefeed_datasets::store::{Store, write_durably};

use crate::error::{BuildError, Result};

const FOLDER: &str = "receipts";

/// Receipts hold tensors as they travel in memory, so one of another extension is passed over.
const EXTENSION: &str = "v1";

/// Pairs of columns: keys, and the cells that have them. A null key marks no cell.
#[derive(Debug)]
pub(crate) struct Receipt(RecordBatch);

impl Receipt {
    pub(crate) fn new(columns: impl IntoIterator<Item = [ArrayRef; 2]>) -> Result<Self> {
        let named = columns
            .into_iter()
            .flatten()
            .enumerate()
            .map(|(index, column)| (index.to_string(), column, true));
        Ok(Self(RecordBatch::try_from_iter_with_nullable(named)?))
    }

    pub(crate) fn columns(&self) -> impl Iterator<Item = (&ArrayRef, &ArrayRef)> {
        self.0.columns().chunks_exact(2).map(|pair| (&pair[0], &pair[1]))
    }

    /// Its pack must be safe on the disk first.
    pub(crate) fn write(&self, store: &Store) -> Result<()> {
        let encode = || -> Result<_, ArrowError> {
            let mut writer = FileWriter::try_new(Vec::new(), self.0.schema_ref())?;
            writer.write(&self.0)?;
            writer.into_inner()
        };
        Ok(write_durably(
            &store.own_path(FOLDER).join(format!("{}.{EXTENSION}", Uuid::new_v4())),
            &encode()?,
        )?)
    }

    /// The receipts of unfinished builds. One that cannot be read costs its work and no more.
    pub(crate) fn read_all(store: &Store) -> Result<Vec<Self>> {
        let files = store
            .own_files(FOLDER)?
            .into_iter()
            .filter(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
        Ok(files
            .filter_map(|path| {
                FileReader::try_new_buffered(File::open(path).ok()?, None).ok()?.next()?.ok()
            })
            .map(Self)
            .collect())
    }

    /// Once a build has committed, what it did not use is for `gc`.
    pub(crate) fn remove_all(store: &Store) -> Result<()> {
        store
            .own_files(FOLDER)?
            .iter()
            .try_for_each(|path| fs::remove_file(path).map_err(BuildError::io(path)))
    }
}
