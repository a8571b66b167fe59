//! Maintenance commands: restore, tag, diff, verify and gc.

mod diff;
mod gc;
mod in_use;
mod repack;
mod verify;

use std::path::Path;

use wavefeed_tensor::TENSOR;

use crate::error::Result;
use crate::{Action, Progress, Snapshot, Store};

pub use diff::{Change, Diff, diff};
pub use gc::{GcOptions, GcReport, gc};
pub use verify::{Damage, Verification, verify};

/// Commits an earlier version again as the newest, with its recipe and sources, and returns the new
/// version number. No payload is copied, and the versions in between are kept.
pub fn restore(dataset: &Path, version: &str, progress: &Progress) -> Result<u64> {
    let writer = progress.lock(&Store::open(dataset)?)?;
    let earlier = writer.store().at(Some(version))?;
    Ok(writer.commit(earlier.contents()?, Action::Restore(&earlier))?.version())
}

/// Tags a version, the newest by default, and returns its number. `gc` keeps tagged versions.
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

fn tensor_columns(version: &Snapshot) -> Vec<&str> {
    let tensors = version.schema().fields().iter().filter(|field| *field.data_type() == TENSOR);
    tensors.map(|field| field.name().as_str()).collect()
}
