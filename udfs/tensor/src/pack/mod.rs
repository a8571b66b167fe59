//! The pack format. A pack is a file of concatenated payloads, with no header or index: a dataset's
//! table holds the location and the checksum of each payload.

mod cache;
mod damage;
mod location;
mod reader;
mod writer;

pub use cache::DiskCache;
pub use damage::Damaged;
pub use location::{Checksum, Location, PackId, Payload};
pub use reader::{Packs, Prefetched};
pub use writer::{PackWriter, PayloadWriter, WriteError};
