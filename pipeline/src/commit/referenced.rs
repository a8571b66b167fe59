//! Hashes the audio files that a new version refers to, so that a later change to one is detected.

use std::borrow::Cow;
use std::path::Path;

use arrow::array::{Array, ArrayRef, RecordBatch};
use foldhash::HashMap;
use indexmap::IndexMap;
use itertools::Itertools;
use wavefeed_files::{self as files, UnlessOutage};
use wavefeed_store::{Attachment, HashCache, Member, files_table, hash_content, stamp};
use wavefeed_tensor::{AudioRef, Leaves, holds_reference};

use crate::context::BuildContext;
use crate::error::Result;

/// A file, or a member of an archive.
type File = (Box<str>, Member);

/// The files that one table refers to.
#[derive(Debug, Default)]
pub(crate) struct Referenced {
    /// For each column, its files in the order of first mention, each with the hash of its content
    /// if it could be read.
    columns: Vec<IndexMap<File, Option<[u8; 16]>, foldhash::fast::RandomState>>,
}

impl Referenced {
    /// Hashes the new files in the part of the table that is at this `place` among its parts,
    /// except those in the dataset's hash cache.
    pub(crate) fn add(
        &mut self,
        rows: &RecordBatch,
        place: (usize, usize),
        context: &mut BuildContext<'_>,
    ) -> Result<()> {
        self.columns.resize_with(rows.num_columns(), IndexMap::default);
        let mentioned = rows.columns().iter().map(files_in).collect_vec();
        let new = mentioned.iter().flatten().filter(|file| self.entry(file).is_none());
        let new = new.unique().collect_vec();
        let hashes: HashMap<_, _> = new.iter().copied().zip(hash(&new, place, context)?).collect();
        for (column, files) in mentioned.iter().enumerate() {
            for file in files {
                let hash = self.entry(file).unwrap_or_else(|| hashes[file].map(u128::to_ne_bytes));
                self.columns[column].entry(file.clone()).or_insert(hash);
            }
        }
        Ok(())
    }

    /// The content hash of a reference's file.
    pub(crate) fn content(&self, audio: &AudioRef<'_>) -> Option<u128> {
        self.entry(&owned(file_of(audio.clone())))?.map(u128::from_ne_bytes)
    }

    /// The [`Attachment::Files`] of the table with this name, if it refers to a file.
    pub(crate) fn attachment(&self, table: &str) -> Result<Option<(String, RecordBatch)>> {
        let is_first = |at: usize, file| !self.columns[..at].iter().any(|it| it.contains_key(file));
        let mut rows = Vec::new();
        for (at, files) in self.columns.iter().enumerate() {
            let first = files.iter().filter(|(file, _)| is_first(at, *file));
            rows.extend(
                first.filter_map(|(it, hash)| Some((&*it.0, it.1, u128::from_ne_bytes((*hash)?)))),
            );
        }
        let key = Attachment::Files(table).to_string();
        let has_files = self.columns.iter().any(|files| !files.is_empty());
        Ok(has_files.then(|| files_table(&rows)).transpose()?.map(|rows| (key, rows)))
    }

    fn entry(&self, file: &File) -> Option<Option<[u8; 16]>> {
        self.columns.iter().find_map(|files| files.get(file).copied())
    }
}

/// The content hash of each of these files that can be read.
fn hash(
    all: &[&File],
    place: (usize, usize),
    context: &mut BuildContext<'_>,
) -> Result<Vec<Option<u128>>> {
    let (Some(store), false) = (&context.store.clone(), all.is_empty()) else {
        return Ok(vec![None; all.len()]);
    };
    let (progress, cached, found) = (context.progress, context.hashes()?, HashCache::default());
    let hash = |(path, member): &&File| -> Result<_> {
        progress.check_cancelled()?;
        progress.advance(1, 0, 1.0 / all.len() as f64, 0.0);
        let path = Path::new(&**path);
        let Some(info) = files::info(path).ok_unless_outage()? else { return Ok(None) };
        let stamp = stamp(path, *member, &info);
        if let Some(content) = stamp.and_then(|stamp| cached.get(stamp)) {
            return Ok(Some((stamp, content)));
        }
        let Some(content) = hash_content(path, *member).ok_unless_outage()? else {
            return Ok(None);
        };
        stamp.into_iter().for_each(|stamp| found.add(stamp, content));
        found.save_if_due(store)?;
        Ok(Some((stamp, content)))
    };
    progress.begin_part(place, all.len());
    let is_remote = all.iter().any(|(path, _)| files::is_remote(Path::new(&**path)));
    let hashes = files::try_concurrently(all, is_remote, hash);

    found.save(store)?;
    let mut keep = |(stamp, content): (Option<u128>, u128)| {
        stamp.into_iter().for_each(|stamp| cached.keep([stamp, content]));
        content
    };
    Ok(hashes?.into_iter().map(|hash| hash.map(&mut keep)).collect())
}

fn file_of(audio: AudioRef<'_>) -> (Cow<'_, str>, Member) {
    (audio.path, audio.offset.zip(audio.size))
}

fn owned((path, member): (Cow<'_, str>, Member)) -> File {
    (path.into(), member)
}

/// The file of every reference in a column, including those inside lists and structs.
fn files_in(column: &ArrayRef) -> Vec<File> {
    let mut files = Vec::new();
    if let Some(leaves) = Leaves::new(column).filter(|_| holds_reference(column.data_type())) {
        for row in 0..column.len() {
            leaves.visit_references(row, |audio| files.extend(audio.files().map(file_of)));
        }
    }
    files.into_iter().dedup().map(owned).collect()
}
