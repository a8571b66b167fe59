//! The engine's feed, shared between a Python loop and its prefetch thread.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::task::Poll;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use wavefeed::{State, Tail};

use crate::batch;
use crate::errors::{FeedError, raise};
use crate::options::to_json;
use crate::process::{TICK, Unforked, check_interrupts, check_not_forked, enter};

/// Each loop over the feed has a number, so that an old iterator that Python has not collected yet
/// cannot disturb a newer one.
#[pyclass(frozen, module = "wavefeed._wavefeed")]
pub(crate) struct Feed {
    shared: Unforked<Mutex<Shared>>,
    current_loop: AtomicU64,
    columns_with_nulls: Vec<String>,
    /// The option `tail`, as Python spells it.
    #[pyo3(get)]
    tail: String,
}

struct Shared {
    feed: wavefeed::Feed,
    looping: bool,
}

impl Feed {
    pub(crate) fn new(feed: wavefeed::Feed, tail: Option<Tail>) -> Self {
        let tail = format!("{:?}", tail.unwrap_or(Tail::Even)).to_lowercase();
        let columns_with_nulls = feed.columns_with_nulls();
        let shared = Unforked::new(Mutex::new(Shared { feed, looping: false }));
        Self { shared, current_loop: AtomicU64::new(0), columns_with_nulls, tail }
    }

    /// Runs `work` with the feed locked and the GIL released.
    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Shared) -> PyResult<T> + Send,
    ) -> PyResult<T> {
        let shared = self.shared.get()?;
        enter(|| py.detach(|| work(&mut shared.lock().unwrap_or_else(PoisonError::into_inner))))
    }

    fn retire_loop(&self) -> u64 {
        self.current_loop.fetch_add(1, Relaxed) + 1
    }
}

#[pymethods]
impl Feed {
    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        self.with(py, |shared| Ok(shared.feed.len()))
    }

    fn remaining(&self, py: Python<'_>) -> PyResult<usize> {
        self.with(py, |shared| Ok(shared.feed.remaining()))
    }

    /// Returns the rank and the world size, with any missing value taken from the environment.
    fn set_ranks(
        &self,
        py: Python<'_>,
        rank: Option<usize>,
        world_size: Option<usize>,
    ) -> PyResult<(usize, usize)> {
        self.with(py, |shared| {
            shared.feed.set_ranks(rank, world_size).map_err(raise::<FeedError>)?;
            Ok(shared.feed.ranks())
        })
    }

    /// Starts a loop, and returns its number.
    fn begin(&self, py: Python<'_>) -> PyResult<u64> {
        self.with(py, |shared| {
            shared.feed.begin();
            shared.looping = true;
            Ok(self.retire_loop())
        })
    }

    /// Raises an error unless this loop is the current one.
    fn check(&self, number: u64) -> PyResult<()> {
        check_not_forked()?;
        (number == self.current_loop.load(Relaxed)).then_some(()).ok_or_else(|| {
            FeedError::new_err(
                "a feed serves one loop at a time, and this one was ended by a newer loop, \
                 set_epoch or load_state_dict; make a second feed for a second loop",
            )
        })
    }

    /// The loop's next batch, or `None` once the loop has ended.
    fn next<'py>(&self, py: Python<'py>, number: u64) -> PyResult<Option<Bound<'py, PyDict>>> {
        loop {
            let answer = self.with(py, |Shared { feed, looping }| {
                self.check(number)?;
                if *looping && !feed.wait(TICK) {
                    return Ok(Poll::Pending);
                }
                let batch = looping.then(|| feed.next_batch()).flatten();
                *looping = matches!(batch, Some(Ok(_)));
                batch.transpose().map(Poll::Ready).map_err(raise::<FeedError>)
            })?;
            match answer {
                Poll::Ready(batch) => {
                    let convert = |batch| batch::to_dict(py, batch, &self.columns_with_nulls);
                    return enter(|| batch.map(convert).transpose());
                }
                Poll::Pending => check_interrupts(py)?,
            }
        }
    }

    /// Ends the loop if it is still the current one. Finalisers call this, so it never raises.
    fn end(&self, py: Python<'_>, number: u64) {
        let _ = self.with(py, |shared| {
            self.check(number)?;
            shared.feed.end();
            shared.looping = false;
            Ok(())
        });
    }

    fn set_epoch(&self, py: Python<'_>, epoch: u64) -> PyResult<()> {
        self.with(py, |shared| {
            shared.feed.set_epoch(epoch);
            self.retire_loop();
            Ok(())
        })
    }

    fn state(&self, py: Python<'_>) -> PyResult<String> {
        self.with(py, |shared| to_json(&shared.feed.state()))
    }

    fn load_state(&self, py: Python<'_>, json: &str) -> PyResult<()> {
        let state: State = serde_json::from_str(json).map_err(|error| {
            FeedError::new_err(format!("this did not come from a feed's state_dict(): {error}"))
        })?;
        self.with(py, |shared| {
            shared.feed.load_state(&state).map_err(raise::<FeedError>)?;
            self.retire_loop();
            Ok(())
        })
    }

    fn stats(&self, py: Python<'_>) -> PyResult<String> {
        self.with(py, |shared| to_json(&shared.feed.stats()))
    }
}
