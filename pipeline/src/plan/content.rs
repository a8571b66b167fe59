//! What a cell's key needs to know about an audio file: its bytes, and the decoder that they need.

use std::io;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wavefeed_files::{Copies, File};
use wavefeed_store::{CachedHashes, Member, hash_file, marked};
use wavefeed_tensor::Deflated;
use wavefeed_udfs::{Decoder, Selection, decoder_of};
use xxhash_rust::xxh3::xxh3_128;

use super::chain;

/// A decoder's index here is stored in the hash cache and sent to workers. Change [`mark`] whenever
/// some file comes to need another decoder, so that every file is examined again.
const DECODERS: [Decoder; 3] = [Decoder::BuiltIn, Decoder::Timeline, Decoder::Ffmpeg];

/// The hash of a file's bytes, and the decoder that its audio needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Content {
    pub(crate) hash: u128,
    /// An index into [`DECODERS`].
    decoder: u8,
}

impl Content {
    /// Reads a file. With `known_hash`, only as much is read as finding the decoder takes. Otherwise
    /// a file in a bucket joins the `copies`, if any are kept.
    pub(crate) fn read(
        copies: Option<&Arc<Copies>>,
        path: &Path,
        member: Member,
        deflated: Option<Deflated>,
        selection: Selection,
        known_hash: Option<u128>,
    ) -> io::Result<Self> {
        let (hash, is_plain) = match known_hash {
            Some(hash) => (hash, false),
            None => {
                let open = || File::open_member(path, member);
                hash_file(
                    copies.map_or_else(open, |it| it.fetch(path, member))?,
                    Decoder::is_plain,
                )?
            }
        };
        let decoder = if is_plain {
            Decoder::BuiltIn
        } else {
            decoder_of(&copies.cloned().unwrap_or_default(), path, member, deflated, selection)?
        };
        Ok(Self { hash, decoder: DECODERS.iter().take_while(|&&it| it != decoder).count() as u8 })
    }

    pub(crate) fn cached(hashes: &CachedHashes, stamp: u128, selection: Selection) -> Option<Self> {
        (0..DECODERS.len() as u8).find_map(|decoder| {
            Some(Self { hash: hashes.with_mark(stamp, mark(selection, decoder))?, decoder })
        })
    }

    pub(crate) fn cache_entry(self, stamp: u128, selection: Selection) -> [u128; 2] {
        [marked(stamp, mark(selection, self.decoder)), self.hash]
    }

    pub(crate) fn needs_ffmpeg(self) -> bool {
        self.decoder() == Decoder::Ffmpeg
    }

    /// The file's part of a cell's key.
    pub(crate) fn key<'a>(self, ffmpeg_version: impl FnOnce() -> Option<&'a str>) -> u128 {
        let decoder = match self.decoder() {
            Decoder::BuiltIn => return self.hash,
            // Release 0.1.0 ignored the timeline, and stored such audio under the plain hash.
            Decoder::Timeline => "timeline".to_owned(),
            Decoder::Ffmpeg => format!("ffmpeg {}", ffmpeg_version().unwrap_or_default()),
        };
        chain(self.hash, xxh3_128(decoder.as_bytes()))
    }

    fn decoder(self) -> Decoder {
        DECODERS.get(usize::from(self.decoder)).copied().unwrap_or(Decoder::Ffmpeg)
    }
}

/// The hash cache's mark for a file. An entry without a mark says nothing about the decoder.
fn mark(selection: Selection, decoder: u8) -> u8 {
    let first = match selection {
        Selection::DefaultStream => 1,
        Selection::AnyStream => 4,
        Selection::Embedded => 7,
    };
    first + decoder
}
