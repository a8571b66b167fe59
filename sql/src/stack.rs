//! Gives the walks of a query a stack of their own, whatever thread the caller is on.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::{Result, SqlError};

/// Enough to plan the deepest query that is let through, in a build that is not optimised. Only
/// the pages that are touched take memory.
const STACK_BYTES: usize = 128 << 20;

/// Runs work that recurses over a query, with `extra` bytes of stack beyond the usual.
pub(crate) fn with_room<T>(extra: usize, work: impl FnOnce() -> Result<T>) -> Result<T> {
    // sqlparser and DataFusion move to a new stack when little of the old is left, and their idea
    // of little is less than one step of a walk takes in a lightly optimised build.
    recursive::set_minimum_stack_size(2 << 20);
    recursive::set_stack_allocation_size(32 << 20);
    let guarded = || catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err(SqlError::Crashed));
    stacker::maybe_grow(STACK_BYTES / 2 + extra, STACK_BYTES + extra, guarded)
}
