//! Work whose first and last steps go in order, and whose middle idle threads share.
//!
//! Rayon will not do: a thread that waited for its helpers would take up another row's work, and
//! hold its own finished row back.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};
use std::{mem, panic, thread};

use wavefeed_files::locked;

/// Maps items, and gives `take` the results in order until it fails. Each thread holds one item at
/// a time. A helper starts whenever one can be taken from `idle`, and goes back there at the end.
pub(super) fn ordered_map<T, U, E: Send>(
    items: impl Iterator<Item = T> + Send,
    map: impl Fn(T) -> U + Sync,
    take: impl FnMut(U) -> Result<(), E> + Send,
    idle: &AtomicUsize,
) -> Result<(), E> {
    // `take` passes from the holder of each item to that of the next. A failure or a panic drops
    // it, which ends all that wait.
    let (pass, turn) = mpsc::channel();
    let _ = pass.send(take);
    let queue = Mutex::new((items, turn));
    let draw = || {
        let (items, last_turn) = &mut *locked(&queue);
        let (pass, next_turn) = mpsc::channel();
        Some((items.next()?, mem::replace(last_turn, next_turn), pass))
    };
    let work = |before_each: &mut dyn FnMut()| {
        while let Some((item, turn, pass)) = draw() {
            before_each();
            let mapped = map(item);
            let Ok(mut take) = turn.recv() else { break };
            take(mapped)?;
            let _ = pass.send(take);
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
