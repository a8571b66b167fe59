//! A dataset on disk: a small Lance table, the packs that its tensors point into, and its history.
//!
//! `docs/format.md` describes the files.

mod attachments;
mod by_id;
mod checkpoint;
mod columns;
mod contents;
mod digest;
mod error;
mod file_hash;
mod hash_cache;
mod history;
pub mod ipc;
mod key;
mod layout;
mod locks;
mod maintenance;
mod manifests;
mod parts;
mod progress;
mod record;
mod referenced;
mod rejects;
mod runtime;
mod sections;
mod snapshot;
mod stage_cells;
mod store;
mod summary;
mod survey;
mod table;
mod tags;
mod writer;

pub use attachments::Attachment;
pub use by_id::ById;
pub use checkpoint::Checkpoint;
pub use columns::{LOCATION, check_column, is_hidden, key_column, storable};
pub use contents::{Contents, ids};
pub use digest::hash_rows;
pub use error::{At, IfReadable, StoreError};
pub use file_hash::{Member, hash_content, hash_file, stamp};
pub use hash_cache::{CachedHashes, HashCache, marked};
pub use history::Version;
pub use key::{CellKey, KEY, formula_hash};
pub use locks::Contributor;
pub use maintenance::{
    Change, Damage, Diff, GcOptions, GcReport, Verification, diff, gc, restore, tag, untag, verify,
};
pub use progress::{Phase, Progress, Status};
pub use record::{
    AddedColumn, Origin, Record, RecordedOptions, RecordedSource, Summary, VersionId,
};
pub use referenced::{ReferencedFiles, Relocation, files_table};
pub use rejects::{Reject, rejects_table};
pub use runtime::block_on;
pub use sections::Sections;
pub use snapshot::Snapshot;
pub use stage_cells::StageCells;
pub use store::Store;
pub use writer::{Action, Writer};
