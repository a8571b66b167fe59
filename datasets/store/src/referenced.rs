//! Checks the audio files that a version refers to but does not store. The version records each
//! file's hash, so that a changed file is an error instead of silently giving other audio.

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeBinaryArray, LargeStringArray, RecordBatch, UInt64Array,
};
use arrow::datatypes::UInt64Type;
use foldhash::HashMap;
use wavefeed_files::{self as files, UnlessOutage, locked};
use wavefeed_tensor::{AudioRef, Fault, FileCheck};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::error::Result;
use crate::{Attachment, CachedHashes, HashCache, Member, Snapshot, hash_content, stamp};

/// The rows of an [`Attachment::Files`], from each file's path, member and content hash.
pub fn files_table(files: &[(&str, Member, u128)]) -> Result<RecordBatch> {
    let paths = LargeStringArray::from_iter_values(files.iter().map(|file| file.0));
    let of_member = |get: fn((u64, u64)) -> u64| {
        Arc::new(files.iter().map(|file| file.1.map(get)).collect::<UInt64Array>()) as ArrayRef
    };
    let hashes = files.iter().map(|file| Some(file.2.to_be_bytes()));
    Ok(RecordBatch::try_from_iter([
        ("path", Arc::new(paths) as ArrayRef),
        ("offset", of_member(|(offset, _)| offset)),
        ("size", of_member(|(_, size)| size)),
        ("hash", Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(hashes, 16)?)),
    ])?)
}

/// A folder that has moved since a version was built.
#[derive(Clone, Debug)]
pub struct Relocation {
    /// Where it was.
    pub from: PathBuf,
    /// Where it is.
    pub to: PathBuf,
}

impl Relocation {
    /// Maps a path recorded in the version to its current location.
    pub fn apply<'a>(&self, path: &'a str) -> Cow<'a, str> {
        let moved = |rest| files::within(&self.to, rest).to_string_lossy().into_owned().into();
        Path::new(path).strip_prefix(&self.from).map_or(path.into(), moved)
    }
}

/// Checks files against the hashes that a version keeps for one of its tables.
#[derive(Debug)]
pub struct ReferencedFiles {
    version: Snapshot,
    table: String,
    relocation: Option<Relocation>,
    /// Loaded at the first check, since most queries open no audio file.
    hashes: OnceLock<Result<FileHashes, String>>,
}

#[derive(Debug, Default)]
struct FileHashes {
    /// The content hash that each file had, by [`file_key`].
    expected: HashMap<u128, u128>,
    /// Content hashes by stamp, from the dataset's hash cache and from the files read since.
    cached: Mutex<CachedHashes>,
}

impl ReferencedFiles {
    /// Checks the files of `clips`, or of the `--table` of this name.
    pub fn new(version: Snapshot, table: &str, relocation: Option<Relocation>) -> Self {
        Self { version, table: table.to_owned(), relocation, hashes: OnceLock::new() }
    }

    fn load(&self) -> Result<FileHashes> {
        let table = self.version.attachment(Attachment::Files(&self.table))?;
        let Some([paths, offsets, sizes, hashes]) = table.as_ref().map(RecordBatch::columns) else {
            return Ok(FileHashes::default());
        };
        let (paths, hashes) = (paths.as_string::<i64>(), hashes.as_fixed_size_binary());
        let (offsets, sizes) =
            (offsets.as_primitive::<UInt64Type>(), sizes.as_primitive::<UInt64Type>());
        let entry = |row| {
            let path = paths.value(row);
            let path = self.relocation.as_ref().map_or(path.into(), |moved| moved.apply(path));
            let member = offsets.is_valid(row).then(|| (offsets.value(row), sizes.value(row)));
            Some((file_key(&path, member), u128::from_be_bytes(hashes.value(row).try_into().ok()?)))
        };
        let expected = (0..paths.len()).filter_map(entry).collect();
        Ok(FileHashes { expected, cached: HashCache::load(self.version.store())?.into() })
    }
}

impl FileCheck for ReferencedFiles {
    fn check(&self, audio: &AudioRef<'_>) -> Result<(), Fault> {
        let hashes = self.hashes.get_or_init(|| self.load().map_err(|error| error.to_string()));
        let hashes = hashes.as_ref().map_err(|problem| Fault::Refused(problem.clone()))?;
        let member = audio.offset.zip(audio.size);
        let Some(&expected) = hashes.expected.get(&file_key(&audio.path, member)) else {
            return Ok(());
        };
        // Ignore a file that cannot be read: the caller reports the error when it opens the file.
        match hashes.content(Path::new(&*audio.path), member).ok_unless_outage()? {
            Some(found) if found != expected => Err(Fault::Refused(format!(
                "{audio} has changed since version {} of {} was built; put the old file back, or make a new version with `wavefeed build`",
                self.version.version(),
                self.version.store().path().display()
            ))),
            _ => Ok(()),
        }
    }
}

impl FileHashes {
    fn content(&self, path: &Path, member: Member) -> io::Result<u128> {
        // Check a remote file only once, since a metadata request costs as much as the read itself.
        let remote_key = files::is_remote(path).then(|| file_key(&path.to_string_lossy(), member));
        let cached = |key: Option<u128>| locked(&self.cached).get(key?);
        if let Some(content) = cached(remote_key) {
            return Ok(content);
        }
        let stamp = stamp(path, member, &files::info(path)?);
        let content = cached(stamp).map_or_else(|| hash_content(path, member), Ok)?;
        if let Some(key) = remote_key.or(stamp) {
            locked(&self.cached).keep([key, content]);
        }
        Ok(content)
    }
}

fn file_key(path: &str, member: Member) -> u128 {
    xxh3_128_with_seed(path.as_bytes(), member.map_or(u64::MAX, |(offset, _)| offset))
}
