"""Hugging Face `datasets`, as its manual advises: a batched `map` with a process per core.

The mapped function is the tuned script's, so a file is decoded once for all its segments.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import torch
from torch.utils.data import Dataset

from bench import tuned_script
from bench.corpus import Row
from bench.loaders import Batches, crop, shuffled
from bench.workloads import Batching, Workload

# Values in a frame. A frame holds both channels of a song, because with a third axis Arrow would
# store an offset for every two values.
WIDTHS = {"log_mel": 80, "mfcc": 64, "magnitude": 2048}


def build(workload: Workload, manifest: Path, out: Path, cores: int) -> None:
    """`map` writes its Arrow files straight into `out`, which saves the copy of `save_to_disk`."""
    out.mkdir()
    datasets.disable_progress_bars()
    files = [[vars(row) for row in rows] for rows in tuned_script.by_file(manifest)]
    values = datasets.Array2D((None, WIDTHS[workload.features]), "float16")
    datasets.Dataset.from_dict({"rows": files}).map(
        partial(_compute, workload.features, manifest.parent),
        batched=True,
        batch_size=1 if workload.name == "songs" else 16,
        num_proc=cores,
        remove_columns="rows",
        features=datasets.Features({"id": datasets.Value("string"), "x": values}),
        cache_file_name=str(out / "features.arrow"),
    )


def loaders(out: Path, batching: Batching, cores: int) -> Iterator[Batches]:
    """Crops Arrow views of the mapped files, because the `torch` format would copy whole rows."""
    parts = [datasets.Dataset.from_file(str(path)) for path in sorted(out.glob("*.arrow"))]
    table = datasets.concatenate_datasets(parts).select_columns("x")
    for workers in (0, cores):
        yield shuffled(_Crops(table, batching.crop), batching.size, workers, torch.from_numpy)


def _compute(features: str, folder: Path, batch: dict[str, Any]) -> dict[str, list[Any]]:
    ids, values = [], []
    for fields in batch["rows"]:
        rows = [Row(**row) for row in fields]
        computed = tuned_script.compute(features, folder, rows)
        ids += [row.id for row in rows]
        values += list(computed.reshape(len(rows), -1, WIDTHS[features]))
    return {"id": ids, "x": values}


class _Crops(Dataset[Any]):
    def __init__(self, table: Any, frames: int | None) -> None:
        self.table = table.with_format("arrow")
        self.width = table.features["x"].shape[1]
        self.frames = frames

    def __len__(self) -> int:
        return len(self.table)

    def __getitems__(self, indices: list[int]) -> Any:
        chunks = self.table[indices]["x"].chunks
        flat = (row.values.flatten().to_numpy() for chunk in chunks for row in chunk.storage)
        return np.stack([crop(values.reshape(-1, self.width), self.frames) for values in flat])
