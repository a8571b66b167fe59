//! Remembers what users' functions have returned while [`run_rows`](crate::run_rows) looks for the
//! bad rows of a batch, so that a model does not compute a row twice.
//!
//! DataFusion evaluates a program on the calling thread and cannot pass state to a function, so
//! the state is thread-local.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::Hash;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use xxhash_rust::xxh3::Xxh3;

use crate::Fatal;

/// What a function gave for one row.
#[derive(Clone, Debug)]
pub(super) enum Outcome {
    /// An array of one value.
    Value(ArrayRef),
    Rejected(String),
    Fatal(Fatal),
}

/// A function's name, its arguments, and the outcome of each row that has one.
type Call = (String, Vec<ArrayRef>, Vec<Option<Outcome>>);

#[derive(Default)]
struct Memo {
    /// Their arguments are hashed only if a row fails.
    calls: Vec<Call>,
    by_arguments: HashMap<u128, Outcome>,
    is_probing: bool,
}

thread_local! {
    static MEMO: RefCell<Option<Memo>> = const { RefCell::new(None) };
}

/// While this exists, the calls on this thread are remembered. It holds the memo of any enclosing
/// batch, because a waiting rayon thread may start another batch.
pub(crate) struct Attempts(Option<Memo>);

impl Attempts {
    pub(crate) fn begin() -> Self {
        Self(MEMO.replace(Some(Memo::default())))
    }

    /// Makes the outcomes so far available to the next attempts. While `is_probing`, a call with
    /// no remembered outcome fails with [`Error::Deferred`](crate::Error::Deferred).
    pub(crate) fn retry(&self, is_probing: bool) {
        with_memo(|memo| {
            memo.is_probing = is_probing;
            for (function, columns, outcomes) in memo.calls.drain(..) {
                let known =
                    outcomes.into_iter().enumerate().filter_map(|(row, it)| Some((row, it?)));
                memo.by_arguments
                    .extend(known.map(|(row, it)| (key(&function, &columns, row), it)));
            }
        });
    }
}

impl Drop for Attempts {
    fn drop(&mut self) {
        MEMO.set(self.0.take());
    }
}

pub(super) fn is_probing() -> bool {
    with_memo(|memo| memo.is_probing).unwrap_or(false)
}

pub(super) fn recall(function: &str, columns: &[ArrayRef], row: usize) -> Option<Outcome> {
    with_memo(|memo| match memo.by_arguments.is_empty() {
        true => None,
        false => memo.by_arguments.get(&key(function, columns, row)).cloned(),
    })?
}

pub(super) fn remember(function: String, columns: &[ArrayRef], outcomes: &[Option<Outcome>]) {
    with_memo(|memo| memo.calls.push((function, columns.to_vec(), outcomes.to_vec())));
}

fn with_memo<T>(action: impl FnOnce(&mut Memo) -> T) -> Option<T> {
    MEMO.with_borrow_mut(|memo| memo.as_mut().map(action))
}

fn key(function: &str, columns: &[ArrayRef], row: usize) -> u128 {
    let mut hasher = Xxh3::new();
    function.hash(&mut hasher);
    columns.iter().for_each(|column| hash_value(column, row, &mut hasher));
    hasher.digest128()
}

fn hash_value(array: &ArrayRef, row: usize, hasher: &mut Xxh3) {
    array.is_null(row).hash(hasher);
    match array.data_type() {
        _ if array.is_null(row) => {}
        DataType::BinaryView => array.as_binary_view().value(row).hash(hasher),
        DataType::List(_) => {
            let items = array.as_list::<i32>().value(row);
            items.len().hash(hasher);
            (0..items.len()).for_each(|item| hash_value(&items, item, hasher));
        }
        _ => array_value_to_string(array, row).ok().hash(hasher),
    }
}
