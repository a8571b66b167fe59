//! A tokio runtime for blocking callers.

use std::sync::OnceLock;

use tokio::runtime::Builder;
use tokio::task::JoinHandle;

/// Query planning recurses deeply, especially in debug builds.
const STACK_BYTES: usize = 16 << 20;

/// Lance reads files on tokio's blocking threads, of which a random read of a table would start
/// over a hundred. The allocator keeps tens of megabytes for each.
const MAX_BLOCKING_THREADS: usize = 16;

/// A tokio runtime that starts at its first use.
#[derive(Debug)]
pub struct Runtime {
    name: &'static str,
    threads: Option<usize>,
    started: OnceLock<tokio::runtime::Runtime>,
}

impl Runtime {
    /// A runtime with `threads` threads (by default one per core) that are named `name`.
    pub const fn new(name: &'static str, threads: Option<usize>) -> Self {
        Self { name, threads, started: OnceLock::new() }
    }

    /// Waits for a future. Unlike tokio's `block_on`, this may be called inside another runtime.
    pub fn block_on<F: Future>(&self, future: F) -> F::Output {
        let _entered = self.start().enter();
        pollster::block_on(tokio::task::unconstrained(Box::pin(future)))
    }

    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
        self.start().spawn(task)
    }

    fn start(&self) -> &tokio::runtime::Runtime {
        self.started.get_or_init(|| {
            let mut builder = Builder::new_multi_thread();
            builder.enable_all().thread_name(self.name).thread_stack_size(STACK_BYTES);
            builder.max_blocking_threads(MAX_BLOCKING_THREADS);
            if let Some(threads) = self.threads {
                builder.worker_threads(threads);
            }
            builder.build().expect("the system starts threads")
        })
    }
}
