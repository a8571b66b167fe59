"""The values of a query's parameters, in the form that the engine takes them."""

from __future__ import annotations

import datetime
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

Parameters = Mapping[str, Any] | Sequence[Any]
"""Values for `$name` by name, or for `$1` or `?` by position."""

# Deeper lists, and one that contains itself, are refused.
MAX_DEPTH = 8


def named(parameters: Parameters | None) -> list[tuple[str, Any]]:
    if isinstance(parameters, list | tuple):
        parameters = {str(number): value for number, value in enumerate(parameters, 1)}
    if parameters is not None and not isinstance(parameters, Mapping):
        raise TypeError(f"params must be a dict or a list, not {type(parameters).__name__}")
    return [(name, _plain(name, value, 0)) for name, value in (parameters or {}).items()]


def unwrapped(value: Any) -> Any:
    """An array or a scalar of NumPy, PyTorch, pandas, pyarrow or Polars as Python's own values."""
    for method in ("tolist", "to_pylist", "to_list", "as_py"):
        if hasattr(value, method):
            return getattr(value, method)()
    return value


def _plain(name: str, value: Any, depth: int) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "mM":
        value = value.astype(str)
    value = unwrapped(value)
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise ValueError(f"the parameter ${name} does not fit in 64 bits")
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, list | tuple | range | set | frozenset) and depth < MAX_DEPTH:
        return [_plain(name, item, depth + 1) for item in value]
    raise TypeError(
        f"the parameter ${name} must be a number, a boolean, text, a date, None or a list of them, "
        f"not {type(value).__name__}"
    )
