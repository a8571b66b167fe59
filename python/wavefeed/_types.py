"""The types of a user's function: read from its annotations, and enforced on its results."""

from __future__ import annotations

import collections.abc
import dataclasses
import numbers
import operator
import types
import typing
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Convert = Callable[[Any], Any]


class Tensor:
    """A waveform, features, tokens or an embedding.

    Attributes:
        values: A NumPy array with time first. A function gets its own copy, in `float32`, or in
            `int64` for integers. A waveform is `[samples]`, or `[samples, channels]`.
        rate: The audio's sample rate in Hz, or None if the first axis is not time.
        hop: Samples from one frame to the next. Floats with a rate, and a hop of 1 or None, are
            a waveform.
    """

    __slots__ = ("hop", "rate", "values")

    def __init__(self, values: Any, rate: int | None = None, hop: int | None = None) -> None:
        if hasattr(values, "detach"):  # A torch tensor, perhaps on a GPU or in bfloat16.
            values = values.detach().cpu()
            values = values.float() if values.is_floating_point() else values
        self.values: NDArray[Any] = np.asarray(values)
        self.rate = None if rate is None else _positive("rate", rate)
        self.hop = None if hop is None else _positive("hop", hop)

    def __repr__(self) -> str:
        shape, dtype = list(self.values.shape), self.values.dtype
        return f"<wavefeed.Tensor {shape} {dtype}, rate={self.rate}, hop={self.hop}>"


def _positive(name: str, number: float) -> int:
    if not 0 < number < 2**32 or number != int(number):
        raise ValueError(f"a Tensor's {name} must be a whole number above 0, not {number!r}")
    return int(number)


@dataclasses.dataclass(frozen=True)
class Type:
    """One annotation, as the engine names it, with the conversions of its values."""

    json: Any
    from_engine: Convert
    to_engine: Convert
    nullable: bool = False


def without_none(annotation: Any) -> tuple[Any, bool]:
    """Splits `X | None` into `X` and whether None is allowed."""
    members = typing.get_args(annotation)
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    if is_union and len(members) == 2 and type(None) in members:
        return next(member for member in members if member is not type(None)), True
    return annotation, False


def item_of(annotation: Any) -> Any:
    """The `X` of `list[X]`, or None for any other annotation."""
    is_list = typing.get_origin(annotation) in (list, collections.abc.Sequence)
    return next(iter(typing.get_args(annotation)), None) if is_list else None


def is_chunks(annotation: Any) -> bool:
    """Whether it is `Iterator[Tensor]`."""
    is_iterator = typing.get_origin(annotation) is collections.abc.Iterator
    return is_iterator and typing.get_args(annotation) == (Tensor,)


def chunks_type() -> Type:
    """A tensor that comes in chunks. SQL and the cells' keys see a plain tensor."""
    tensor = type_of(Tensor)
    return dataclasses.replace(tensor, from_engine=lambda chunks: map(tensor.from_engine, chunks))


def type_of(annotation: Any) -> Type:
    """Raises TypeError for an annotation that SQL has no type for."""
    annotation, nullable = without_none(annotation)
    plain = _plain_type(annotation)

    def from_engine(value: Any) -> Any:
        return None if value is None else plain.from_engine(value)

    def to_engine(value: Any) -> Any:
        if value is None and not nullable:
            raise TypeError("it returned None, which needs `| None` in its annotation")
        return None if value is None else plain.to_engine(value)

    return Type(plain.json, from_engine, to_engine, nullable)


def _plain_type(annotation: Any) -> Type:
    if annotation is Tensor:
        return Type("tensor", lambda parts: Tensor(*parts), _tensor)
    if annotation is bool:
        return Type("boolean", bool, _scalar("bool", bool, bool))
    if annotation is int:
        return Type("integer", int, _scalar("int", numbers.Integral, operator.index))
    if annotation is float:
        return Type("float", float, _scalar("float", numbers.Real, float))
    if annotation is str:
        return Type("text", str, _scalar("str", str, str))
    if item_of(annotation) is not None:
        return _list_type(type_of(item_of(annotation)))
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        return _struct_type(annotation)
    raise TypeError(
        f"{annotation!r} is not one of float, int, bool, str, wavefeed.Tensor, list[…], a "
        "dataclass of these, or one of these | None"
    )


def _scalar(name: str, accepted: type, convert: Convert) -> Convert:
    def to_engine(value: Any) -> Any:
        # NumPy and torch reduce an array to their own scalar types.
        if not isinstance(value, accepted) and getattr(value, "ndim", None) == 0:
            value = value.item()
        if not isinstance(value, accepted):
            raise _wrong_type(value, name)
        return convert(value)

    return to_engine


def _list_type(item: Type) -> Type:
    def to_engine(values: Any) -> list[Any]:
        return [item.to_engine(value) for value in as_list(values)]

    return Type({"list": item.json}, lambda items: list(map(item.from_engine, items)), to_engine)


def as_list(values: Any) -> list[Any]:
    """The items of a result whose annotation is a list."""
    is_iterable = isinstance(values, collections.abc.Iterable)
    if not is_iterable or isinstance(values, str | bytes | dict | set | frozenset):
        raise _wrong_type(values, "list")
    return list(values)


def _struct_type(cls: type) -> Type:
    hints = typing.get_type_hints(cls)
    fields = [(field.name, type_of(hints[field.name])) for field in dataclasses.fields(cls)]
    if not fields:
        raise TypeError(f"the dataclass {cls.__name__} has no fields")

    def to_engine(value: Any) -> tuple[Any, ...]:
        if not dataclasses.is_dataclass(value):
            raise _wrong_type(value, cls.__name__)
        return tuple(kind.to_engine(getattr(value, name)) for name, kind in fields)

    return Type({"struct": [[name, kind.json] for name, kind in fields]}, tuple, to_engine)


def _tensor(tensor: Any) -> Tensor:
    if not isinstance(tensor, Tensor):
        raise _wrong_type(tensor, "wavefeed.Tensor")
    values = np.asarray(tensor.values)
    if values.size == 0:
        raise ValueError("it returned an empty Tensor; return None, or raise wavefeed.Reject")
    if values.dtype.kind not in "fiub":
        raise TypeError(f"a Tensor holds floats or integers, not {values.dtype}")
    is_float = values.dtype.kind == "f"
    if not is_float and not -(2**31) <= int(values.min()) <= int(values.max()) < 2**31:
        raise ValueError("it returned a Tensor with integers that do not fit in 32 bits")
    contiguous = np.require(values, np.float32 if is_float else np.int32, ["C", "A"])
    return Tensor(contiguous, tensor.rate, tensor.hop)


def _wrong_type(value: Any, wanted: str) -> TypeError:
    return TypeError(f"it returned {type(value).__name__}, but its annotation says {wanted}")
