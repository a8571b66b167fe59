"""One version of a dataset, to query and to feed from."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar, cast, overload

from wavefeed import _wavefeed
from wavefeed._feed import Batch, Feed
from wavefeed._functions import Functions, prepare
from wavefeed._ranks import Ranks
from wavefeed._sources import Source, named_inputs

if TYPE_CHECKING:
    import pyarrow
    import torch
    from typing_extensions import Unpack

Item = TypeVar("Item")


class FeedOptions(TypedDict, total=False):
    """The options of `Dataset.feed`. None is the same as omitting an option."""

    batch_size: int | None
    batch_seconds: float | None
    length: str | None
    max_batch_size: int | None
    shuffle: bool | None
    block_size: int | None
    seed: int | None
    tail: Literal["even", "keep", "repeat", "drop"] | None
    rank: int | None
    world_size: int | None
    process_group: torch.distributed.ProcessGroup | None
    weight: str | None
    epoch_size: int | None
    group_by: str | None
    per_group: int | None
    pad_value: float | None
    threads: int | None
    cache_dir: str | os.PathLike[str] | None
    cache_bytes: int | None
    recipe: str | os.PathLike[str] | None
    split: str | None
    framework: Literal["numpy", "torch"] | None
    device: torch.device | str | int | None


def open(
    path: str | os.PathLike[str],
    *,
    at: int | str | None = None,
    tables: Mapping[str, Source] | None = None,
    functions: Functions | None = None,
) -> Dataset:
    """Opens a dataset.

    Args:
        path: The dataset's folder, or its `s3://` URL.
        at: A version or a tag; by default the newest version.
        tables: More tables for queries and feeds to join or `pick` from, by name.
        functions: Your own functions for queries and feeds to call. Stored columns need none.
    """
    path = Path(path).expanduser()
    version = None if at is None else str(at)
    return Dataset(path, _wavefeed.Dataset(path, version, named_inputs(tables), prepare(functions)))


class Dataset:
    """One version of a dataset, from `wavefeed.open`. Later builds do not change what it holds."""

    def __init__(self, path: Path, native: _wavefeed.Dataset) -> None:
        self._path = path
        self._native = native

    def __repr__(self) -> str:
        return f"<wavefeed.Dataset {self._path} at version {self.version}>"

    @property
    def version(self) -> int:
        """The number of the version that is open."""
        return self._native.version

    def sql(self, query: str) -> pyarrow.Table:
        """Runs a query over the tables `clips`, `rejects` and `versions`."""
        return self._native.sql(query)

    def export(
        self,
        out: str | os.PathLike[str],
        *,
        format: Literal["nemo", "lhotse", "kaldi", "webdataset", "parquet"],
        sql: str | None = None,
        codec: Literal["flac", "wav", "opus"] = "flac",
        shard_bytes: int | None = None,
        progress: bool = True,
    ) -> dict[str, Any]:
        """Writes the rows in another tool's format. The folder gets no file until all are written.

        Args:
            out: A new or empty folder.
            format: The folder's layout.
            sql: The query that chooses rows and columns; by default all of them.
            codec: How sounds are encoded.
            shard_bytes: The size of a tar or Parquet shard; by default 500 MB.
            progress: Show progress on stderr.

        Returns:
            What `wavefeed export --json` prints: `rows`, `seconds`, `files` and more.
        """
        options = {"out": Path(out).expanduser(), "format": format, "sql": sql, "codec": codec}
        report = self._native.export(options | {"shard_bytes": shard_bytes, "progress": progress})
        return cast(dict[str, Any], json.loads(report))

    @overload
    def feed(
        self, sql: str | None = None, *, map: None = None, **options: Unpack[FeedOptions]
    ) -> Feed[Batch]: ...

    @overload
    def feed(
        self,
        sql: str | None = None,
        *,
        map: Callable[[Batch], Item],
        **options: Unpack[FeedOptions],
    ) -> Feed[Item]: ...

    def feed(
        self, sql: str | None = None, *, map: Callable[[Batch], Any] | None = None, **options: Any
    ) -> Feed[Any]:
        """Makes a feed of the query's rows. Its audio functions run again for every batch.

        Args:
            sql: A `SELECT` over `clips`.
            recipe, split: Instead of `sql`, a recipe and one of its feeds ("train" by default).
                Options given here replace the recipe's.
            batch_size: Rows in a batch.
            batch_seconds: Instead of `batch_size`, a limit on rows × seconds of the longest row.
            length: With `batch_seconds`, SQL for a row's length in seconds.
            max_batch_size: With `batch_seconds`, the most rows in a batch.
            shuffle: Whether each epoch has its own order.
            seed: The seed of the order and of all random functions.
            block_size: Shuffles runs of this many neighbouring rows, for a slow disk.
            rank, world_size: This process's rank, and the number of ranks. By default they are
                read from `torch.distributed` or torchrun at the first `len()` or loop.
            process_group: Instead of those two, the group whose ranks share the rows.
            tail: How an epoch ends. "even" gives every row once and all ranks the same number of
                steps. "keep" lets that number differ, "repeat" repeats rows, and "drop" drops some.
            weight, epoch_size: SQL for a row's sampling weight, and the rows in an epoch.
            group_by, per_group: SQL for a row's group, and the rows of one group in a batch.
            pad_value: What short rows are padded with; by default their own silence.
            threads: Threads that make batches.
            cache_dir, cache_bytes: A local folder that caches S3 reads, and its size (10 GiB).
            framework: "numpy", or "torch", which is the default with `device`.
            map: A function that transforms each batch, on a prefetch thread.
            device: The device that the prefetch thread moves tensors to, after `map`.
        """
        options = {name: value for name, value in options.items() if value is not None}
        if "cache_dir" in options:
            options["cache_dir"] = Path(options["cache_dir"]).expanduser()
        device = options.pop("device", None)
        framework = options.pop("framework", "numpy" if device is None else "torch")
        if framework not in ("numpy", "torch"):
            raise ValueError(f"framework must be 'numpy' or 'torch', not {framework!r}")
        if framework == "numpy" and device is not None:
            raise ValueError("device needs framework='torch'")

        convert: Callable[[Batch], Batch] = dict
        upload = None
        if framework == "torch":
            from wavefeed import _torch

            convert = _torch.as_tensors
            upload = None if device is None else _torch.Upload(device)
        ranks = Ranks(options)
        native = self._native.feed(
            sql, options.pop("recipe", None), options.pop("split", None), options
        )
        return Feed(native, ranks, convert, map, upload)
