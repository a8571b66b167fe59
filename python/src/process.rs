//! Living inside a Python process, which may fork, and may get a Ctrl-C at any moment.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;
use std::{mem, process, thread};

use pyo3::prelude::*;

use crate::errors::ForkError;

/// The longest that a wait goes without a look at Python's signals.
pub(crate) const TICK: Duration = Duration::from_millis(50);

/// The process that first used the engine, or 0.
static OWNER: AtomicU32 = AtomicU32::new(0);

fn is_owner() -> bool {
    let own = process::id();
    OWNER.compare_exchange(0, own, Relaxed, Relaxed).err().is_none_or(|owner| owner == own)
}

/// Comes before any use of the engine. A fork copies its locks and queues but not its threads, so
/// a child that went on would wait for ever.
pub(crate) fn claim() -> PyResult<()> {
    is_owner().then_some(()).ok_or_else(|| {
        ForkError::new_err(
            "this process was forked from one that had used wavefeed, whose threads do not survive \
             a fork; start processes with the 'spawn' method, and loop over a feed directly, not \
             through DataLoader workers",
        )
    })
}

/// A part of the engine, which a forked child neither uses nor drops.
pub(crate) struct Unforked<T>(Option<T>);

impl<T> Unforked<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Some(value))
    }

    pub(crate) fn get(&self) -> PyResult<&T> {
        claim()?;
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

/// Runs `work` on a thread while this one lets go of the GIL and watches for signals. On Ctrl-C
/// the work is left to finish unheard.
pub(crate) fn interruptibly<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> PyResult<T> + Send + 'static,
) -> PyResult<T> {
    watch(py, work, || Ok(()))
}

/// As [`interruptibly`], with a call at every tick and at the end.
pub(crate) fn watch<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> PyResult<T> + Send + 'static,
    mut tick: impl FnMut() -> PyResult<()>,
) -> PyResult<T> {
    claim()?;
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
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            Err(RecvTimeoutError::Disconnected) => {
                resume_unwind(worker.join().expect_err("only a panic sends nothing"))
            }
        }
    }
}
