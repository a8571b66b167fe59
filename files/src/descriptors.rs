//! The limit on open files.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Lets this process open as many files as its hard limit allows. Each thread of a build holds
/// about ten, so the usual soft limit of 1,024 would stop a machine with a hundred cores.
pub fn raise_open_limit() {
    let limit = getrlimit(Resource::Nofile);
    // If this is refused, a build that does run out says what to do.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}
