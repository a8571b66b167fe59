//! What the driver and the workers of a cluster must agree on.

use wavefeed_udfs::FUNCTIONS;
use xxhash_rust::xxh3::xxh3_64;

/// Raise it with any change to an order's files or to how keys are made.
const PROTOCOL: u32 = 2;

/// A worker takes this many shards for each thread, so that one computes while another is synced.
pub(crate) const SLOTS_PER_THREAD: usize = 2;

/// What every process of a cluster must share: the release, and the version of each function.
pub fn cluster_version() -> String {
    let functions: Vec<_> =
        FUNCTIONS.iter().map(|function| (function.name, function.version())).collect();
    let hash = xxh3_64(format!("{PROTOCOL} {functions:?}").as_bytes());
    format!("{}+{:08x}", env!("CARGO_PKG_VERSION"), hash as u32)
}
