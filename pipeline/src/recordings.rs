//! The files that a build's rows refer to, and the hashes of their content.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use arrow::array::RecordBatch;
use rayon::prelude::*;
use wavefeed_datasets::store::{Store, write_durably};
use wavefeed_udfs::AudioColumn;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

use crate::error::{BuildError, Result};

/// Pairs of a stamp and a content hash. It is only a cache: losing it costs reading, not computing.
const CACHE: &str = "contents.cache";

/// A file this fresh could change again without its times changing.
const SETTLED: Duration = Duration::from_secs(2);

/// A file, or a member of an archive.
#[derive(Debug)]
pub(crate) struct Recording {
    path: String,
    member: Option<(u64, u64)>,
    /// Its bytes; none if it is not there.
    pub(crate) size: Option<u64>,
    /// How many references name it.
    pub(crate) uses: u32,
    /// Changes whenever the file does.
    stamp: Option<u128>,
    /// None if it cannot be read.
    content: OnceLock<Option<u128>>,
}

/// Every recording of a build.
#[derive(Debug)]
pub(crate) struct Recordings {
    all: Vec<Recording>,
    /// For each input of references, each row's place in `all`.
    places: HashMap<usize, Vec<Option<u32>>>,
    /// Cache entries that are not on the disk yet.
    unsaved: Mutex<Vec<[u128; 2]>>,
}

impl Recordings {
    /// Finds the recordings in the `wanted` columns, and looks their hashes up in the cache.
    pub(crate) fn find(inputs: &RecordBatch, wanted: &[usize], store: Option<&Store>) -> Self {
        let (mut all, mut places, mut known) =
            (Vec::<Recording>::new(), HashMap::new(), HashMap::new());
        for (input, column) in wanted
            .iter()
            .filter_map(|&input| Some((input, AudioColumn::new(inputs.column(input))?)))
        {
            let place = |row| {
                let audio = column.get(row)?;
                let member = audio.offset.zip(audio.size);
                let place = *known.entry((audio.path, member)).or_insert_with_key(|(path, _)| {
                    all.push(Recording {
                        path: path.to_string(),
                        member,
                        size: None,
                        uses: 0,
                        stamp: None,
                        content: OnceLock::new(),
                    });
                    all.len() - 1
                });
                all[place].uses += 1;
                Some(place as u32)
            };
            places.insert(input, (0..inputs.num_rows()).map(place).collect());
        }
        let bytes =
            store.and_then(|store| fs::read(store.own_path(CACHE)).ok()).unwrap_or_default();
        let entries = bytes
            .chunks_exact(size_of::<[u128; 2]>())
            .map(bytemuck::pod_read_unaligned::<[u128; 2]>);
        let cache: HashMap<_, _> = entries.map(|[stamp, content]| (stamp, content)).collect();
        all.par_iter_mut().for_each(|recording| recording.look_up(&cache));
        Self { all, places, unsaved: Mutex::default() }
    }

    /// The recording that an input names in a row, and its place in the order of first mention.
    pub(crate) fn at(&self, input: usize, row: usize) -> Option<(u32, &Recording)> {
        let place = self.places.get(&input)?[row]?;
        Some((place, &self.all[place as usize]))
    }

    /// The hash of a recording's bytes, which reads it unless the cache has it.
    pub(crate) fn content(&self, recording: &Recording) -> u128 {
        let content = recording.content.get_or_init(|| {
            let content = recording.hash().ok()?;
            self.unsaved().extend(recording.stamp.map(|stamp| [stamp, content]));
            Some(content)
        });
        // Decoding will say what is wrong with such a file. Once it is mended, its key will differ.
        content.unwrap_or_else(|| {
            xxh3_128(format!("unreadable {} {:?}", recording.path, recording.member).as_bytes())
        })
    }

    /// Adds the hashes made since the last call to the cache.
    pub(crate) fn save_new(&self, store: &Store) -> Result<()> {
        let entries = std::mem::take(&mut *self.unsaved());
        let path = store.own_path(CACHE);
        let append = || {
            File::options()
                .append(true)
                .create(true)
                .open(&path)?
                .write_all(bytemuck::cast_slice(&entries))
        };
        append().map_err(BuildError::io(&path))
    }

    /// Rewrites the cache once it is mostly stale, or if a write to it was cut short.
    pub(crate) fn prune_cache(&self, store: &Store) -> Result<()> {
        let path = store.own_path(CACHE);
        let (size, entry) =
            (path.metadata().map_or(0, |file| file.len() as usize), size_of::<[u128; 2]>());
        if size.is_multiple_of(entry) && size <= 2 * self.all.len() * entry {
            return Ok(());
        }
        let entry = |recording: &Recording| Some([recording.stamp?, (*recording.content.get()?)?]);
        let entries: Vec<_> = self.all.iter().filter_map(entry).collect();
        Ok(write_durably(&path, bytemuck::cast_slice(&entries))?)
    }

    fn unsaved(&self) -> MutexGuard<'_, Vec<[u128; 2]>> {
        self.unsaved.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Recording {
    /// Whether its hash can be had without reading it.
    pub(crate) fn is_hashed(&self) -> bool {
        self.content.get().is_some()
    }

    fn look_up(&mut self, cache: &HashMap<u128, u128>) {
        let Ok(file) = Path::new(&self.path).metadata() else { return };
        self.size = Some(self.member.map_or(file.len(), |(_, size)| size));
        self.stamp = self.stamp_of(&file);
        self.content = self
            .stamp
            .and_then(|stamp| cache.get(&stamp))
            .map_or_else(OnceLock::new, |&content| Some(content).into());
    }

    /// The change time and the inode catch a copy that kept the size and the modification time.
    fn stamp_of(&self, file: &Metadata) -> Option<u128> {
        let changed = UNIX_EPOCH
            + Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
        let facts =
            (&self.path, self.member, file.len(), file.modified().ok(), changed, file.ino());
        (SystemTime::now() > changed + SETTLED).then(|| xxh3_128(format!("{facts:?}").as_bytes()))
    }

    fn hash(&self) -> io::Result<u128> {
        // A pipe or a device would never end.
        if !Path::new(&self.path).is_file() {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        let (offset, size) = self.member.unwrap_or((0, u64::MAX));
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(offset))?;
        let (mut bytes, mut hasher, mut buffer) =
            (file.take(size), Xxh3Default::new(), [0; 64 << 10]);
        loop {
            match bytes.read(&mut buffer)? {
                0 => return Ok(hasher.digest128()),
                read => hasher.update(&buffer[..read]),
            }
        }
    }
}
