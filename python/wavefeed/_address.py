"""What another process needs to open the same dataset."""

from __future__ import annotations

import dataclasses
import inspect
import os
import pickle
import pkgutil
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wavefeed import _wavefeed
from wavefeed._functions import Function, FunctionClass, prepare
from wavefeed._sources import Source, named_inputs

if TYPE_CHECKING:
    from wavefeed._wavefeed import _Input


@dataclasses.dataclass(frozen=True)
class Address:
    """The arguments of `wavefeed.open`, with absolute paths."""

    path: Path
    at: str | None
    tables: list[tuple[str, _Input]]
    functions: list[Function]
    models: list[tuple[str, Path]]
    root: Path | None
    manifest_format: str | None
    columns: list[str]
    working_directory: Path
    # For `wavefeed.mix`, the datasets and their shares as JSON. The path then only names the mix.
    mix: str | None = None
    # Once it has been opened, what stands for its rows. Only those rows open from then on.
    identity: str | None = None

    def open(self) -> _wavefeed.Dataset:
        return _wavefeed.Dataset(self, self.tables, prepare(self.functions), self.models)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"functions": [_Named(function) for function in self.functions]}


def named_tables(tables: Mapping[str, Source] | None) -> list[tuple[str, _Input]]:
    return [
        (name, (absolute(it[0]), it[1]) if isinstance(it, tuple) else it)
        for name, it in named_inputs(tables)
    ]


def absolute(path: Path) -> Path:
    is_url = re.match(r"[^\W_]{2,}:/", str(path))
    return path if is_url else path.absolute()


def named_runs(models: Mapping[str, str | os.PathLike[str]] | None) -> list[tuple[str, Path]]:
    if not isinstance(models, Mapping | None):
        raise TypeError('models= maps names in SQL to the folders of runs, as in {"vad": "run/"}')
    return [(name, absolute(Path(run).expanduser())) for name, run in (models or {}).items()]


class _Named:
    """Pickles a user's function by its name and arguments, without the model that it has loaded."""

    def __init__(self, function: Function) -> None:
        self._function = function

    def __reduce__(self) -> tuple[Any, ...]:
        function, target = self._function, self._function.__wrapped__
        place = f"{target.__module__}:{target.__qualname__}"
        try:
            found = pkgutil.resolve_name(place)
        except (AttributeError, ImportError, ValueError):
            found = None
        if not isinstance(found, Function | FunctionClass) or found.__wrapped__ is not target:
            raise pickle.PicklingError(
                f"cannot pickle a dataset that has the function `{function.name}`; define it with "
                "@wavefeed.function at the top level of a module, or open the dataset without it"
            )
        bound = function._bound
        arguments = None if bound is None else _given(bound)
        return _find, (place, arguments, function.name)


def _given(bound: inspect.BoundArguments) -> dict[str, Any]:
    """The arguments that are not the defaults themselves, which a copy would not be taken for."""
    parameters = bound.signature.parameters
    return {name: it for name, it in bound.arguments.items() if it is not parameters[name].default}


def _find(place: str, arguments: dict[str, Any] | None, name: str) -> Function:
    function = pkgutil.resolve_name(place)
    if arguments is not None:
        bound = inspect.signature(function.__wrapped__).bind_partial()
        bound.arguments.update(arguments)
        bound.apply_defaults()
        function = Function(function.__wrapped__, function._options, bound)
    found: Function = function if function.name == name else function.named(name)
    return found
