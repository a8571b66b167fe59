//! A parallel map that produces and consumes items in order, and maps them on idle threads.
//!
//! Rayon does not fit: a thread that waits for its helpers would steal another row's work, which
//! delays its own finished row.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};
use std::{mem, panic, thread};

use wavefeed_files::locked;

/// Maps items and passes the results to `consume` in order, until `consume` fails. Each thread
/// holds one item at a time. A helper thread starts whenever the `idle` count can be decremented,
/// and the count is restored at the end.
pub(super) fn ordered_map<T, U, E: Send>(
    items: impl Iterator<Item = T> + Send,
    map: impl Fn(T) -> U + Sync,
    consume: impl FnMut(U) -> Result<(), E> + Send,
    idle: &AtomicUsize,
) -> Result<(), E> {
    // `consume` is sent from the thread of each item to the thread of the next item. An error or a
    // panic drops it, which stops all waiting threads.
    let (pass, turn) = mpsc::channel();
    let _ = pass.send(consume);
    let queue = Mutex::new((items, turn));
    let next_item = || {
        let (items, last_turn) = &mut *locked(&queue);
        let (pass, next_turn) = mpsc::channel();
        Some((items.next()?, mem::replace(last_turn, next_turn), pass))
    };
    let work = |before_each: &mut dyn FnMut()| {
        while let Some((item, turn, pass)) = next_item() {
            before_each();
            let mapped = map(item);
            let Ok(mut consume) = turn.recv() else { break };
            consume(mapped)?;
            let _ = pass.send(consume);
        }
        Ok(())
    };
    thread::scope(|scope| {
        let mut helpers = Vec::new();
        let own = work(&mut || {
            if idle.try_update(Relaxed, Relaxed, |count| count.checked_sub(1)).is_ok() {
                helpers.extend(thread::Builder::new().spawn_scoped(scope, || work(&mut || ())));
            }
        });
        idle.fetch_add(helpers.len(), Relaxed);
        let theirs = helpers.into_iter().map(|helper| helper.join());
        theirs
            .fold(own, |all, one| all.and(one.unwrap_or_else(|cause| panic::resume_unwind(cause))))
    })
}
