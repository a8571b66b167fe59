//! The one runtime that moves data for Lance and DataFusion.

use wavefeed_files::Runtime;

static RUNTIME: Runtime = Runtime::new("wavefeed-io", None);

/// Waits for a future of Lance or DataFusion.
pub fn block_on<F: Future>(future: F) -> F::Output {
    RUNTIME.block_on(future)
}
