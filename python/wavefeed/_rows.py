"""A dataset's rows by position, in the process that opened it and in its forked children."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from wavefeed._row_process import RowProcess
from wavefeed._wavefeed import ForkError

if TYPE_CHECKING:
    from wavefeed import _wavefeed
    from wavefeed._address import Address

Columns = dict[str, list[Any]]
"""Column → a value for each row."""

# Rows in one call of the engine. Ctrl-C is noticed between calls.
CHUNK = 16


class Audio(Mapping[str, Any]):
    """The audio that a row refers to, as `path`, `array` and `sampling_rate`. It is decoded when
    one of the last two is first used, so a loop over text reads no sound."""

    _KEYS = ("path", "array", "sampling_rate")

    def __init__(self, path: str, decode: Callable[[], Sequence[Any]]) -> None:
        self._path = path
        self._decode = decode

    @cached_property
    def _decoded(self) -> dict[str, Any]:
        array, rate, _ = self._decode()
        return {"array": array, "sampling_rate": rate}

    def __getitem__(self, key: str) -> Any:
        if key not in self:
            raise KeyError(key)
        return self._path if key == "path" else self._decoded[key]

    def __contains__(self, key: object) -> bool:
        return key in self._KEYS

    def __iter__(self) -> Iterator[str]:
        return iter(self._KEYS)

    def __len__(self) -> int:
        return len(self._KEYS)

    def __repr__(self) -> str:
        return f"{{'path': {self._path!r}, 'array': ..., 'sampling_rate': ...}}"

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Rows:
    def __init__(self, native: _wavefeed.Dataset, address: Address) -> None:
        self._native = native
        self._address = address
        self._processes: dict[int, RowProcess] = {}

    def take(self, positions: Sequence[int]) -> Columns:
        columns: Columns = {}
        for first in range(0, max(len(positions), 1), CHUNK):
            chunk = list(positions[first : first + CHUNK])
            for name, values, are_references in self._call("take", chunk):
                if are_references:
                    values = [
                        self._audio(it, name, at) for it, at in zip(values, chunk, strict=True)
                    ]
                columns.setdefault(name, []).extend(values)
        return columns

    def position(self, id: str) -> int | None:
        position: int | None = self._call("position", id)
        return position

    def _audio(self, reference: dict[str, Any] | None, column: str, position: int) -> Audio | None:
        decode = partial(self._call, "decode", position, column)
        return None if reference is None else Audio(reference["path"], decode)

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            return getattr(self._native, method)(*arguments)
        except ForkError:
            pass
        if (pid := os.getpid()) not in self._processes:
            bare = dataclasses.replace(self._address, tables=[], functions=[], models=[])
            self._processes[pid] = RowProcess(bare)
        return self._processes[pid].call(method, arguments)
