//! A dataset's history, and keeping its files sound and few.

mod diff;
mod gc;
mod repack;
mod verify;

use std::path::Path;

use crate::error::Result;
use crate::{Action, Progress, Store};

pub use diff::{Change, Diff, diff};
pub use gc::{GcOptions, GcReport, gc};
pub use verify::{Damage, Verification, verify};

/// Makes an earlier version the newest again, with its recipe and sources, and gives the newest
/// version's number. No payload is copied, and the versions between stay.
pub fn restore(dataset: &Path, version: &str, progress: &Progress) -> Result<u64> {
    let writer = progress.lock(&Store::open(dataset)?)?;
    let earlier = writer.store().at(Some(version))?;
    Ok(writer.commit(earlier.contents()?, Action::Restore(&earlier))?.version())
}

/// Names a version, the newest by default, and gives its number. `gc` never drops a tagged version.
pub fn tag(dataset: &Path, name: &str, version: Option<&str>, progress: &Progress) -> Result<u64> {
    let writer = progress.lock(&Store::open(dataset)?)?;
    let version = writer.store().at(version)?;
    version.tag(name)?;
    Ok(version.version())
}

/// Removes a tag.
pub fn untag(dataset: &Path, name: &str, progress: &Progress) -> Result<()> {
    progress.lock(&Store::open(dataset)?)?.store().untag(name)
}
