//! Files on a disk or in an S3 bucket, behind one blocking interface.
//!
//! A path that begins with `s3://` names an object, and a folder there is a prefix that some object
//! has. Every other crate reaches manifests, audio and datasets through this one, so it is also
//! where a worker is [confined](confine) and where an [`Outage`] is noticed.

mod block;
mod concurrent;
mod confine;
mod facts;
mod folders;
mod lock;
mod os;
mod outage;
mod path;
mod read;
mod runtime;
mod s3;
mod streamed;
mod write;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use concurrent::{concurrently, try_concurrently};
pub use confine::{check_allowed, confine};
pub use facts::{Facts, Kind, exists, facts, first_file, is_file, is_folder, kind, modified};
pub use folders::{Entry, list, walk};
pub use lock::{Access, Lock};
pub use os::{open_limit, raise_open_limit};
pub use outage::{Outage, OutageWatch, UnlessOutage};
pub use path::{absolute, check_url, is_remote, refuse_credentials, resolved, within};
pub use read::{File, read};
pub use runtime::Runtime;
pub use s3::{lance_params, lance_uri, scrub};
pub use write::{
    NewFile, can_hard_link, ensure_exists, remove, remove_folder, sync, write, write_durably,
    write_synced,
};

/// Locks a cache or a counter. A panic elsewhere cannot leave one half changed, so poison is ignored.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
