//! The tables of `--table`: how a session reads them, and how they are restored from a version.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use wavefeed_files as files;
use wavefeed_manifest::{self as manifest, Input, ReadOptions, Source};
use wavefeed_store::{
    Attachment, RecordedSource, Relocation, Snapshot, Store, StoreError, VersionId,
};
use wavefeed_tensor::{AudioColumn, AudioRef, AudioRefBuilder};

use crate::error::{Result, SqlError};
use crate::sources::{clips_of, load_if_dataset, recorded_input, recorded_options};

/// A table to join or to pick from.
#[derive(Clone, Debug)]
pub struct NamedTable {
    /// Its name, in lower case.
    pub name: String,
    /// Its rows, with absolute paths in their references.
    pub rows: RecordBatch,
    /// The folder that its relative paths start from.
    pub base: Option<PathBuf>,
    /// The dataset version that the rows come from, if the table is another dataset.
    pub dataset: Option<Snapshot>,
}

impl NamedTable {
    /// Reads a table from its source, and returns the reader's warnings too.
    pub(crate) fn read(
        name: &str,
        input: Input,
        options: &ReadOptions,
    ) -> Result<(Self, Vec<String>)> {
        let (input, dataset) = load_if_dataset(input)?;
        let mut table = manifest::read_table(input, options)?;
        let (name, base) = (name.to_lowercase(), table.bases.pop());
        Ok((Self { name, rows: table.rows.to_batch()?, base, dataset }, table.warnings))
    }

    /// A table as it was when `version` was built, and its relocation if its files have moved.
    pub fn recorded(
        version: &Snapshot,
        source: &RecordedSource,
    ) -> Result<(Self, Option<Relocation>)> {
        let (name, root) = (source.name.clone().unwrap_or_default(), version.store().path());
        let options = &recorded_options(&version.record().origin.options);
        if let Some(wanted) = &source.version {
            let other = other_dataset(version, source, wanted)?;
            let table =
                Self::read(&name, clips_of(&other, other.store().path(), None)?, options)?.0;
            return Ok((Self { dataset: Some(other), ..table }, None));
        }
        let Some(mut rows) = version.attachment(Attachment::Table(&name))? else {
            // This version stored only the table's path, not its rows.
            return Ok((Self::read(&name, recorded_input(source, None, root)?, options)?.0, None));
        };
        let (relocation, mut base) = (relocation(source, root)?, source.base.clone());
        if let Some(moved) = &relocation {
            let columns = rows.columns().iter().map(|column| relocated(column, moved)).collect();
            rows = RecordBatch::try_new(rows.schema(), columns)?;
            base = base.map(|base| moved.apply(&base.to_string_lossy()).into_owned().into());
        }
        Ok((Self { name, rows, base, dataset: None }, relocation))
    }
}

/// The version of another dataset that `version` was built with.
fn other_dataset(
    version: &Snapshot,
    source: &RecordedSource,
    wanted: &VersionId,
) -> Result<Snapshot> {
    let gone = || SqlError::TableVersionGone {
        table: source.name.clone().unwrap_or_default(),
        dataset: source.path.clone().unwrap_or_default(),
        version: wanted.number,
    };
    let path = found_path(source, version.store().path())?.ok_or_else(gone)?;
    match Store::open(&path)?.at(Some(&wanted.number.to_string())) {
        Ok(other) if other.has_rows_of(wanted) => Ok(other),
        Ok(_) | Err(StoreError::NoSuchVersion { .. }) => Err(gone()),
        Err(error) => Err(error.into()),
    }
}

fn found_path(source: &RecordedSource, dataset: &Path) -> Result<Option<PathBuf>> {
    match recorded_input(source, None, dataset) {
        Ok(Input::Path(Source { path, .. })) => Ok(Some(path)),
        Ok(_) | Err(SqlError::SourceGone(_) | SqlError::SourceInMemory) => Ok(None),
        Err(error) => Err(error),
    }
}

/// The old and new folder of a table that has moved together with the dataset.
fn relocation(source: &RecordedSource, dataset: &Path) -> Result<Option<Relocation>> {
    let paths = source.path.clone().zip(found_path(source, dataset)?);
    let Some((mut from, mut to)) = paths.filter(|(from, to)| from != to) else { return Ok(None) };
    if !files::is_folder(&to)? {
        from.pop();
        to.pop();
    }
    Ok(Some(Relocation { from, to }))
}

fn relocated(column: &ArrayRef, moved: &Relocation) -> ArrayRef {
    let Some(references) = AudioColumn::new(column) else { return Arc::clone(column) };
    let mut builder = AudioRefBuilder::default();
    for row in 0..column.len() {
        let audio = references.get(row).map(|audio| {
            let path = moved.apply(&audio.path).into_owned().into();
            let extension = audio.extension.map_paths(|path| moved.apply(path).into_owned());
            AudioRef { path, extension, ..audio }
        });
        builder.push(audio.as_ref());
    }
    builder.finish()
}
