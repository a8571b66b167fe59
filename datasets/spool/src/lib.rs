//! Tables and maps that move to a temporary file once they are large.
//!
//! The files have no name, so the system removes them however the process ends.

mod ahead;
mod encoding;
mod excerpts;
mod map;
mod scratch;
mod shelf;
mod table;
mod writer;

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray};

pub use ahead::visit_ahead;
pub use excerpts::{Excerpt, ExcerptFile};
pub use map::{Key, SpoolMap};
pub use shelf::Shelved;
pub use table::Spool;
pub use writer::{SpoolWriter, bytes_in};

type Result<T, E = arrow::error::ArrowError> = std::result::Result<T, E>;

/// The most rows that any step holds in memory at once. Tests lower it with `WAVEFEED_PART_ROWS`,
/// so that a few rows make many parts and fragments.
pub fn part_rows() -> usize {
    static ROWS: LazyLock<usize> = LazyLock::new(|| {
        let given = std::env::var("WAVEFEED_PART_ROWS").ok().and_then(|rows| rows.parse().ok());
        given.unwrap_or(1 << 17).clamp(1, 1 << 20)
    });
    *ROWS
}

/// The bytes at which a part of wide rows ends early, and up to which a spool stays in memory.
pub fn part_bytes() -> usize {
    part_rows() << 10
}

/// Copies a view array's values into new buffers, leaving out the bytes that no view refers to.
pub fn compact(column: &ArrayRef) -> ArrayRef {
    match (column.as_binary_view_opt(), column.as_string_view_opt()) {
        (Some(views), _) => Arc::new(views.gc()),
        (_, Some(views)) => Arc::new(views.gc()),
        _ => Arc::clone(column),
    }
}
