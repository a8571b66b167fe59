"""What Lightning needs to resume a feed exactly.

Lightning counts an epoch's steps itself, and that count is wrong on another number of ranks. It
also skips a loader's saved state once `estimated_stepping_batches` has set the loader up. A loader
gets no reference to the fit loop, so a feed finds the loop on the call stack. Lightning is never
imported.
"""

from __future__ import annotations

import inspect
from typing import Any

# Stack frames to search: enough to reach the fit loop from a feed's method, with room to spare.
DEPTH = 6


def calling_loop(method: str) -> Any:
    """The fit loop, if the feed is being called from the loop's `method`; otherwise None."""
    frame = inspect.currentframe()
    for _ in range(DEPTH):
        if frame is None:
            break
        if frame.f_code.co_name == method:
            loop = frame.f_locals.get("self")
            if hasattr(loop, "_combined_loader_states_to_load"):
                return loop
        frame = frame.f_back
    return None


def is_inside_step(loop: Any) -> bool:
    """Whether the newest batch has yet to be trained on, as after an exception or a signal."""
    count = loop.epoch_loop.batch_progress.current
    return bool(count.ready > count.processed)


def load_skipped_states(loop: Any) -> None:
    """Loads the loaders' saved states, if Lightning skipped that when it set them up."""
    if loop._combined_loader_states_to_load:
        loop._load_combined_loader_states()
        iter(loop._data_fetcher)


def saved_last_step(loop: Any) -> bool:
    """Whether the checkpoint was saved after the last step of an epoch."""
    return bool(loop.epoch_loop.batch_progress.is_last_batch) and not is_inside_step(loop)


def align_steps(loop: Any, steps: int, remaining: int, is_new_epoch: bool) -> None:
    """Sets Lightning's batch count so that its epoch ends after the feed's `remaining` batches."""
    progress, limit = loop.epoch_loop.batch_progress, loop.max_batches
    if steps < limit:
        # A longer loader beside the feed decides where the epoch ends.
        return
    # After a checkpoint from `on_train_batch_end`, Lightning adds that step to the count itself.
    uncounted = int(getattr(loop.epoch_loop, "restarted_on_train_batch_end", False))
    count = progress.current
    if not saved_last_step(loop):
        progress.is_last_batch = False
        done = limit - remaining
        if steps > limit:
            done = min(max(done, count.completed + uncounted), limit - 1)
    elif is_new_epoch and not uncounted:
        progress.is_last_batch = False
        done = 0
    else:
        done = limit
    count.ready = count.started = count.processed = done
    count.completed = done - uncounted
