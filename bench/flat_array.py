"""A loader that does the least work possible: all rows in one memory-mapped float16 array.

One call gathers a batch of crops and a second converts the batch to float32, so no Python runs for
each row. The loader does less than a feed: it draws rows with replacement, and has no padding,
lengths, checksums, fixed order or resume. The crop of a short row runs on into the next row.
"""

import itertools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from bench import loaders
from bench.loaders import Batches
from bench.workloads import Batching

# A training loop holds one batch while two more are prefetched, so three buffers are in use.
BUFFERS = 3


class FlatArray:
    def __init__(self, script_output: Path, file: Path, batching: Batching) -> None:
        """Joins the tuned script's `.npy` files in `file`. Uncropped rows must be of one length."""
        rows = [np.load(path) for path in sorted(script_output.iterdir())]
        lengths = np.array([len(row) for row in rows])
        frames, frame_shape = batching.crop or len(rows[0]), rows[0].shape[1:]
        # The zeros let a crop run past the end of the last row.
        np.concatenate([*rows, np.zeros((frames, *frame_shape), np.float16)]).tofile(file)
        values, width = torch.from_numpy(np.memmap(file, np.float16, "c")), rows[0][0].size
        # A view in which item i is the crop that starts at frame i.
        self.crops = values.unfold(0, frames * width, width)
        self.first_frames = np.cumsum(lengths) - lengths
        self.start_counts = np.maximum(lengths - frames, 0) + 1
        self.shape = (batching.size, frames, *frame_shape)

    def batches(self, seed: int) -> Batches:
        random, size = np.random.default_rng(seed), self.shape[0]
        gathered = torch.empty(size, self.crops.shape[1], dtype=torch.float16)
        shaped = gathered.view(self.shape)
        for buffer in itertools.cycle([torch.empty(self.shape) for _ in range(BUFFERS)]):
            rows = random.integers(len(self.first_frames), size=size)
            starts = self.first_frames[rows] + random.integers(self.start_counts[rows])
            torch.index_select(self.crops, 0, torch.from_numpy(starts), out=gathered)
            yield buffer.copy_(shaped)

    def items_per_second(self, threads: int, seconds: float) -> float:
        """The sum over threads. Each thread consumes its own batches, so no hand-over is timed."""

        def speed(seed: int) -> float:
            return loaders.items_per_second(self.batches(seed), seconds)

        with ThreadPoolExecutor(threads) as pool:
            return sum(pool.map(speed, range(threads)))
