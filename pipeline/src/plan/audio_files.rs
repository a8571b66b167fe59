//! The files that a build's rows refer to, and the hashes of their content.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use rayon::prelude::*;
use wavefeed_files::{self as files, Copies, File, FileInfo, Outage, UnlessOutage};
use wavefeed_store::{CachedHashes, HashCache};
use wavefeed_tensor::{Leaves, holds_reference};
use wavefeed_udfs::{Selection, installed_ffmpeg};
use xxhash_rust::xxh3::xxh3_128;

use super::{AudioFile, Content, FileIdentity};
use crate::error::{BuildError, Result};

/// How much of each file is prefetched. Kernel readahead covers the rest of a longer file.
const PREFETCH_BYTES: u64 = 1 << 20;

/// Every audio file of a plan. A file's *index* is its position in order of first mention.
#[derive(Debug, Default)]
pub struct AudioFiles {
    all: Vec<AudioFile>,
    /// The files of each input column that holds references.
    inputs: Vec<InputFiles>,
    /// The content hashes that this build has computed.
    pub cache: HashCache,
    /// Looked up once, and only if a file needs ffmpeg.
    ffmpeg_version: OnceLock<Result<Option<String>, Outage>>,
    /// Where a file in a bucket waits between its hashing and its last row. A dry run has none.
    copies: OnceLock<Arc<Copies>>,
}

/// The files that one input refers to, at any depth of its lists and structs.
#[derive(Debug)]
struct InputFiles {
    input: usize,
    /// The index of each file of each reference, row after row.
    indices: Vec<u32>,
    /// Where each row begins in `indices`, and then their end.
    offsets: Vec<usize>,
}

impl InputFiles {
    fn in_row(&self, row: usize) -> impl Iterator<Item = u32> {
        self.indices[self.offsets[row]..self.offsets[row + 1]].iter().copied()
    }
}

impl AudioFiles {
    /// Collects the audio files that the `wanted` columns refer to.
    pub(crate) fn find(inputs: &RecordBatch, wanted: &[usize]) -> Self {
        let (mut found, mut known) = (Self::default(), HashMap::default());
        for &input in wanted {
            let column = inputs.column(input);
            let leaves = Leaves::new(column).filter(|_| holds_reference(column.data_type()));
            let Some(leaves) = leaves else { continue };
            let (all, mut indices, mut offsets) = (&mut found.all, Vec::new(), vec![0]);
            for row in 0..column.len() {
                leaves.visit_references(row, |audio| {
                    for file in audio.files() {
                        let (selection, member) =
                            (Selection::of(&file), file.offset.zip(file.size));
                        let key = (file.path.clone(), member, selection);
                        let index = *known.entry(key).or_insert_with(|| {
                            all.push(AudioFile::new(&file));
                            all.len() - 1
                        });
                        all[index].uses += 1;
                        indices.push(index as u32);
                    }
                });
                offsets.push(indices.len());
            }
            found.inputs.push(InputFiles { input, indices, offsets });
        }
        found
    }

    /// Looks up the sizes of these rows' files, and their hashes if the cache has them.
    pub(crate) fn look_up(&mut self, rows: &[u32], hashes: &CachedHashes) -> Result<()> {
        let indices = self.indices_in_all(rows);
        let path = |&index: &u32| &self.all[index as usize].path;
        // The members of an archive are adjacent, so one lookup serves them all.
        let files: Vec<_> = indices.chunk_by(|a, b| path(a) == path(b)).collect();
        let info = files::try_concurrently(&files, self.are_remote(), |indices| {
            files::info(path(&indices[0])).ok_unless_outage()
        })?;
        for (indices, info) in files.into_iter().zip(info) {
            indices.iter().for_each(|&index| self.all[index as usize].info = info);
        }
        self.all.par_iter_mut().for_each(|audio_file| {
            let Some(stamp) = audio_file.stamp() else { return };
            match Content::cached(hashes, stamp, audio_file.selection) {
                None => audio_file.cached_hash = hashes.get(stamp),
                content => audio_file.assume(content),
            }
        });
        Ok(())
    }

    /// Every audio file, in order of first mention.
    pub fn iter(&self) -> impl Iterator<Item = &AudioFile> {
        self.all.iter()
    }

    pub(crate) fn are_remote(&self) -> bool {
        self.iter().any(|audio_file| files::is_remote(&audio_file.path))
    }

    /// The first audio file that an input column refers to in a row.
    pub(crate) fn at(&self, input: usize, row: usize) -> Option<&AudioFile> {
        self.all_at(input, row).next()
    }

    /// Every audio file that an input column refers to in a row.
    pub(crate) fn all_at(&self, input: usize, row: usize) -> impl Iterator<Item = &AudioFile> {
        let files = self.inputs.iter().filter(move |files| files.input == input);
        files.flat_map(move |files| files.in_row(row)).map(|index| &self.all[index as usize])
    }

    pub(crate) fn of_row(&self, row: u32) -> impl Iterator<Item = &AudioFile> {
        self.indices_in(row).map(|index| &self.all[index as usize])
    }

    /// The files of these rows, in the order that [`Self::find`] would give for these rows alone.
    pub fn of_rows(&self, rows: &[u32]) -> impl Iterator<Item = &AudioFile> + use<'_> {
        self.indices_in_all(rows).into_iter().map(|index| &self.all[index as usize])
    }

    pub(crate) fn indices_in(&self, row: u32) -> impl Iterator<Item = u32> {
        self.inputs.iter().flat_map(move |files| files.in_row(row as usize))
    }

    fn indices_in_all(&self, rows: &[u32]) -> Vec<u32> {
        let inputs = self.inputs.iter();
        let indices =
            inputs.flat_map(|files| rows.iter().flat_map(|&row| files.in_row(row as usize)));
        let mut seen = HashSet::default();
        indices.dedup().filter(|&index| seen.insert(index)).collect()
    }

    /// Prefetches the start of each local file that these rows will read whole. Stops at the first
    /// file that is already in the page cache, because for tiny files the check itself is costly.
    pub(crate) fn prefetch(&self, rows: &[u32]) {
        self.of_rows(rows)
            .filter(|audio_file| !audio_file.is_hashed() || audio_file.uses == 1)
            .filter(|audio_file| !files::is_remote(&audio_file.path))
            .filter_map(|audio_file| File::open_member(&audio_file.path, audio_file.member).ok())
            .map(|file| (file.size().min(PREFETCH_BYTES), file))
            // Probe at three quarters: planning may have cached both ends to read the duration.
            .take_while(|(ahead, file)| !file.read_if_cached(&mut [0], ahead - ahead / 4))
            .for_each(|(ahead, file)| file.will_read(0, ahead));
    }

    /// Sets each file's size, revision and hash to the driver's values, given in index order.
    pub fn assume(&mut self, known: &[FileIdentity]) {
        for (audio_file, known) in self.all.iter_mut().zip(known) {
            let info = |(size, revision)| FileInfo { size, revision, stamp: None };
            audio_file.info = known.size_and_revision.map(info);
            audio_file.assume(known.content);
            audio_file.cached_hash = known.cached_hash;
        }
    }

    /// From now on, keeps each file that is fetched to be hashed until its rows are
    /// [finished](Self::finish).
    pub(crate) fn keep_in(&self, copies: &Arc<Copies>) {
        if self.are_remote() {
            self.copies.get_or_init(|| Arc::clone(copies));
        }
    }

    /// Releases the copies that no rows need after these.
    pub(crate) fn finish(&self, rows: impl Iterator<Item = u32>) {
        let Some(copies) = self.copies.get() else { return };
        for file in rows.flat_map(|row| self.of_row(row)) {
            if file.finished_uses.fetch_add(1, Relaxed) + 1 == file.uses {
                copies.release(&file.path, file.member);
            }
        }
    }

    /// Reads and hashes those files of a row whose hash is not known.
    pub fn hash_row(&self, row: u32) -> Result<(), Outage> {
        self.of_row(row).try_for_each(|file| match self.read(file)? {
            Some(content) if content.needs_ffmpeg() => self.ffmpeg_version().map(drop),
            _ => Ok(()),
        })
    }

    /// The version of ffmpeg that is in the keys, if a file that has been hashed needs ffmpeg. The
    /// inner `None` means that ffmpeg is not installed.
    pub fn ffmpeg_in_use(&self) -> Result<Option<Option<&str>>, Outage> {
        let is_needed = self.iter().filter_map(AudioFile::known_content).any(Content::needs_ffmpeg);
        is_needed.then(|| self.ffmpeg_version()).transpose()
    }

    /// The version of this machine's ffmpeg, if it is installed.
    pub fn ffmpeg_version(&self) -> Result<Option<&str>, Outage> {
        let version = self.ffmpeg_version.get_or_init(installed_ffmpeg);
        version.as_ref().map(Option::as_deref).map_err(Outage::clone)
    }

    /// A file's part of a cell's key. Call [`Self::hash_row`] first, which reports outages.
    pub(crate) fn content(&self, audio_file: &AudioFile) -> u128 {
        let content = self.read(audio_file).ok().flatten();
        let key = content.map(|content| content.key(|| self.ffmpeg_version().ok().flatten()));
        // An unreadable file gets a placeholder hash, and decoding reports its error. Once the file
        // is repaired, its cells get different keys.
        key.unwrap_or_else(|| {
            let AudioFile { path, member, .. } = audio_file;
            xxh3_128(format!("unreadable {} {member:?}", path.display()).as_bytes())
        })
    }

    /// Records the hash that a worker computed. Fails if the driver has a different hash.
    pub fn adopt(&self, audio_file: &AudioFile, content: Option<Content>) -> Result<()> {
        match self.content_or_init(audio_file, || Ok(content))? == content {
            true => Ok(()),
            false => Err(BuildError::Changed(audio_file.path.clone())),
        }
    }

    /// Fails if a file of these rows has changed since it was hashed, because its cells would be
    /// stored under the key of different audio.
    pub(crate) fn check_unchanged(&self, rows: &[u32]) -> Result<()> {
        let audio_files = self.of_rows(rows).collect_vec();
        let files = audio_files.chunk_by(|a, b| a.path == b.path).collect_vec();
        let check = |members: &&[&AudioFile]| {
            // A file that could not be hashed may have become readable since.
            if members[0].is_touched()? || members[0].known_content().is_none() {
                for member in *members {
                    if member.hash()? != member.known_hash() {
                        return Err(BuildError::Changed(member.path.clone()));
                    }
                }
            }
            Ok(())
        };
        match audio_files.iter().any(|audio_file| files::is_remote(&audio_file.path)) {
            true => files::try_concurrently(&files, true, check).map(drop),
            false => files.iter().try_for_each(check),
        }
    }

    /// Fails if a row's file has vanished or changed since planning, as on a worker that lacks a
    /// mount. Such a row fails the build and does not become a reject.
    pub(crate) fn check_untouched(&self, row: u32) -> Result<()> {
        self.of_row(row).try_for_each(|file| match file.info.is_some() && file.is_touched()? {
            true => Err(BuildError::Changed(file.path.clone())),
            false => Ok(()),
        })
    }

    /// The stamp and the content hash of each file that has both.
    pub(crate) fn cache_entries(&self) -> impl Iterator<Item = [u128; 2]> {
        self.iter().filter_map(|audio_file| audio_file.cache_entry(audio_file.known_content()?))
    }

    fn read(&self, audio_file: &AudioFile) -> Result<Option<Content>, Outage> {
        self.content_or_init(audio_file, || audio_file.read(self.copies.get()))
    }

    fn content_or_init(
        &self,
        audio_file: &AudioFile,
        find: impl FnOnce() -> Result<Option<Content>, Outage>,
    ) -> Result<Option<Content>, Outage> {
        let find = || {
            let content = find()?;
            if let Some([stamp, hash]) = content.and_then(|it| audio_file.cache_entry(it)) {
                self.cache.add(stamp, hash);
            }
            Ok(content)
        };
        audio_file.content.get_or_init(find).clone()
    }
}

/// Rows of other slices, and those after a failure, are never finished.
impl Drop for AudioFiles {
    fn drop(&mut self) {
        if let Some(copies) = self.copies.get() {
            let is_unfinished = |file: &&AudioFile| file.finished_uses.load(Relaxed) < file.uses;
            self.iter().filter(is_unfinished).for_each(|it| copies.release(&it.path, it.member));
        }
    }
}
