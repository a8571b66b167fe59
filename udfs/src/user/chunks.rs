//! A tensor that a user's function reads one chunk at a time.

use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};

use wavefeed_files::locked;

use super::TensorValue;

/// Consecutive parts of one tensor, of any lengths. They can be read once, during the call.
#[derive(Clone, Debug)]
pub struct Chunks(Arc<Mutex<Option<Receiver<TensorValue>>>>);

/// Ends the chunks when it is dropped, which lets the thread that computes them finish.
struct Closer(Chunks);

impl Chunks {
    pub(crate) fn new(chunks: Receiver<TensorValue>) -> Self {
        Self(Arc::new(Mutex::new(Some(chunks))))
    }

    pub(crate) fn of_one(whole: TensorValue) -> Self {
        let (sender, receiver) = mpsc::channel();
        // The receiver is alive.
        let _ = sender.send(whole);
        Self::new(receiver)
    }

    /// Passes the chunks to `consume`, and then ends them even if it has kept a copy.
    pub(crate) fn lend<T>(self, consume: impl FnOnce(Self) -> T) -> T {
        let _closer = Closer(self.clone());
        consume(self)
    }
}

impl Drop for Closer {
    fn drop(&mut self) {
        locked(&self.0.0).take();
    }
}

impl Iterator for Chunks {
    type Item = TensorValue;

    fn next(&mut self) -> Option<TensorValue> {
        locked(&self.0).as_ref()?.recv().ok()
    }
}

impl PartialEq for Chunks {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
