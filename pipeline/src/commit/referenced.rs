//! Hashes the audio files that a new version refers to, so that a later change to one is detected.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use arrow::array::{Array, ArrayRef, RecordBatch};
use foldhash::HashMap;
use itertools::Itertools;
use wavefeed_files::{self as files, UnlessOutage};
use wavefeed_store::{
    Attachment, HashCache, Member, Progress, Store, files_table, hash_content, stamp,
};
use wavefeed_tensor::{AudioRef, Leaves, holds_reference};

use crate::error::Result;

/// A file, or a member of an archive.
type File<'a> = (Cow<'a, str>, Member);

/// The files that some tables refer to.
#[derive(Debug, Default)]
pub(crate) struct Referenced<'a> {
    /// Each table's name, and its files in the order of first mention.
    tables: Vec<(&'a str, Vec<File<'a>>)>,
    /// The stamp and the content hash of each file that could be read.
    hashes: HashMap<File<'a>, (Option<u128>, u128)>,
}

impl<'a> Referenced<'a> {
    /// Hashes the files that these tables refer to, except those in the dataset's hash cache.
    pub(crate) fn hash(
        tables: impl Iterator<Item = (&'a str, &'a RecordBatch)>,
        store: &Store,
        progress: &Progress,
    ) -> Result<Self> {
        let files_of =
            |rows: &'a RecordBatch| rows.columns().iter().flat_map(files_in).unique().collect_vec();
        let tables = tables.map(|(name, rows)| (name, files_of(rows))).collect_vec();
        let all = tables.iter().flat_map(|(_, files)| files).unique().cloned().collect_vec();
        if all.is_empty() {
            return Ok(Self::default());
        }
        let (cached, found) = (HashCache::load(store)?, HashCache::default());
        let hash = |(path, member): &File<'_>| -> Result<_> {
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
        progress.begin_computing(all.len());
        let is_remote = all.iter().any(|(path, _)| files::is_remote(Path::new(&**path)));
        let hashes = files::try_concurrently(&all, is_remote, hash);

        found.save(store)?;
        let hashes = all.into_iter().zip(hashes?).filter_map(|(file, hash)| Some((file, hash?)));
        Ok(Self { tables, hashes: hashes.collect() })
    }

    /// The content hash of a reference's file.
    pub(crate) fn content(&self, audio: &AudioRef<'a>) -> Option<u128> {
        self.hashes.get(&file_of(audio.clone())).map(|(_, content)| *content)
    }

    /// The stamp and the content hash of each file that has both.
    pub(crate) fn cache_entries(&self) -> impl Iterator<Item = [u128; 2]> {
        self.hashes.values().filter_map(|&(stamp, content)| Some([stamp?, content]))
    }

    /// An [`Attachment::Files`] for each table that refers to a file.
    pub(crate) fn attachments(&self) -> Result<BTreeMap<String, RecordBatch>> {
        let attachment = |(name, files): &(&str, Vec<File<'a>>)| {
            let rows =
                files.iter().filter_map(|file| Some((&*file.0, file.1, self.hashes.get(file)?.1)));
            Ok((Attachment::Files(name).to_string(), files_table(&rows.collect_vec())?))
        };
        self.tables.iter().filter(|(_, files)| !files.is_empty()).map(attachment).collect()
    }
}

fn file_of(audio: AudioRef<'_>) -> File<'_> {
    (audio.path, audio.offset.zip(audio.size))
}

/// The file of every reference in a column, including those inside lists and structs.
fn files_in(column: &ArrayRef) -> Vec<File<'_>> {
    let mut files = Vec::new();
    if let Some(leaves) = Leaves::new(column).filter(|_| holds_reference(column.data_type())) {
        for row in 0..column.len() {
            leaves.visit_references(row, |audio| files.extend(audio.files().map(file_of)));
        }
    }
    files.dedup();
    files
}
