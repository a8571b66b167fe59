//! The audio files that a version refers to and does not hold. The version keeps the hash of each,
//! so that a file that has changed is an error and not other audio.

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
use crate::{Attachment, HashCache, Member, Snapshot, hash_content, stamp};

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
    /// Where a path of that time leads today.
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
    /// Read at the first check, since most queries open no audio file.
    known: OnceLock<Result<Known, String>>,
}

#[derive(Debug, Default)]
struct Known {
    /// The content hash that each file had, by [`file_key`].
    expected: HashMap<u128, u128>,
    /// The content hash under each stamp: of the dataset's cache, and of the files read since.
    cached: Mutex<HashMap<u128, u128>>,
}

impl ReferencedFiles {
    /// For `clips`, or the `--table` of this name.
    pub fn new(version: Snapshot, table: &str, relocation: Option<Relocation>) -> Self {
        Self { version, table: table.to_owned(), relocation, known: OnceLock::new() }
    }

    fn load(&self) -> Result<Known> {
        let table = self.version.attachment(Attachment::Files(&self.table))?;
        let Some([paths, offsets, sizes, hashes]) = table.as_ref().map(RecordBatch::columns) else {
            return Ok(Known::default());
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
        Ok(Known { expected, cached: HashCache::load(self.version.store())?.into() })
    }
}

impl FileCheck for ReferencedFiles {
    fn check(&self, audio: &AudioRef<'_>) -> Result<(), Fault> {
        let known = self.known.get_or_init(|| self.load().map_err(|error| error.to_string()));
        let known = known.as_ref().map_err(|problem| Fault::Refused(problem.clone()))?;
        let member = audio.offset.zip(audio.size);
        let Some(&expected) = known.expected.get(&file_key(&audio.path, member)) else {
            return Ok(());
        };
        // Opening the file will say what is wrong with one that cannot be read.
        match known.content(Path::new(&*audio.path), member).ok_unless_outage()? {
            Some(found) if found != expected => Err(Fault::Refused(format!(
                "{audio} has changed since version {} of {} was built; put the old file back, or make a new version with `wavefeed build`",
                self.version.version(),
                self.version.store().path().display()
            ))),
            _ => Ok(()),
        }
    }
}

impl Known {
    fn content(&self, path: &Path, member: Member) -> io::Result<u128> {
        // A bucket is asked once for each file, since a request costs as much as the read itself.
        let asked = files::is_remote(path).then(|| file_key(&path.to_string_lossy(), member));
        let cached = |key: Option<u128>| locked(&self.cached).get(&key?).copied();
        if let Some(content) = cached(asked) {
            return Ok(content);
        }
        let stamp = stamp(path, member, &files::facts(path)?);
        let content = cached(stamp).map_or_else(|| hash_content(path, member), Ok)?;
        locked(&self.cached).extend(asked.or(stamp).zip(Some(content)));
        Ok(content)
    }
}

fn file_key(path: &str, member: Member) -> u128 {
    xxh3_128_with_seed(path.as_bytes(), member.map_or(u64::MAX, |(offset, _)| offset))
}
