//! Prepares the next part of a table while the last is in use.

use std::sync::mpsc::sync_channel;
use std::thread;

/// Visits `prepare(index)` for each index below `count`, in order. Another thread prepares the next
/// one meanwhile.
pub fn visit_ahead<T: Send, E>(
    count: usize,
    prepare: impl Fn(usize) -> T + Sync,
    visit: impl FnMut(T) -> Result<(), E>,
) -> Result<(), E> {
    thread::scope(|scope| {
        let ((sender, prepared), prepare) = (sync_channel(0), &prepare);
        let send_all = move || (0..count).map(prepare).all(|it| sender.send(it).is_ok());
        match count > 1 && thread::Builder::new().spawn_scoped(scope, send_all).is_ok() {
            true => prepared.into_iter().try_for_each(visit),
            false => (0..count).map(prepare).try_for_each(visit),
        }
    })
}
