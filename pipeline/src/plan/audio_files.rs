//! The files that a build's rows refer to, and the hashes of their content.

use std::path::PathBuf;
use std::sync::OnceLock;

use arrow::array::RecordBatch;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use wavefeed_files::{self as files, Facts, File, Outage, UnlessOutage};
use wavefeed_store::{HashCache, Member, Store, hash_content, stamp};
use wavefeed_tensor::AudioColumn;
use xxhash_rust::xxh3::xxh3_128;

use crate::error::{BuildError, Result};

/// How much of a file is asked for before its turn. The system reads on by itself in a longer one.
const AHEAD_BYTES: u64 = 1 << 20;

/// A file, or a member of an archive.
#[derive(Debug)]
pub struct AudioFile {
    /// The file.
    pub path: PathBuf,
    member: Member,
    /// How many references name it.
    uses: u32,
    /// None if it is not there.
    facts: Option<Facts>,
    /// None if it cannot be read.
    content: OnceLock<Result<Option<u128>, Outage>>,
}

/// What a driver knows of a recording, so that a worker need not find it out again.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct FileIdentity {
    size_and_revision: Option<(u64, u64)>,
    content: Option<u128>,
}

/// Every recording of a job. A recording's *place* is its rank in the order of first mention.
#[derive(Debug, Default)]
pub struct AudioFiles {
    all: Vec<AudioFile>,
    /// Each input of references, with the place of each row's recording.
    places: Vec<(usize, Vec<Option<u32>>)>,
    /// The content hashes that this build has computed.
    pub cache: HashCache,
}

impl AudioFiles {
    /// Finds the recordings in the `wanted` columns.
    pub(crate) fn find(inputs: &RecordBatch, wanted: &[usize]) -> Self {
        let (mut found, mut known) = (Self::default(), HashMap::default());
        for &input in wanted {
            let Some(column) = AudioColumn::new(inputs.column(input)) else { continue };
            let all = &mut found.all;
            let place = |row| {
                let audio = column.get(row)?;
                let member = audio.offset.zip(audio.size);
                let place = *known.entry((audio.path, member)).or_insert_with_key(|(path, _)| {
                    let (path, content) = (PathBuf::from(&**path), OnceLock::new());
                    all.push(AudioFile { path, member, uses: 0, facts: None, content });
                    all.len() - 1
                });
                all[place].uses += 1;
                Some(place as u32)
            };
            let places = (0..inputs.num_rows()).map(place).collect();
            found.places.push((input, places));
        }
        found
    }

    /// Learns the size of these rows' recordings, and their hashes if the cache has them.
    pub(crate) fn look_up(&mut self, rows: &[u32], store: Option<&Store>) -> Result<()> {
        let places = self.places_in_all(rows);
        let path = |&place: &u32| &self.all[place as usize].path;
        // The members of an archive come together, and share its facts.
        let files: Vec<_> = places.chunk_by(|a, b| path(a) == path(b)).collect();
        let facts = files::try_concurrently(&files, self.are_remote(), |places| {
            files::facts(path(&places[0])).ok_unless_outage()
        })?;
        for (places, facts) in files.into_iter().zip(facts) {
            places.iter().for_each(|&place| self.all[place as usize].facts = facts);
        }
        let hashes = store.map(HashCache::load).transpose()?.unwrap_or_default();
        self.all.par_iter_mut().for_each(|audio_file| {
            audio_file.assume(audio_file.stamp().and_then(|stamp| hashes.get(&stamp).copied()));
        });
        Ok(())
    }

    /// Every recording, in order of first mention.
    pub fn iter(&self) -> impl Iterator<Item = &AudioFile> {
        self.all.iter()
    }

    pub(crate) fn are_remote(&self) -> bool {
        self.iter().any(|audio_file| files::is_remote(&audio_file.path))
    }

    /// The recording that an input names in a row.
    pub(crate) fn at(&self, input: usize, row: usize) -> Option<&AudioFile> {
        let (_, places) = self.places.iter().find(|(known, _)| *known == input)?;
        Some(&self.all[places[row]? as usize])
    }

    pub(crate) fn of_row(&self, row: u32) -> impl Iterator<Item = &AudioFile> {
        self.places_in(row).map(|place| &self.all[place as usize])
    }

    /// The recordings of these rows, in the order that [`Self::find`] would give for them alone.
    pub fn of_rows(&self, rows: &[u32]) -> impl Iterator<Item = &AudioFile> + use<'_> {
        self.places_in_all(rows).into_iter().map(|place| &self.all[place as usize])
    }

    pub(crate) fn places_in(&self, row: u32) -> impl Iterator<Item = u32> {
        self.places.iter().filter_map(move |(_, places)| places[row as usize])
    }

    fn places_in_all(&self, rows: &[u32]) -> Vec<u32> {
        let columns = self.places.iter();
        let places =
            columns.flat_map(|(_, places)| rows.iter().filter_map(|&row| places[row as usize]));
        let mut seen = HashSet::default();
        places.dedup().filter(|&place| seen.insert(place)).collect()
    }

    /// Has the system fetch the start of each local recording that these rows will read whole. One
    /// that is in the page cache speaks for the rest, since asking costs much of a tiny file's time.
    pub(crate) fn read_ahead(&self, rows: &[u32]) {
        self.of_rows(rows)
            .filter(|audio_file| !audio_file.is_hashed() || audio_file.uses == 1)
            .filter(|audio_file| !files::is_remote(&audio_file.path))
            .filter_map(|audio_file| File::open_member(&audio_file.path, audio_file.member).ok())
            .map(|file| (file.size().min(AHEAD_BYTES), file))
            // Neither end would tell: planning may have read both for the duration.
            .take_while(|(ahead, file)| !file.read_if_at_hand(&mut [0], ahead - ahead / 4))
            .for_each(|(ahead, file)| file.will_read(0, ahead));
    }

    /// Takes a driver's word for each recording in turn.
    pub fn assume(&mut self, known: &[FileIdentity]) {
        for (audio_file, known) in self.all.iter_mut().zip(known) {
            let facts = |(size, revision)| Facts { size, revision, stamp: None };
            audio_file.facts = known.size_and_revision.map(facts);
            audio_file.assume(known.content);
        }
    }

    /// Reads and hashes those files of a row whose hash is not known.
    pub(crate) fn hash_row(&self, row: u32) -> Result<(), Outage> {
        self.of_row(row).try_for_each(|file| self.settle(file, || file.hash()).map(drop))
    }

    /// The hash of a recording's bytes, after [`Self::hash_row`].
    pub(crate) fn content(&self, audio_file: &AudioFile) -> u128 {
        // Decoding will say what is wrong with such a file. Once it is mended, its key will differ.
        self.settle(audio_file, || audio_file.hash()).ok().flatten().unwrap_or_else(|| {
            let AudioFile { path, member, .. } = audio_file;
            xxh3_128(format!("unreadable {} {member:?}", path.display()).as_bytes())
        })
    }

    /// Takes the hash that a worker found.
    pub fn adopt(&self, audio_file: &AudioFile, content: Option<u128>) -> Result<()> {
        match self.settle(audio_file, || Ok(content))? == content {
            true => Ok(()),
            false => Err(BuildError::Changed(audio_file.path.clone())),
        }
    }

    /// Fails if a file of these rows is no longer what was hashed: their cells would be of one sound
    /// under the key of another.
    pub(crate) fn check_unchanged(&self, rows: &[u32]) -> Result<()> {
        let audio_files = self.of_rows(rows).collect_vec();
        let files = audio_files.chunk_by(|a, b| a.path == b.path).collect_vec();
        let check = |members: &&[&AudioFile]| {
            // A file that could not be hashed may have become readable since.
            if members[0].is_touched()? || members[0].known_content().is_none() {
                for member in *members {
                    if member.hash()? != member.known_content() {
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

    /// Fails if a row may have failed only because its file has gone or changed since the build was
    /// planned, as on a worker that lacks a mount. Such a row is no reject.
    pub(crate) fn check_untouched(&self, row: u32) -> Result<()> {
        self.of_row(row).try_for_each(|file| match file.facts.is_some() && file.is_touched()? {
            true => Err(BuildError::Changed(file.path.clone())),
            false => Ok(()),
        })
    }

    /// The stamp and the content hash of each recording that has both.
    pub(crate) fn cache_entries(&self) -> impl Iterator<Item = [u128; 2]> {
        self.iter()
            .filter_map(|audio_file| Some([audio_file.stamp()?, audio_file.known_content()?]))
    }

    fn settle(
        &self,
        audio_file: &AudioFile,
        find: impl FnOnce() -> Result<Option<u128>, Outage>,
    ) -> Result<Option<u128>, Outage> {
        let find = || {
            let content = find()?;
            audio_file
                .stamp()
                .zip(content)
                .inspect(|&(stamp, content)| self.cache.add(stamp, content));
            Ok(content)
        };
        audio_file.content.get_or_init(find).clone()
    }
}

impl AudioFile {
    /// Whether its hash can be had without reading it.
    pub(crate) fn is_hashed(&self) -> bool {
        self.content.get().is_some()
    }

    /// Its bytes; none if it is not there.
    pub(crate) fn size(&self) -> Option<u64> {
        self.facts.map(|file| self.member.map_or(file.size, |(_, size)| size))
    }

    pub(crate) fn uses(&self) -> u32 {
        self.uses
    }

    /// Its hash, unless it is unread or unreadable.
    pub fn known_content(&self) -> Option<u128> {
        *self.content.get()?.as_ref().ok()?
    }

    /// What a worker needs to know of it.
    pub fn known(&self) -> FileIdentity {
        FileIdentity {
            size_and_revision: self.facts.map(|facts| (facts.size, facts.revision)),
            content: self.known_content(),
        }
    }

    fn is_touched(&self) -> Result<bool, Outage> {
        let revision = |facts: Facts| facts.revision;
        Ok(files::facts(&self.path).ok_unless_outage()?.map(revision) != self.facts.map(revision))
    }

    fn assume(&mut self, content: Option<u128>) {
        self.content = content.map_or_else(OnceLock::new, |content| Ok(Some(content)).into());
    }

    fn stamp(&self) -> Option<u128> {
        stamp(&self.path, self.member, self.facts.as_ref()?)
    }

    fn hash(&self) -> Result<Option<u128>, Outage> {
        hash_content(&self.path, self.member).ok_unless_outage()
    }
}
