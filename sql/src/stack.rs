//! Runs recursive query traversals on a large stack, whatever thread the caller is on.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::{Result, SqlError};

/// Enough to plan the deepest allowed query in an unoptimised build. Only the pages that are
/// touched take memory.
const STACK_BYTES: usize = 128 << 20;

/// Runs work that recurses over a query, with `extra` bytes of stack on top of [`STACK_BYTES`].
pub(crate) fn with_large_stack<T>(extra: usize, work: impl FnOnce() -> Result<T>) -> Result<T> {
    // sqlparser and DataFusion switch to a new stack when the current one runs low, but their
    // default margin is smaller than one step of a traversal in a lightly optimised build.
    recursive::set_minimum_stack_size(2 << 20);
    recursive::set_stack_allocation_size(32 << 20);
    let guarded = || catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err(SqlError::Crashed));
    stacker::maybe_grow(STACK_BYTES / 2 + extra, STACK_BYTES + extra, guarded)
}
