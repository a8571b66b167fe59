//! Content hashes that identify recordings.

use std::collections::HashMap;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::Path;

use wavefeed_files::{self as files, File, Outage, UnlessOutage};
use wavefeed_tensor::AudioRef;
use xxhash_rust::xxh3::Xxh3Default;

use super::embedded::Embedded;
use super::reader::bytes_in_memory;

/// Stored splits depend on this number.
const EXCERPT_BYTES: u64 = 16 << 10;

/// Which bytes of a recording a digest covers, in addition to the recording's size.
#[derive(Clone, Copy, Debug)]
enum Coverage {
    /// Some bytes from the middle, where recordings are least likely to be silent.
    Excerpt,
    Whole,
}

/// A hash of the size and some bytes of the recording that a reference names.
pub(crate) fn excerpt_digest(audio: &AudioRef<'_>) -> io::Result<u128> {
    digest(audio, Coverage::Excerpt, &Embedded::default())
}

/// Hashes distinct recordings so that hashes are equal exactly if the bytes are; `None` if one is
/// unreadable. A recording is read in full only if another has the same size and excerpt.
pub fn identify_recordings(recordings: &[AudioRef<'_>]) -> Result<Vec<Option<u128>>, Outage> {
    let embedded = Embedded::default();
    let is_remote = recordings.iter().any(|audio| files::is_remote(Path::new(&*audio.path)));
    let excerpts = files::try_concurrently(recordings, is_remote, |audio| {
        digest(audio, Coverage::Excerpt, &embedded).ok_unless_outage()
    })?;
    let mut counts = HashMap::new();
    excerpts.iter().flatten().for_each(|&excerpt| *counts.entry(excerpt).or_insert(0usize) += 1);
    let recordings: Vec<_> = recordings.iter().zip(excerpts).collect();
    files::try_concurrently(&recordings, is_remote, |&(audio, excerpt)| {
        match excerpt.map(|excerpt| counts[&excerpt]) {
            None | Some(1) => Ok(excerpt),
            _ => digest(audio, Coverage::Whole, &embedded).ok_unless_outage(),
        }
    })
}

fn digest(audio: &AudioRef<'_>, coverage: Coverage, embedded: &Embedded) -> io::Result<u128> {
    if let Some(bytes) = bytes_in_memory(audio, embedded)? {
        return hash(bytes.len() as u64, Cursor::new(bytes), coverage);
    }
    let file = File::open_member(Path::new(&*audio.path), audio.offset.zip(audio.size))?;
    hash(file.size(), file, coverage)
}

fn hash(size: u64, mut bytes: impl Read + Seek, coverage: Coverage) -> io::Result<u128> {
    let length = match coverage {
        Coverage::Excerpt => size.min(EXCERPT_BYTES),
        Coverage::Whole => size,
    };
    bytes.seek(SeekFrom::Start((size - length) / 2))?;
    let (mut bytes, mut buffer) = (bytes.take(length), [0; 64 << 10]);
    let mut hasher = Xxh3Default::new();
    hasher.update(&size.to_le_bytes());
    loop {
        match bytes.read(&mut buffer)? {
            0 => return Ok(hasher.digest128()),
            read => hasher.update(&buffer[..read]),
        }
    }
}
