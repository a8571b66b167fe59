"""The feed as a Python iterable."""

from __future__ import annotations

import json
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, NoReturn, TypeVar, cast

from wavefeed import _lightning, _loaders

if TYPE_CHECKING:
    from wavefeed import _wavefeed
    from wavefeed._ranks import Ranks
    from wavefeed._torch import Upload

Batch = dict[str, Any]
"""Column → array, tensor or list. A padded column `x` comes with `x_lengths`."""

Item_co = TypeVar("Item_co", covariant=True)

# Batches that are mapped and uploaded before the loop asks for them.
PREFETCH = 2


class Feed(Generic[Item_co]):
    """The batches of a query. Each loop over a feed runs one epoch, and advances to the next.

    `Dataset.feed` makes one.
    """

    def __init__(
        self,
        native: _wavefeed.Feed,
        ranks: Ranks,
        convert: Callable[[Batch], Batch],
        map: Callable[[Batch], Item_co] | None,
        upload: Upload | None,
        remake: Callable[..., Feed[Item_co]],
    ) -> None:
        self._native = native
        self._ranks = ranks
        self._convert = convert
        self._map = map
        self._upload = upload
        # Makes another feed like this one, with the options given in place of this one's.
        self._remake = remake
        # The batches that the current loop has yet to yield.
        self._steps_left = 0
        # The state after the last yielded batch. Prefetching moves the native feed past it.
        self._delivered_state: str | None = None
        # True from `load_state_dict` until a loop asks for a second batch. A loop that stops after
        # one batch is a peek, and must not consume the epoch.
        self._just_loaded = False
        # Under Lightning, the state before the newest batch.
        self._state_before: str | None = None
        self._waited = 0.0

    def __len__(self) -> int:
        """The number of this rank's batches in a whole epoch. It is the same for every epoch."""
        self._ranks.resolve(self._native)
        return len(self._native)

    def __iter__(self) -> Iterator[Item_co]:
        return self._loop()

    if not TYPE_CHECKING:

        def __getitem__(self, index: object) -> NoReturn:
            raise TypeError(_loaders.NO_INDEX)

        @property
        def dataset(self) -> NoReturn:
            raise AttributeError(_loaders.NO_DATASET)

    def _loop(self) -> Generator[Item_co, None, None]:
        _loaders.check_reader(self._rank_and_size()[1], self._ranks.are_given)
        direct = self._map is None and self._upload is None
        with closing(self._read() if direct else self._prefetch()) as batches:
            asked = time.perf_counter()
            for batch in batches:
                self._waited += time.perf_counter() - asked
                self._steps_left -= 1
                yield batch
                asked = time.perf_counter()
                self._just_loaded = False
                self._ranks.resolve(self._native)
                if self._state_before is not None:
                    self._state_before = self._state()

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch of the next loop. A position just loaded in that epoch is kept."""
        loop = _lightning.calling_loop("on_advance_start")
        if loop is not None and loop.restarting:
            self._resume_lightning(loop, epoch)
        else:
            self._native.set_epoch(epoch)
        self._delivered_state = None
        self._state_before = None if loop is None else self._state()

    @property
    def sampler(self) -> Feed[Item_co]:
        """The feed itself, for Lightning and other code that calls `loader.sampler.set_epoch`."""
        return self

    @property
    def batch_sampler(self) -> None:
        """None. Lightning reads this attribute of any validation loader that has a `sampler`."""
        return None

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch that was yielded. It is the same on every rank."""
        loop = _lightning.calling_loop("on_save_checkpoint")
        before = self._state_before if loop and _lightning.is_inside_step(loop) else None
        return cast(dict[str, Any], json.loads(before or self._state()))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next loop resume from a saved position, with any number of ranks."""
        self._native.load_state(json.dumps(dict(state)))
        self._delivered_state = None
        self._just_loaded = True

    def stats(self) -> dict[str, Any]:
        """Where the time has gone, in seconds: `waited`, `reading`, `collating`, `functions`."""
        return {**json.loads(self._native.stats()), "waited": self._waited}

    def _rank_and_size(self) -> tuple[int, int]:
        return self._ranks.resolve(self._native)

    def _begin(self) -> int:
        loop = self._native.begin()
        self._steps_left = self._native.remaining()
        return loop

    def _state(self) -> str:
        return self._delivered_state or self._native.state()

    def _resume_lightning(self, loop: Any, epoch: int) -> None:
        _lightning.load_skipped_states(loop)
        if not self._just_loaded or _lightning.saved_last_step(loop):
            self._native.set_epoch(epoch)
        if self._just_loaded:
            state = self.state_dict()
            is_new_epoch = state["position"] == state["offset"] == 0
            _lightning.align_steps(loop, len(self), self._native.remaining(), is_new_epoch)

    def _read(self) -> Generator[Any, None, None]:
        loop = self._begin()
        try:
            while (batch := self._native.next(loop)) is not None:
                yield self._convert(batch)
        finally:
            self._native.end(loop)

    def _prefetch(self) -> Generator[Any, None, None]:
        loop = self._begin()
        self._delivered_state = self._native.state()
        thread = ThreadPoolExecutor(1, "wavefeed-map", self._thread_setup())
        pending: deque[Callable[[], Any]] = deque()

        def top_up(count: int) -> None:
            while len(pending) < count:
                try:
                    pending.append(thread.submit(self._prepare, loop).result)
                except RuntimeError:
                    # An executor takes no work once the main thread has ended.
                    pending.append(partial(self._prepare, loop))

        try:
            # The engine takes a loop of one batch for a peek, so do not prefetch until the second.
            top_up(1 if self._just_loaded else PREFETCH)
            while (prepared := pending.popleft()()) is not None:
                top_up(0 if self._just_loaded else PREFETCH)
                deliver, self._delivered_state = prepared
                yield deliver()
                self._native.check(loop)
                top_up(PREFETCH)
            self._delivered_state = None
        finally:
            # End the loop first, so that the thread stops waiting for a batch and can be joined.
            self._native.end(loop)
            thread.shutdown(cancel_futures=True)

    def _thread_setup(self) -> Callable[[], None] | None:
        """The initializer of the prefetch thread."""
        if self._upload is not None:
            return self._upload.open()
        if "torch" not in sys.modules:
            return None
        from wavefeed import _torch

        return _torch.inherit_device()

    def _prepare(self, loop: int) -> tuple[Callable[[], Any], str] | None:
        """Returns a function that delivers the next batch, and the state after that batch."""
        batch = self._native.next(loop)
        if batch is None:
            return None
        state = self._native.state()
        batch = self._convert(batch)
        item = batch if self._map is None else self._map(batch)
        return (lambda: item) if self._upload is None else self._upload.start(item), state
