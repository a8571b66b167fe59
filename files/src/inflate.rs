//! Reads a compressed member of a zip archive.

use std::io::{self, ErrorKind, Read};

use flate2::CrcReader;
use flate2::read::DeflateDecoder;

use crate::File;

/// A deflate stream has no random access, so a member is held in memory whole.
const MAX_INFLATED_BYTES: u64 = 1 << 30;

impl File {
    /// Inflates this byte range, and checks the result against the archive's size and checksum.
    pub fn inflate(self, size: u64, crc32: u32) -> io::Result<Vec<u8>> {
        if size > MAX_INFLATED_BYTES {
            return Err(io::Error::other(
                "it is past the limit of 1 GiB for a compressed member; unpack the archive",
            ));
        }
        let (watch, mut bytes) = (self.watch(), Vec::new());
        let mut reader = CrcReader::new(DeflateDecoder::new(self).take(size));
        let read = reader.read_to_end(&mut bytes);
        watch.check()?;
        if read.is_err() || bytes.len() as u64 != size || reader.crc().sum() != crc32 {
            let problem = "the compressed member is damaged; copy the archive again";
            return Err(io::Error::new(ErrorKind::InvalidData, problem));
        }
        Ok(bytes)
    }
}
