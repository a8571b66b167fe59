//! Identifies the content of a file, or of a member of an archive.

use std::io::{self, Read};
use std::path::Path;

use wavefeed_files::{File, FileInfo};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

/// The offset and size of an archive member; `None` for a whole file.
pub type Member = Option<(u64, u64)>;

/// A hash of a file's path and metadata that changes whenever its content does. `None` if the file
/// was modified too recently for its timestamp to be trusted.
pub fn stamp(path: &Path, member: Member, info: &FileInfo) -> Option<u128> {
    let (offset, size) = member.unwrap_or((0, u64::MAX));
    let path = xxh3_128(path.as_os_str().as_encoded_bytes());
    Some(xxh3_128(bytemuck::cast_slice(&[info.stamp?, path, offset.into(), size.into()])))
}

/// Reads a file or an archive member, and returns the hash of its bytes.
pub fn hash_content(path: &Path, member: Member) -> io::Result<u128> {
    hash_file(File::open_member(path, member)?, |_| false).map(|(hash, _)| hash)
}

/// As [`hash_content`] for an open file. Also returns whether the first bytes read pass `test`.
pub fn hash_file(mut file: File, test: impl Fn(&[u8]) -> bool) -> io::Result<(u128, bool)> {
    let (mut hasher, mut buffer, mut passes) = (Xxh3Default::new(), [0; 64 << 10], None);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok((hasher.digest128(), passes == Some(true))),
            read => {
                passes.get_or_insert_with(|| test(&buffer[..read]));
                hasher.update(&buffer[..read]);
            }
        }
    }
}
