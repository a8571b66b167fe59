//! Keeps the engine safe in a Python process, which may fork, exit or get a Ctrl-C at any moment.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe, resume_unwind};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;
use std::{mem, process, thread};

use pyo3::exceptions::PySystemExit;
use pyo3::prelude::*;
use wavefeed::cli::{DEFECT, silence_panics};

use crate::errors::{Error, ForkError};

/// How often a blocking call checks Python's signals.
pub(crate) const TICK: Duration = Duration::from_millis(50);

/// The exit status after Ctrl-C.
const INTERRUPTED: u8 = 130;

/// The process that first used the engine, or 0.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Whether the interpreter has begun to exit.
static EXITING: AtomicBool = AtomicBool::new(false);

/// The number of calls of [`enter`] in progress.
static CALLS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// Whether this is the thread that runs the interpreter's exit.
    static RUNS_EXIT: Cell<bool> = const { Cell::new(false) };
}

/// Keeps panics off stderr, since [`enter`] reports them, and registers [`before_exit`].
pub(crate) fn prepare(module: &Bound<'_, PyModule>) -> PyResult<()> {
    silence_panics();
    let hook = wrap_pyfunction!(before_exit, module)?;
    module.py().import("atexit")?.call_method1("register", (hook,)).map(drop)
}

/// Waits for every other thread to leave this module. During exit, Python ends a daemon thread that
/// asks for the GIL by unwinding its stack, which aborts the process if Rust code is on that stack.
/// A user's function may take long to return, so Ctrl-C during the wait ends the process at once.
#[pyfunction]
fn before_exit(py: Python<'_>) -> PyResult<()> {
    RUNS_EXIT.set(true);
    EXITING.store(true, SeqCst);
    // A forked child inherits the count of calls, but not the threads that would lower it.
    while is_owner() && CALLS.load(SeqCst) > 0 {
        py.detach(|| thread::sleep(Duration::from_millis(1)));
        if py.check_signals().is_err() {
            py.import("os")?.call_method1("_exit", (INTERRUPTED,))?;
        }
    }
    Ok(())
}

/// Ends a daemon thread, silently, once the interpreter has begun to exit.
fn check_exit() -> PyResult<()> {
    if EXITING.load(SeqCst) && !RUNS_EXIT.get() { Err(PySystemExit::new_err(())) } else { Ok(()) }
}

/// Raises an error on a signal or at interpreter exit. Blocking calls run this every [`TICK`].
pub(crate) fn check_interrupts(py: Python<'_>) -> PyResult<()> {
    check_exit()?;
    py.check_signals()
}

/// Wraps every call that releases the GIL or uses the engine: checks for a fork and for exit, and
/// turns a panic into an exception.
pub(crate) fn enter<T>(call: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    check_not_forked()?;
    CALLS.fetch_add(1, SeqCst);
    let result = panic::catch_unwind(AssertUnwindSafe(|| check_exit().and_then(|()| call())));
    CALLS.fetch_sub(1, SeqCst);
    result.unwrap_or_else(|_| Err(Error::new_err(DEFECT)))
}

fn is_owner() -> bool {
    let own = process::id();
    OWNER.compare_exchange(0, own, Relaxed, Relaxed).err().is_none_or(|owner| owner == own)
}

/// Fails in a child that was forked after the engine was used. A fork copies the engine's locks and
/// queues but not its threads, so the child would deadlock.
pub(crate) fn check_not_forked() -> PyResult<()> {
    is_owner().then_some(()).ok_or_else(|| {
        ForkError::new_err(
            "this process was forked from one that had used wavefeed, whose threads do not survive \
             a fork; start processes with the 'spawn' method, and loop over a feed directly, not \
             through DataLoader workers",
        )
    })
}

/// An engine object that a forked child must neither use nor drop.
pub(crate) struct Unforked<T>(Option<T>);

impl<T> Unforked<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Some(value))
    }

    pub(crate) fn get(&self) -> PyResult<&T> {
        check_not_forked()?;
        Ok(self.0.as_ref().expect("only `drop` takes the value"))
    }
}

impl<T> Drop for Unforked<T> {
    fn drop(&mut self) {
        if !is_owner() {
            mem::forget(self.0.take());
        }
    }
}

/// Runs `work` on another thread while this one releases the GIL and checks for signals. On Ctrl-C
/// the work continues in the background, and its result is dropped.
pub(crate) fn interruptibly<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> PyResult<T> + Send + 'static,
) -> PyResult<T> {
    watch(py, work, || Ok(()))
}

/// As [`interruptibly`], and calls `tick` every [`TICK`] and at the end.
pub(crate) fn watch<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> PyResult<T> + Send + 'static,
    mut tick: impl FnMut() -> PyResult<()>,
) -> PyResult<T> {
    let (sender, mut receiver) = channel();
    // Query plans recurse deeply.
    let worker = thread::Builder::new().stack_size(16 << 20).spawn(move || {
        let _ = sender.send(work());
    })?;
    loop {
        let waiting = &mut receiver;
        let answer = py.detach(move || waiting.recv_timeout(TICK));
        tick()?;
        match answer {
            Ok(result) => return result,
            Err(RecvTimeoutError::Timeout) => check_interrupts(py)?,
            Err(RecvTimeoutError::Disconnected) => {
                resume_unwind(worker.join().expect_err("only a panic sends nothing"))
            }
        }
    }
}
