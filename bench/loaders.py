"""Feeds into Python: wavefeed's, and a PyTorch `DataLoader` over the tuned script's files.

Both give shuffled float32 tensors, in one long epoch, so that neither pays for starting again.
"""

import itertools
import random
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, RandomSampler

from bench.workloads import Batching

EPOCH_SIZE = 3_000_000


def wavefeed_speed(dataset: Path, batching: Batching, seconds: float) -> float:
    """Items a second from wavefeed's feed."""
    import wavefeed  # Builds can be timed without the package.

    column = "x" if batching.crop is None else f"crop(x, {batching.crop}) AS x"
    feed = wavefeed.open(dataset).feed(
        f"SELECT {column} FROM clips",
        batch_size=batching.size,
        epoch_size=EPOCH_SIZE,
        framework="torch",
    )
    return _items_per_second((batch["x"] for batch in feed), seconds)


def data_loader_speed(folder: Path, batching: Batching, seconds: float, cores: int) -> float:
    """Items a second from a `DataLoader` at its best: with or without workers and memory maps."""
    speeds = []
    for workers, mapped in itertools.product([0, cores], [False, True]):
        files = _Files(sorted(map(str, folder.iterdir())), batching.crop, mapped)
        loader = DataLoader(
            files,
            batch_size=batching.size,
            sampler=RandomSampler(files, num_samples=EPOCH_SIZE),
            num_workers=workers,
        )
        # Batches cross from the workers as float16, which halves the bytes.
        speeds.append(_items_per_second((batch.float() for batch in loader), seconds))
    return max(speeds)


class _Files(Dataset[torch.Tensor]):
    def __init__(self, paths: list[str], crop: int | None, mapped: bool) -> None:
        self.paths = paths
        self.crop = crop
        self.mapped = mapped

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        values = np.load(self.paths[index], mmap_mode="c" if self.mapped else None)
        if self.crop is None:
            return torch.from_numpy(values)
        if len(values) < self.crop:
            return torch.from_numpy(np.resize(values, (self.crop, *values.shape[1:])))
        start = random.randint(0, len(values) - self.crop)
        return torch.from_numpy(values[start : start + self.crop])


def _items_per_second(batches: Iterable[torch.Tensor], seconds: float) -> float:
    """Counts from the first batch on, which leaves out the start of workers and threads."""
    remaining = iter(batches)
    next(remaining)
    items = 0
    start = time.perf_counter()
    for batch in remaining:
        items += len(batch)
        if time.perf_counter() - start > seconds:
            break
    return items / (time.perf_counter() - start)
