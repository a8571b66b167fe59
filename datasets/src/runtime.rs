//! The one runtime that moves data for Lance and DataFusion.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    // Plans recurse deeply, most of all in a build that is not optimised.
    let mut builder = Builder::new_multi_thread();
    builder.enable_all().thread_name("wavefeed-io").thread_stack_size(16 << 20);
    builder.build().expect("the system starts threads")
});

/// Waits for a future. Unlike tokio's own `block_on`, it may be called from a caller's runtime.
pub fn block_on<F: Future>(future: F) -> F::Output {
    let _entered = RUNTIME.enter();
    futures::executor::block_on(tokio::task::unconstrained(future))
}
