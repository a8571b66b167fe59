//! Files on a disk or in an S3 bucket, behind one blocking interface.
//!
//! A path that begins with `s3://` names an object, and a folder in a bucket is a prefix of at
//! least one key. Every other crate accesses manifests, audio and datasets through this crate, so
//! it also [confines](confine) workers and detects an [`Outage`].

mod block;
mod concurrent;
mod confine;
mod copies;
mod direct;
mod folders;
mod inflate;
mod info;
mod lock;
mod mapped;
mod mutex;
mod os;
mod outage;
mod path;
mod read;
mod runtime;
mod s3;
mod write;

pub use concurrent::{concurrently, spawn_request, try_concurrently};
pub use confine::{check_allowed, confine};
pub use copies::Copies;
pub use folders::{Entry, list, walk};
pub use info::{FileInfo, Kind, exists, first_file, info, is_file, is_folder, kind, modified};
pub use lock::{Access, Lock};
pub use mapped::{MapGuard, Mapped};
pub use mutex::locked;
pub use os::{open_limit, raise_open_limit, will_read};
pub use outage::{Outage, OutageWatch, UnlessOutage};
pub use path::{absolute, check_url, is_remote, refuse_credentials, resolved, within};
pub use read::{File, read};
pub use runtime::Runtime;
pub use s3::{lance_params, lance_uri, scrub};
pub use write::{
    NewFile, can_hard_link, ensure_exists, remove, remove_folder, sync, sync_file_system, write,
    write_durably, write_synced,
};
