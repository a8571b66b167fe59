//! The plans that a thread used last.

use std::cell::RefCell;
use std::rc::Rc;

const CAPACITY: usize = 16;

/// A few values by key, the most recently used first. Each thread has its own, so none waits.
pub(crate) struct Recent<K, V>(RefCell<Vec<(K, Rc<V>)>>);

impl<K: PartialEq, V> Recent<K, V> {
    pub(crate) const fn new() -> Self {
        Self(RefCell::new(Vec::new()))
    }

    pub(crate) fn get_or_make(&self, key: K, make: impl FnOnce(&K) -> V) -> Rc<V> {
        let mut entries = self.0.borrow_mut();
        match entries.iter().position(|(known, _)| *known == key) {
            Some(found) => entries[..=found].rotate_right(1),
            None => {
                let value = Rc::new(make(&key));
                entries.truncate(CAPACITY - 1);
                entries.insert(0, (key, value));
            }
        }
        Rc::clone(&entries[0].1)
    }
}
