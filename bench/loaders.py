"""Times feeds into Python, and holds what the peers' `DataLoader`s share.

All give shuffled float32 tensors, in one long epoch, so that none pays for starting again.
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
    """The column `x` of a feed."""
    import wavefeed  # Builds can be timed without the package.

    options = {"epoch_size": EPOCH_SIZE, **options}
    feed = wavefeed.open(dataset).feed(
        query, batch_size=size, threads=cores, framework="torch", **options
    )
    return (batch["x"] for batch in feed)


def shuffled(
    items: Dataset[Any],
    size: int,
    workers: int,
    collate: Callable[[Any], torch.Tensor] | None = None,
) -> Batches:
    sampler = RandomSampler(items, num_samples=EPOCH_SIZE)  # type: ignore[arg-type]
    return DataLoader(items, size, sampler=sampler, num_workers=workers, collate_fn=collate)


def crop(values: NDArray[Any], frames: int | None) -> NDArray[Any]:
    """A random stretch along the first axis. A short value is repeated."""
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
        # A peer's batches cross from its workers as float16, which halves the bytes.
        items += len(batch.float())
        if time.perf_counter() - start > seconds:
            break
    return items / (time.perf_counter() - start)
