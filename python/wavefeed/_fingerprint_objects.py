"""Takes objects apart into the values that a fingerprint hashes."""

import collections
import functools
import inspect
import re
import sys
import types
import typing
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Any

import numpy as np

from wavefeed._fingerprint_names import is_library
from wavefeed._fingerprint_state import State
from wavefeed._types import Tensor

# Modules whose objects are small values, which pickling describes completely.
_VALUE_MODULES = {"_operator", "array", "datetime", "decimal", "fractions", "operator", "uuid"}


def parts_of_value(value: Any) -> tuple[object, ...] | None:
    """What an object of a known library type consists of."""
    kind = type(value)
    torch = sys.modules.get("torch")
    if kind in (np.ndarray, np.memmap) or isinstance(value, np.generic):
        content = value.tolist() if value.dtype.hasobject else value.tobytes()
        return ("numpy", isinstance(value, np.generic), value.dtype, value.shape, content)
    if isinstance(value, np.dtype):
        return ("dtype", str(value))
    if kind is np.ufunc and "vectorized" not in value.__name__:
        return ("ufunc", value.__name__)
    if kind is np.vectorize:
        return ("vectorize", value.pyfunc, value.otypes, value.excluded, value.signature)
    if kind is Tensor:
        return ("tensor", value.values, value.rate, value.hop)
    if torch and kind is torch.Tensor and value.layout is torch.strided:
        data = value.detach().cpu().resolve_conj().contiguous().reshape(-1).view(torch.uint8)
        return ("torch", str(value.dtype), tuple(value.shape), data.numpy())
    if torch and kind is torch.device:
        return ("device", str(value))
    if torch and kind in (torch.no_grad, torch.enable_grad, torch.inference_mode):
        return (kind.__name__, getattr(value, "mode", None))
    if torch and kind is torch.autocast:
        return ("autocast", value.device, value.fast_dtype, value._enabled)
    if isinstance(value, PurePath):
        return ("path", str(value))
    if kind is re.Pattern:
        return ("regex", value.pattern, value.flags)
    if kind is slice:
        return ("slice", value.start, value.stop, value.step)
    if kind in (functools.partial, functools.partialmethod):
        return ("partial", value.func, value.args, value.keywords)
    if kind in (staticmethod, classmethod):
        return (kind.__name__, value.__func__)
    if kind is property:
        return ("property", value.fget, value.fset, value.fdel)
    if kind is functools.cached_property:
        return ("cached_property", value.func)
    if kind is types.MethodType:
        return ("method", value.__func__, value.__self__)
    if kind in (types.MethodDescriptorType, types.WrapperDescriptorType):
        return ("method", value.__name__, value.__objclass__)
    if kind in (types.BuiltinMethodType, types.MethodWrapperType):
        owner = value.__self__
        if owner is not None and not isinstance(owner, types.ModuleType):
            return ("method", value.__name__, owner)
    if (origin := typing.get_origin(value)) is not None and origin is not value:
        is_union = origin in (typing.Union, types.UnionType)
        return ("generic", "union" if is_union else origin, typing.get_args(value))
    if kind in (typing.TypeVar, typing.ParamSpec, typing.ForwardRef):
        return ("type", repr(value))
    if kind.__module__ in _VALUE_MODULES and is_library(kind.__module__, ""):
        _, *state = value.__reduce_ex__(2)
        return (kind.__name__, str(value) if kind.__module__ == "fractions" else tuple(state))
    return None


def wrapped_function(value: Any) -> object:
    """The function behind a decorator that makes an object, as `functools.cache` does."""
    if isinstance(value, type | types.FunctionType) or not callable(value):
        return None
    return inspect.getattr_static(value, "__wrapped__", None)


def decorator_options(wrapper: Any) -> object:
    """The settings of a library's decorator that can change results."""
    package = type(wrapper).__module__.partition(".")[0]
    if package == "functools":
        return None
    if package == "numba":
        return getattr(wrapper, "targetoptions", None)
    return {
        key: value for key, value in attributes_of(wrapper, State()) if not key.startswith("__")
    }


def items_of(value: Any, sort_key: Callable[[object], str], state: State) -> Iterator[object]:
    if isinstance(value, collections.defaultdict):
        yield value.default_factory
    if isinstance(value, collections.deque):
        yield value.maxlen
    if isinstance(value, dict):
        yield from state.entries(value).items()
    elif isinstance(value, types.MappingProxyType):
        yield from list(value.items())
    elif isinstance(value, list | collections.deque):
        yield from state.entries(value).values()
    elif isinstance(value, tuple):
        yield from value
    elif isinstance(value, set | frozenset):
        yield from sorted(state.entries(value) if isinstance(value, set) else value, key=sort_key)
    elif isinstance(value, str | bytes | int | float):
        yield value.__getnewargs__()


def attributes_of(value: object, state: State) -> list[tuple[str, object]]:
    found = state.entries(vars(value)) if hasattr(value, "__dict__") else {}
    for base in type(value).__mro__:
        if "__slots__" in vars(base):
            for name, slot in vars(base).items():
                if isinstance(slot, types.MemberDescriptorType) and hasattr(value, name):
                    found[name] = getattr(value, name)
    return list(found.items())
