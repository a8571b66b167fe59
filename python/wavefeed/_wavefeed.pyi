"""The native module. Build reports and feed states are passed as JSON."""

import os
from pathlib import Path
from typing import Any, TypeAlias, final

import pyarrow

from wavefeed._functions import Prepared

__all__ = [
    "VERSION",
    "BuildError",
    "Dataset",
    "DatasetError",
    "Error",
    "ExportError",
    "Feed",
    "FeedError",
    "ForkError",
    "QueryError",
    "Reject",
    "SourceError",
    "build",
    "main",
]

# A path and its split, or a table.
_Input: TypeAlias = tuple[Path, str | None] | pyarrow.Table

VERSION: str

class Error(Exception): ...
class BuildError(Error): ...
class DatasetError(Error): ...
class ExportError(Error): ...
class FeedError(Error): ...
class ForkError(Error): ...
class QueryError(Error): ...
class Reject(Exception): ...
class SourceError(Error): ...

def main(arguments: list[str]) -> int: ...
def build(
    dataset: Path,
    sources: list[_Input],
    tables: list[tuple[str, _Input]],
    recipe: str | os.PathLike[str] | None,
    sql: str | None,
    add: list[str],
    add_columns: _Input | None,
    drop: list[str],
    functions: list[Prepared],
    seed: int | None,
    root: Path | None,
    manifest_format: str | None,
    columns: list[str],
    threads: int | None,
    max_rejects: str | None,
    allow_shrink: bool,
    allow_resplit: bool,
    cluster: str | None,
    shard: str | None,
    dry_run: bool,
    progress: bool,
) -> str: ...

@final
class Dataset:
    def __new__(
        cls, path: Path, at: str | None, tables: list[tuple[str, _Input]], functions: list[Prepared]
    ) -> Dataset: ...
    @property
    def version(self) -> int: ...
    def sql(self, query: str) -> pyarrow.Table: ...
    def export(self, options: dict[str, Any]) -> str: ...
    def feed(
        self,
        sql: str | None,
        recipe: str | os.PathLike[str] | None,
        split: str | None,
        options: dict[str, Any],
    ) -> Feed: ...

@final
class Feed:
    def __len__(self) -> int: ...
    def remaining(self) -> int: ...
    def set_ranks(self, rank: int | None, world_size: int | None) -> tuple[int, int]: ...
    def begin(self) -> int: ...
    def check(self, number: int) -> None: ...
    def next(self, number: int) -> dict[str, Any] | None: ...
    def end(self, number: int) -> None: ...
    def set_epoch(self, epoch: int) -> None: ...
    def state(self) -> str: ...
    def load_state(self, json: str) -> None: ...
    def stats(self) -> str: ...
