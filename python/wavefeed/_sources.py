"""Paths and in-memory tables, in the form that the engine takes them."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import pyarrow

    from wavefeed._wavefeed import _Input


class Table(Protocol):
    """A pyarrow, pandas or Polars table, or anything else with Arrow's stream interface."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


Source = str | os.PathLike[str] | Table
"""The path of a manifest, corpus folder, archive or dataset, or a table of audio paths."""

Sources = Source | Sequence[Source] | Mapping[str, Source | Sequence[Source]]
"""One source, several, or a mapping from the name of a split to its sources."""


def inputs(sources: Sources, split: str | None = None) -> Iterator[_Input]:
    if isinstance(sources, Mapping):
        for name, of_split in sources.items():
            yield from inputs(of_split, name)
    elif isinstance(sources, list | tuple):
        yield from (_input(source, split) for source in sources)
    else:
        yield _input(sources, split)


def named_inputs(tables: Mapping[str, Source] | None) -> list[tuple[str, _Input]]:
    return [(name, _input(source, None)) for name, source in (tables or {}).items()]


def column_roles(columns: Mapping[str, str | Sequence[str]] | None) -> list[str]:
    """The argument `columns` as the values of the command's `--column`."""
    return [
        f"{role}={name}"
        for role, names in (columns or {}).items()
        for name in ([names] if isinstance(names, str) else names)
    ]


def _input(source: Any, split: str | None) -> _Input:
    if isinstance(source, str | os.PathLike):
        return Path(source).expanduser(), split
    if not hasattr(source, "__arrow_c_stream__"):
        raise TypeError(
            "a source is a path or a table (pyarrow, pandas 2.2 or later, or a collected Polars "
            f"frame), not {type(source).__name__}"
        )
    return _table(source, split)


def _table(source: Any, split: str | None) -> pyarrow.Table:
    import pyarrow

    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(source, pandas.DataFrame):
        # A named index becomes a column. An unnamed index is just row numbers, and is dropped.
        names = [name for name in source.index.names if name is not None and name not in source]
        source = source.reset_index(names).reset_index(drop=True)
        for name in source.columns[source.dtypes == "object"]:
            source[name] = [os.fspath(v) if isinstance(v, os.PathLike) else v for v in source[name]]
    table = pyarrow.table(source)
    if split is None:
        return table
    if "split" not in table.column_names:
        return table.append_column("split", pyarrow.repeat(split, len(table)))
    if table["split"].null_count == 0:
        return table
    # As in a manifest, only the rows without a split of their own take the source's.
    filled = table["split"].cast(pyarrow.string()).fill_null(split)
    return table.set_column(table.column_names.index("split"), "split", filled)
