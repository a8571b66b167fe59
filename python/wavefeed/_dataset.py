"""One version of a dataset, to look at, to query and to feed from."""

from __future__ import annotations

import dataclasses
import json
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, TypedDict, TypeVar, cast, overload

from wavefeed import _wavefeed
from wavefeed._address import Address, absolute, named_runs, named_tables
from wavefeed._build import build
from wavefeed._feed import Batch, Feed
from wavefeed._functions import Functions, bind
from wavefeed._parameters import Parameters, named, unwrapped
from wavefeed._ranks import Ranks
from wavefeed._rows import CHUNK, Columns, Rows
from wavefeed._sources import Source, Table, column_roles

if TYPE_CHECKING:
    import pyarrow
    import torch
    from typing_extensions import Unpack

Item = TypeVar("Item")
Row = dict[str, Any]


class FeedOptions(TypedDict, total=False):
    """The options of `Dataset.feed`. None is the same as omitting an option."""

    batch_size: int | None
    batch_seconds: float | None
    length: str | None
    max_batch_size: int | None
    shuffle: bool | None
    block_size: int | None
    large_reads: bool | None
    window_bytes: int | None
    lanes: int | None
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
    models: Mapping[str, str | os.PathLike[str]] | None = None,
    root: str | os.PathLike[str] | None = None,
    manifest_format: str | None = None,
    columns: Mapping[str, str | Sequence[str]] | None = None,
) -> Dataset:
    """Opens a dataset, whose table is `clips`, or reads a source, whose table is `manifest`.

    Args:
        path: The folder or `s3://` URL of a dataset, the TOML file of a mix, or a manifest, corpus
            folder or archive.
        at: A version or a tag; by default the newest version.
        tables: More tables for queries and feeds to join or `pick` from, by name.
        functions: Your own functions for queries and feeds to call. Stored columns need none.
        models: Runs of `wavefeed train` to call as functions, by their names in SQL.
        root, manifest_format, columns: How to read a source, as in `wavefeed.build`.
    """
    address = Address(
        path=absolute(Path(path).expanduser()),
        at=None if at is None else str(at),
        tables=named_tables(tables),
        functions=bind(functions),
        models=named_runs(models),
        root=None if root is None else absolute(Path(root).expanduser()),
        manifest_format=manifest_format,
        columns=column_roles(columns),
        working_directory=Path.cwd(),
    )
    return Dataset(address)


class Dataset:
    """One version of a dataset, from `wavefeed.open`. Later builds do not change what it holds.

    `data[0]` and `data["some-id"]` give a row as a dict, with NumPy arrays for waveforms and
    features. A slice or a list gives a dict of lists. A pickled copy opens the same version.
    """

    def __init__(self, address: Address) -> None:
        self._open(address)

    def _open(self, address: Address) -> None:
        self._native = address.open()
        self._address = dataclasses.replace(address, identity=self._native.identity)
        self._rows = Rows(self._native, self._address)
        # A forked child cannot ask the engine for these.
        self._version, self._length = self._native.version, self._native.rows

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, (self._address,)

    def __repr__(self) -> str:
        return f"<wavefeed.Dataset {self._title()}>"

    def _repr_html_(self) -> str:
        return self._native.html(self._title())

    def _title(self) -> str:
        version = "" if self._version is None else f" at version {self._version}"
        return f"{self._address.path}{version}"

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, key: SupportsIndex | str) -> Row: ...
    @overload
    def __getitem__(self, key: slice | Iterable[SupportsIndex | str]) -> Columns: ...
    def __getitem__(self, key: Any) -> Row | Columns:
        if isinstance(key, slice):
            return self._rows.take(range(len(self))[key])
        key = unwrapped(key)
        if isinstance(key, list | range):
            return self._rows.take([self._position(each) for each in key])
        return self.__getitems__([key])[0]

    def __getitems__(self, keys: Iterable[SupportsIndex | str]) -> list[Row]:
        """Several rows at once. A `DataLoader` calls this."""
        columns = self._rows.take([self._position(key) for key in keys])
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def __iter__(self) -> Iterator[Row]:
        for first in range(0, len(self), CHUNK):
            yield from self.__getitems__(range(first, min(first + CHUNK, len(self))))

    def __contains__(self, id: object) -> bool:
        id = unwrapped(id)
        return isinstance(id, str) and self._rows.position(id) is not None

    def _position(self, key: Any) -> int:
        if isinstance(key := unwrapped(key), str):
            if (position := self._rows.position(key)) is None:
                raise KeyError(f"no row has the id {key!r}; to get a column, select it with sql()")
            return position
        if isinstance(key, bool) or not isinstance(key, SupportsIndex):
            raise TypeError(f"a row is chosen by its position or its id, not by {key!r}")
        if not -len(self) <= (position := operator.index(key)) < len(self):
            raise IndexError(f"there is no row {position} among {len(self)} rows")
        return position % len(self)

    @property
    def version(self) -> int | None:
        """The number of the version that is open, or None for a source or a mix."""
        return self._version

    @property
    def schema(self) -> pyarrow.Schema:
        """The columns. Waveforms and features have the extension type `wavefeed.tensor`."""
        from wavefeed._schema import with_tensors

        return with_tensors(self._native.schema())

    def versions(self) -> list[Row]:
        """The rows of the table `versions`, the oldest first. A source has none."""
        if self._version is None:
            return []
        versions: list[Row] = self.sql("SELECT * FROM versions").to_pylist()
        return [it | {"tags": it["tags"].split(", ") if it["tags"] else []} for it in versions]

    def tag(self, name: str, *, delete: bool = False) -> None:
        """Names the open version, which keeps it from `gc`, or with `delete` removes a tag."""
        self._native.tag(name, delete)

    def stats(self, *, by: str | None = None, where: str | None = None) -> dict[str, Any]:
        """What `wavefeed stats --json` prints: `clips`, `hours`, percentiles of the seconds, a
        `histogram` and `groups`. A mix also has `datasets`, with each one's `share` and `repeats`.

        Args:
            by: SQL for a row's group.
            where: SQL that selects the rows.
        """
        tables, shares = self._native.stats(by, where)
        total, histogram, *groups = (table.to_pylist() for table in tables)
        figures = total[0] if total else {"clips": 0, "seconds": 0, "hours": 0}
        if datasets := json.loads(shares):
            figures["datasets"] = datasets
        return {**figures, "groups": groups[0] if groups else None, "histogram": histogram}

    @overload
    def sql(
        self, query: str, params: Parameters | None = None, *, arrays: Literal[False] = False
    ) -> pyarrow.Table: ...
    @overload
    def sql(
        self, query: str, params: Parameters | None = None, *, arrays: Literal[True]
    ) -> Columns: ...
    def sql(self, query: str, params: Parameters | None = None, *, arrays: bool = False) -> Any:
        """Runs a query over the tables `clips`, `rejects` and `versions`, or a source's `manifest`.

        Args:
            params: A dict of values for `$name`, or a list of values for `$1` or `?`.
            arrays: Gives a dict of lists, with NumPy arrays for waveforms and features, instead of
                a pyarrow table with a summary of each.
        """
        if not arrays:
            return self._native.sql(query, named(params))
        columns: Columns = {}
        for part in self._native.sql_arrays(query, named(params)):
            for name, values, _ in part:
                columns.setdefault(name, []).extend(values)
            if len(columns) < len(part):
                raise _wavefeed.QueryError("two columns have the same name; rename one with AS")
        return columns

    def add_columns(self, frame: Table) -> Dataset:
        """Adds a table's columns, joined on `id`, as a new version. Later builds keep them.

        This object moves to the new version and is returned. Feeds that are open stay on theirs.

        Args:
            frame: A pyarrow, pandas or Polars table. A row that it lacks gets nulls.
        """
        if self._version is None:
            raise _wavefeed.DatasetError(
                f"{self._address.path} is a source or a mix; only a built dataset takes columns"
            )
        if self._version != (newest := open(self._address.path).version):
            raise _wavefeed.DatasetError(
                f"version {self._version} is open, and columns are added to the newest, {newest}; "
                "open the dataset again"
            )
        version = build(self._address.path, add=frame, progress=False)["version"]
        self._open(dataclasses.replace(self._address, at=str(version), identity=None))
        return self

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
        self,
        sql: str | None = None,
        params: Parameters | None = None,
        *,
        map: None = None,
        **options: Unpack[FeedOptions],
    ) -> Feed[Batch]: ...

    @overload
    def feed(
        self,
        sql: str | None = None,
        params: Parameters | None = None,
        *,
        map: Callable[[Batch], Item],
        **options: Unpack[FeedOptions],
    ) -> Feed[Item]: ...

    def feed(
        self,
        sql: str | None = None,
        params: Parameters | None = None,
        *,
        map: Callable[[Batch], Any] | None = None,
        **options: Any,
    ) -> Feed[Any]:
        """Makes a feed of the query's rows. Its audio functions run again for every batch.

        Args:
            sql: A `SELECT` over `clips`, or over a source's `manifest`.
            params: Values for the query's parameters, as in `Dataset.sql`.
            recipe, split: Instead of `sql`, a recipe and one of its feeds ("train" by default).
                Options given here replace the recipe's.
            batch_size: Rows in a batch.
            batch_seconds: Instead of `batch_size`, a limit on rows × seconds of the longest row.
            length: With `batch_seconds`, SQL for a row's length in seconds.
            max_batch_size: With `batch_seconds`, the most rows in a batch.
            shuffle: Whether each epoch has its own order.
            seed: The seed of the order and of all random functions.
            block_size: Shuffles runs of this many neighbouring rows, for a slow disk.
            large_reads: Whether to fetch extents of many rows, and shuffle within windows of those.
                It is the default for a dataset in a bucket.
            window_bytes, lanes: With large reads, a window's size (256 MiB), and how many an epoch
                draws from at a time (8, or the world size if that is more).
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
        values = named(params)
        remake = partial(self.feed, sql, dict(values), map=map, **options)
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
            sql, values, options.pop("recipe", None), options.pop("split", None), options
        )
        return Feed(native, ranks, convert, map, upload, remake)
