//! Tells recordings apart by their bytes.

use std::collections::HashMap;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::Path;

use wavefeed_files::{self as files, File, Outage, UnlessOutage};
use wavefeed_tensor::AudioRef;
use xxhash_rust::xxh3::Xxh3Default;

use super::embedded::Embedded;

/// Stored splits depend on this number.
const EXCERPT_BYTES: u64 = 16 << 10;

/// How much of a recording a digest covers, beside its size.
#[derive(Clone, Copy, Debug)]
enum Cover {
    /// Some bytes from the middle, where recordings are least likely to be silent.
    Excerpt,
    Whole,
}

/// A hash of the size and some bytes of the recording that a reference names.
pub(crate) fn excerpt_digest(audio: &AudioRef<'_>) -> io::Result<u128> {
    digest(audio, Cover::Excerpt, &Embedded::default())
}

/// A hash for each of these distinct recordings, equal exactly where their bytes are; none for one
/// that cannot be read. Only those that agree in size and in an excerpt are read whole.
pub fn identify_recordings(recordings: &[AudioRef<'_>]) -> Result<Vec<Option<u128>>, Outage> {
    let embedded = Embedded::default();
    let is_remote = recordings.iter().any(|audio| files::is_remote(Path::new(&*audio.path)));
    let excerpts = files::try_concurrently(recordings, is_remote, |audio| {
        digest(audio, Cover::Excerpt, &embedded).ok_unless_outage()
    })?;
    let mut counts = HashMap::new();
    excerpts.iter().flatten().for_each(|&excerpt| *counts.entry(excerpt).or_insert(0usize) += 1);
    let recordings: Vec<_> = recordings.iter().zip(excerpts).collect();
    files::try_concurrently(&recordings, is_remote, |&(audio, excerpt)| {
        match excerpt.map(|excerpt| counts[&excerpt]) {
            None | Some(1) => Ok(excerpt),
            _ => digest(audio, Cover::Whole, &embedded).ok_unless_outage(),
        }
    })
}

fn digest(audio: &AudioRef<'_>, cover: Cover, embedded: &Embedded) -> io::Result<u128> {
    if let Some((column, row)) = audio.member.zip(audio.row) {
        let bytes = embedded.read(&audio.path, column, row)?;
        return hash(bytes.len() as u64, Cursor::new(bytes), cover);
    }
    let file = File::open_member(Path::new(&*audio.path), audio.offset.zip(audio.size))?;
    hash(file.size(), file, cover)
}

fn hash(size: u64, mut bytes: impl Read + Seek, cover: Cover) -> io::Result<u128> {
    let length = match cover {
        Cover::Excerpt => size.min(EXCERPT_BYTES),
        Cover::Whole => size,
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
