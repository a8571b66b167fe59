//! The runtime on which a process talks to the rest of its cluster.

use wavefeed_files::Runtime;

/// Two threads are enough, because this runtime only sends and receives messages.
pub(super) static RUNTIME: Runtime = Runtime::new("wavefeed-net", Some(2));
