"""A user's function's signature, and the passing of the engine's rows to its parameters."""

from __future__ import annotations

import dataclasses
import inspect
import json
import typing
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from wavefeed._types import Type, as_list, chunks_type, is_chunks, item_of, type_of, without_none
from wavefeed._wavefeed import Reject

# A row as the engine passes it: one value for each SQL parameter, and then the seed.
Row = list[Any]


@dataclasses.dataclass(frozen=True)
class _Parameter:
    declared: inspect.Parameter
    # None for a generator, which SQL does not pass.
    type: Type | None
    # The position of its value in a row.
    index: int
    # Whether it takes a list with one value for each row of a batch.
    is_column: bool

    @property
    def is_optional(self) -> bool:
        return self.declared.default is not inspect.Parameter.empty

    def value(self, rows: list[Row]) -> Any:
        convert = np.random.default_rng if self.type is None else self.type.from_engine
        if self.is_optional and all(row[self.index] is None for row in rows):
            return self.declared.default
        if self.is_column:
            return [convert(row[self.index]) for row in rows]
        return convert(rows[0][self.index])


class Signature:
    """Reads a function's annotations, and raises TypeError for any that SQL cannot use."""

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        is_method: bool,
        is_batched: bool,
        names: Mapping[str, Any],
    ) -> None:
        hints = typing.get_type_hints(function, localns=dict(names))
        declared = list(inspect.signature(function).parameters.values())[is_method:]
        self._is_batched = is_batched
        self._parameters: list[_Parameter] = []
        self.takes_chunks = False
        for parameter in declared:
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise TypeError(f"SQL cannot pass `{parameter}`; name each parameter")
            if parameter.name not in hints:
                raise TypeError(f"annotate the type of the parameter `{parameter.name}`")
            self._parameters.append(self._read(parameter, hints[parameter.name]))
        if "return" not in hints:
            raise TypeError("annotate the type of its result, as in `-> float`")
        returns = item_of(hints["return"]) if is_batched else hints["return"]
        if is_batched and (returns is None or not any(it.is_column for it in self._parameters)):
            raise TypeError(
                "with batch_size or batch_seconds it takes lists and returns a list, as in "
                "(x: list[wavefeed.Tensor]) -> list[str]"
            )
        self._returns = type_of(_without_reject(returns))

    def _read(self, parameter: inspect.Parameter, annotation: Any) -> _Parameter:
        item = item_of(without_none(annotation)[0]) if self._is_batched else None
        own = annotation if item is None else item
        if without_none(own)[0] is not np.random.Generator:
            index = sum(it.type is not None for it in self._parameters)
            if is_chunks(own):
                if index > 0 or self._is_batched:
                    raise TypeError("only the first parameter can take chunks, and not in a batch")
                self.takes_chunks = True
            kind = chunks_type() if is_chunks(own) else type_of(own)
            if self._is_batched and item is None and kind.json == "tensor":
                raise TypeError(f"a batch has many rows, so `{parameter.name}` must be a list")
            return _Parameter(parameter, kind, index, item is not None)
        if any(it.type is None for it in self._parameters):
            raise TypeError("it can take only one generator")
        if self._is_batched and item is None:
            raise TypeError(f"each row has its own generator, so `{parameter.name}` must be a list")
        return _Parameter(parameter, None, -1, item is not None)

    def to_json(self, name: str) -> str:
        """The signature as the engine reads it."""
        parameters = [
            {
                "name": it.declared.name.lower(),
                "type": it.type.json,
                "optional": it.is_optional,
                "nullable": it.type.nullable,
            }
            for it in self._parameters
            if it.type is not None
        ]
        random = len(parameters) < len(self._parameters)
        returns = self._returns.json
        return json.dumps(
            {"name": name, "parameters": parameters, "returns": returns, "random": random}
        )

    def call(self, function: Callable[..., Any], rows: list[Row]) -> list[Any]:
        """Gives each row's result or `Reject`. Rows share a call if they agree in every parameter
        that is not a list."""
        if not self._is_batched:
            return [self._result(self._call_once(function, [row])) for row in rows]
        shared = [it.index for it in self._parameters if not it.is_column]
        groups: dict[tuple[Any, ...], list[int]] = {}
        for position, row in enumerate(rows):
            groups.setdefault(tuple(row[index] for index in shared), []).append(position)
        results: list[Any] = [None] * len(rows)
        for positions in groups.values():
            values = as_list(self._call_once(function, [rows[it] for it in positions]))
            if len(values) != len(positions):
                raise ValueError(f"it returned {len(values)} results for {len(positions)} rows")
            for position, value in zip(positions, values, strict=True):
                results[position] = self._result(value)
        return results

    def _call_once(self, function: Callable[..., Any], rows: list[Row]) -> Any:
        positional, named = [], {}
        for parameter in self._parameters:
            if parameter.declared.kind is inspect.Parameter.KEYWORD_ONLY:
                named[parameter.declared.name] = parameter.value(rows)
            else:
                positional.append(parameter.value(rows))
        return function(*positional, **named)

    def _result(self, value: Any) -> Any:
        return value if isinstance(value, Reject) else self._returns.to_engine(value)


def _without_reject(annotation: Any) -> Any:
    """Any function may return a `Reject`, so `X | Reject` is the same as `X`."""
    members = typing.get_args(annotation)
    if Reject not in members or item_of(annotation) is not None:
        return annotation
    return typing.Union[tuple(it for it in members if it is not Reject)]  # noqa: UP007
