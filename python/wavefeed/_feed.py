"""The feed as a Python iterable."""

from __future__ import annotations

import json
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

if TYPE_CHECKING:
    from wavefeed import _wavefeed
    from wavefeed._torch import Upload

Batch = dict[str, Any]
"""Column → array, tensor or list. A padded column `x` comes with `x_lengths`."""

Item_co = TypeVar("Item_co", covariant=True)

# Batches that are mapped and uploaded before the loop asks for them.
AHEAD = 2


class Feed(Generic[Item_co]):
    """The batches of a query. Each loop over it is one epoch, and the next loop takes the next.

    `Dataset.feed` makes one.
    """

    def __init__(
        self,
        native: _wavefeed.Feed,
        convert: Callable[[Batch], Batch],
        map: Callable[[Batch], Item_co] | None,
        upload: Upload | None,
    ) -> None:
        self._native = native
        self._convert = convert
        self._map = map
        self._upload = upload
        # While a thread reads ahead, the native feed is further on than the loop. This is the loop.
        self._delivered_state: str | None = None
        self._waited = 0.0

    def __len__(self) -> int:
        """This rank's batches in the whole of the current epoch."""
        return len(self._native)

    def __iter__(self) -> Iterator[Item_co]:
        direct = self._map is None and self._upload is None
        with closing(self._read() if direct else self._read_ahead()) as batches:
            asked = time.perf_counter()
            for batch in batches:
                self._waited += time.perf_counter() - asked
                yield batch
                asked = time.perf_counter()

    def set_epoch(self, epoch: int) -> None:
        """Chooses the epoch of the next loop. A position just loaded in that epoch is kept."""
        self._native.set_epoch(epoch)
        self._delivered_state = None

    @property
    def sampler(self) -> Feed[Item_co]:
        """The feed itself, for Lightning and other code that calls `loader.sampler.set_epoch`."""
        return self

    def state_dict(self) -> dict[str, Any]:
        """The position after the batches that the loop has had. It is the same on every rank."""
        return cast(dict[str, Any], json.loads(self._delivered_state or self._native.state()))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next loop go on from a saved position, with any number of ranks."""
        self._native.load_state(json.dumps(dict(state)))
        self._delivered_state = None

    def stats(self) -> dict[str, Any]:
        """Where the time has gone, in seconds: `waited`, `reading`, `collating`, `functions`."""
        return {**json.loads(self._native.stats()), "waited": self._waited}

    def _read(self) -> Generator[Any, None, None]:
        loop = self._native.begin()
        try:
            while (batch := self._native.next(loop)) is not None:
                yield self._convert(batch)
        finally:
            self._native.end(loop)

    def _read_ahead(self) -> Generator[Any, None, None]:
        loop = self._native.begin()
        self._delivered_state = self._native.state()
        thread = ThreadPoolExecutor(1, "wavefeed-map")
        try:
            pending = deque(thread.submit(self._prepare, loop) for _ in range(AHEAD))
            while (prepared := pending.popleft().result()) is not None:
                pending.append(thread.submit(self._prepare, loop))
                deliver, self._delivered_state = prepared
                yield deliver()
                self._native.check(loop)
            self._delivered_state = None
        finally:
            # First, so that the thread gives up waiting for a batch and can be joined.
            self._native.end(loop)
            thread.shutdown(cancel_futures=True)

    def _prepare(self, loop: int) -> tuple[Callable[[], Any], str] | None:
        """Gives a call that delivers the next batch, and the state once it is delivered."""
        batch = self._native.next(loop)
        if batch is None:
            return None
        state = self._native.state()
        batch = self._convert(batch)
        item = batch if self._map is None else self._map(batch)
        return (lambda: item) if self._upload is None else self._upload.start(item), state
