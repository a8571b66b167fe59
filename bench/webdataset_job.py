"""WebDataset, as its manual advises: a `ShardWriter` in each process, and tar shards that are
drawn at random and read through a shuffle buffer. The tuned script computes the features.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import webdataset

from bench import tuned_script
from bench.corpus import Row
from bench.loaders import Batches, crop
from bench.workloads import Batching, Workload

# The files are dealt into several tasks per core, so that no core idles long at the end.
TASKS_PER_CORE = 6
BUFFERED_BATCHES = 4


def build(workload: Workload, manifest: Path, out: Path, cores: int) -> None:
    out.mkdir()
    files = tuned_script.by_file(manifest)
    count = min(TASKS_PER_CORE * cores, len(files))
    tasks = [(out / f"{task:03}-%04d.tar", files[task::count]) for task in range(count)]
    with tuned_script.pool(cores) as workers:
        workers.starmap(partial(_write, workload.features, manifest.parent), tasks, 1)


def loaders(out: Path, batching: Batching, cores: int) -> Iterator[Batches]:
    """Fills the shuffle buffer before the first batch, and batches inside the workers."""
    shards = sorted(map(str, out.iterdir()))
    buffered = BUFFERED_BATCHES * batching.size
    for workers in (0, cores):
        batches = (
            webdataset.WebDataset(shards, resampled=True, shardshuffle=False)
            .decode()
            .map(lambda sample: (crop(sample["npy"], batching.crop),))
            .shuffle(buffered, initial=buffered)
            .batched(batching.size)
        )
        loader = webdataset.WebLoader(batches, batch_size=None, num_workers=workers)
        yield (batch[0] for batch in loader)


def _write(features: str, folder: Path, pattern: Path, files: list[list[Row]]) -> None:
    with webdataset.ShardWriter(str(pattern), verbose=0) as sink:
        for rows in files:
            for row, value in zip(rows, tuned_script.compute(features, folder, rows), strict=True):
                sink.write({"__key__": row.id, "npy": value})
