//! The async runtime that does I/O for Lance and DataFusion.

use wavefeed_files::Runtime;

static RUNTIME: Runtime = Runtime::new("wavefeed-io", None);

/// Waits for a future of Lance or DataFusion.
pub fn block_on<F: Future>(future: F) -> F::Output {
    RUNTIME.block_on(future)
}

/// Spawns a future on the current runtime and awaits it. A panic in it propagates to the caller.
pub(crate) async fn spawned<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> T {
    tokio::spawn(work).await.unwrap_or_else(|crash| std::panic::resume_unwind(crash.into_panic()))
}
