//! What the driver and the workers of a cluster must agree on.

use wavefeed_udfs::FUNCTIONS;
use xxhash_rust::xxh3::xxh3_64;

/// Increment this with any change to a work directory's files or to how keys are computed.
const PROTOCOL: u32 = 5;

/// A worker takes this many shards per thread, so that one computes while another waits for fsync.
pub(crate) const SLOTS_PER_THREAD: usize = 2;

/// The version that all processes of a cluster must match: the release and each built-in
/// function's version. A worker compares users' functions for each build.
pub fn cluster_version() -> String {
    let functions: Vec<_> =
        FUNCTIONS.iter().map(|function| (function.name, function.version())).collect();
    let hash = xxh3_64(format!("{PROTOCOL} {functions:?}").as_bytes());
    format!("{}+{:08x}", env!("CARGO_PKG_VERSION"), hash as u32)
}
