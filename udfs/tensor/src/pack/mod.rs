//! The pack format. A pack is a file of concatenated payloads, each followed by the index of its
//! blocks. It has no header: a dataset's table holds the location and the checksum of each payload.

mod block_reader;
mod blocks;
mod cache;
mod checked;
mod damage;
mod files;
mod in_place;
mod large_read;
mod location;
mod payload;
mod reader;
mod writer;

pub use cache::DiskCache;
pub use damage::Damaged;
pub use files::{Fetched, Prefetched};
pub use in_place::InPlace;
pub use large_read::LargeRead;
pub(crate) use location::Checksum;
pub use location::{Location, PackId};
pub use payload::Payload;
pub use reader::Packs;
pub use writer::{PackWriter, PayloadWriter, WriteError};
