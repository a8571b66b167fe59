"""Times feeds into Python, and holds the helpers that the peers' `DataLoader`s share.

Every loader gives shuffled float32 tensors in one long epoch, so no run includes a restart.
"""

import random
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import DataLoader, Dataset, RandomSampler

EPOCH_SIZE = 3_000_000

Batches = Iterable[torch.Tensor]


def wavefeed_batches(dataset: Path, query: str, size: int, cores: int, **options: Any) -> Batches:
    """The column `x` of each batch of a feed."""
    import wavefeed  # The peers' builds import this module, and run without the package.

    options = {"epoch_size": EPOCH_SIZE, **options}
    feed = wavefeed.open(dataset).feed(
        query, batch_size=size, threads=cores, framework="torch", **options
    )
    return (batch["x"] for batch in feed)


def wavefeed_speed(dataset: Path, query: str, size: int, cores: int, seconds: float) -> float:
    """Items a second from a new feed. The feed's threads end when this function returns."""
    return items_per_second(wavefeed_batches(dataset, query, size, cores), seconds)


def shuffled(
    items: Dataset[Any],
    size: int,
    workers: int,
    collate: Callable[[Any], torch.Tensor] | None = None,
) -> Batches:
    sampler = RandomSampler(items, num_samples=EPOCH_SIZE)  # type: ignore[arg-type]
    return DataLoader(items, size, sampler=sampler, num_workers=workers, collate_fn=collate)


def crop(values: NDArray[Any], frames: int | None) -> NDArray[Any]:
    """A random crop along the first axis. A short array is repeated to fill the crop."""
    if frames is None:
        return values
    if len(values) < frames:
        return np.resize(values, (frames, *values.shape[1:]))
    start = random.randint(0, len(values) - frames)
    return values[start : start + frames]


def best_speed(loaders: Iterable[Batches], seconds: float) -> float:
    return max(items_per_second(batches, seconds) for batches in loaders)


def items_per_second(batches: Batches, seconds: float) -> float:
    """Counts from the first batch on, which leaves out the start of workers and threads."""
    remaining = iter(batches)
    next(remaining)
    items = 0
    start = time.perf_counter()
    for batch in remaining:
        # A peer's workers send float16, which halves the bytes that pass between processes.
        items += len(batch.float())
        if time.perf_counter() - start > seconds:
            break
    return items / (time.perf_counter() - start)
