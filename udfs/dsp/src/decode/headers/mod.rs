//! Header parsers for formats with one contiguous run of samples, and checks of their stated sizes.

pub(super) mod aiff;
pub(super) mod au;
pub(super) mod caf;
pub(super) mod sphere;
pub(super) mod wav;

use std::ops::Range;

use super::error::{DecodeError, Result, damaged, truncated};
use super::quirks::is_placeholder;
use super::source::Source;

/// The byte range of samples that start at `start`, and whose header states `stated` bytes.
fn sample_bytes(source: &Source, start: u64, stated: u64) -> Result<Range<u64>> {
    let Some(present) = source.len().checked_sub(start) else {
        return Err(truncated("it ends before its audio begins"));
    };
    if stated != 0 && stated != u64::from(u32::MAX) && stated <= present {
        Ok(start..start + stated)
    } else if is_placeholder(stated) {
        Ok(start..source.len())
    } else {
        Err(truncated(format!("it holds {present} of its {stated} bytes of audio")))
    }
}

/// The error for a required chunk that was not found by a search that stopped at `offset`.
fn missing_chunk(name: &str, offset: u64, source: &Source) -> DecodeError {
    if offset == source.len() {
        damaged(format!("it has no `{name}` chunk"))
    } else {
        truncated(format!("it ends before its `{name}` chunk"))
    }
}
