//! Where the rows of a session's tables come from.

use std::path::Path;

use wavefeed_files as files;
use wavefeed_manifest::{Input, ReadOptions, Source};
use wavefeed_store::{RecordedOptions, RecordedSource, Snapshot, Store};

use crate::error::{Result, SqlError};

/// The input that a version of the dataset at `dataset` was built from.
pub fn recorded_input(
    source: &RecordedSource,
    split: Option<String>,
    dataset: &Path,
) -> Result<Input> {
    let recorded = source.path.as_ref().ok_or(SqlError::SourceInMemory)?;
    let moved =
        source.relative_path.iter().map(|relative| files::resolved(&dataset.join(relative)));
    for path in [recorded.clone()].into_iter().chain(moved) {
        // A pattern of shards is not a file, so check that its folder exists.
        let folder = path.parent().filter(|_| path.to_string_lossy().contains(['{', '*']));
        if files::exists(&path)? || folder.map_or(Ok(false), files::exists)? {
            return Ok(Input::Path(Source { path, split }));
        }
    }
    Err(SqlError::SourceGone(recorded.clone()))
}

/// Loads an input that is another dataset. Any other input is returned unchanged.
pub(crate) fn load_if_dataset(input: Input) -> Result<(Input, Option<Snapshot>)> {
    match input {
        Input::Path(Source { path, split }) if Store::exists(&path)? => {
            let snapshot = Store::open(&path)?.at(None)?;
            Ok((clips_of(&snapshot, &path, split)?, Some(snapshot)))
        }
        other => Ok((other, None)),
    }
}

/// A version's clips as an input named after `path`.
pub(crate) fn clips_of(version: &Snapshot, path: &Path, split: Option<String>) -> Result<Input> {
    Ok(Input::Clips { name: path.display().to_string(), split, rows: version.clips()? })
}

/// The options that a version's sources were read with.
pub fn recorded_options(recorded: &RecordedOptions) -> ReadOptions {
    let RecordedOptions { root, format, columns, working_directory } = recorded.clone();
    let format = format.and_then(|name| name.parse().ok());
    let columns = columns.iter().filter_map(|column| column.parse().ok()).collect();
    ReadOptions { root, format, columns, working_directory, ..ReadOptions::default() }
}
