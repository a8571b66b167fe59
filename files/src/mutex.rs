//! Locking a mutex whose contents outlive a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a cache or a counter. Ignores poisoning, as a panic cannot leave either half updated.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
