"""Hashes Python values, and follows the user's functions and classes to everything they use."""

import argparse
import collections
import dataclasses
import enum
import functools
import hashlib
import inspect
import logging
import os
import sys
import threading
import types
import weakref
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

from wavefeed._fingerprint_code import describe
from wavefeed._fingerprint_names import exported_name, is_library, is_own_namespace
from wavefeed._fingerprint_objects import (
    attributes_of,
    decorator_options,
    items_of,
    parts_of_value,
    wrapped_function,
)
from wavefeed._fingerprint_scope import Opaque, class_members, used_values
from wavefeed._fingerprint_state import State

__all__ = ["Hasher", "Opaque", "StateFinder", "UnknownFiles", "class_options"]

# The decorator's options for each class that it has decorated.
class_options: weakref.WeakKeyDictionary[type, Any] = weakref.WeakKeyDictionary()

# Objects that a function may use without any effect on its results.
_INERT = (logging.Logger, logging.LoggerAdapter, type(threading.Lock()), type(threading.RLock()))
# Classes whose instances hold nothing but their attributes and the items that `items_of` gives.
_TRANSPARENT = {
    *(object, dict, list, tuple, set, frozenset, str, bytes, int, float),
    *(collections.Counter, collections.OrderedDict, collections.defaultdict, collections.deque),
    *(argparse.Namespace, types.SimpleNamespace, types.MappingProxyType),
}
_INTERFACE_MODULES = {"abc", "collections.abc", "typing"}


class UnknownFiles(Opaque):
    """The code constructs a model whose `files=` depend on the constructor's arguments."""

    def __init__(self) -> None:
        super().__init__("is a model whose files= depend on arguments that are not known yet")


class Hasher:
    """Accumulates a hash that is the same in every process. A value it cannot read is `Opaque`."""

    def __init__(self, target: object, files: Sequence[str | os.PathLike[str]]) -> None:
        self._target = target
        self.state = State()
        # Whether a function that leads to the value in hand has `files=`.
        self._has_files = bool(files)
        # The target's package is the user's even where it is installed like a library.
        self._package = str(getattr(target, "__module__", "")).partition(".")[0]
        if isinstance(target, functools.partial):
            self._package = str(getattr(target.func, "__module__", "")).partition(".")[0]
        self._files = [Path(file).expanduser().absolute() for file in files]
        self._hash = hashlib.sha256()
        # Numbers the objects seen so far, and keeps them alive so that no id is used twice.
        self._seen: dict[int, tuple[int, object]] = {}
        # The variables that lead to the value in hand, for an error's message.
        self._path: tuple[str, ...] = ()
        # Functions and classes wait here, since recursing through a large project would overflow.
        self._waiting: collections.deque[tuple[Any, tuple[str, ...], bool]] = collections.deque()

    def digest(self) -> str:
        return self._hash.hexdigest()

    def add(self, value: object, *path: str) -> None:
        """Hashes the value and all that it uses. An error's message calls the value `path`."""
        self._path, self._has_files = path, bool(self._files)
        try:
            self._add(value)
            while self._waiting:
                definition, self._path, self._has_files = self._waiting.popleft()
                if isinstance(definition, type):
                    self._add_class(definition)
                else:
                    self._add_function(definition)
        except RecursionError:
            raise Opaque("is nested too deeply", *self._path[:3]) from None
        except Opaque as opaque:
            opaque.path[:0] = self._path
            raise

    def _add_named(self, name: str, value: object) -> None:
        self._write("name", name)
        self._path += (name,)
        self._add(value)
        self._path = self._path[:-1]

    def _add(self, value: Any) -> None:
        kind = type(value)
        if (kind is str or isinstance(value, PurePath)) and (file := self._declared(value)):
            self._write("declared file", file)
        elif kind in (str, bytes, bytearray):
            self._write(kind.__name__, value)
        elif kind is int:
            self._write("int", hex(value))
        elif value is None or value is ... or kind in (bool, float, complex, range):
            self._write(kind.__name__, repr(value))
        elif kind is tuple:
            self._add_all("tuple", value)
        elif isinstance(value, _INERT):
            self._write("inert", "")
        elif (parts := parts_of_value(value)) is not None:
            self._add(parts)
        elif kind.__module__ == "wavefeed._functions" and callable(value):
            self._add_decorated(value)
        elif id(value) in self._seen:
            self._write("seen", str(self._seen[id(value)][0]))
        elif name := self._library_name(value):
            self._write("library", name)
        else:
            self._seen[id(value)] = (len(self._seen), value)
            if isinstance(value, type | types.FunctionType):
                self._write("definition", value.__name__)
                self._waiting.append((value, self._path, self._has_files))
            else:
                self._add_instance(value)

    def _write(self, tag: str, content: str | bytes) -> None:
        data = content.encode(errors="surrogatepass") if isinstance(content, str) else content
        self._hash.update(f"{tag}:{len(data)}:".encode())
        self._hash.update(data)

    def _add_all(self, tag: str, values: Iterable[object]) -> None:
        self._write("begin", tag)
        for value in values:
            self._add(value)
        self._write("end", tag)

    def _add_members(self, members: Iterable[tuple[str, object]]) -> None:
        for name, value in members:
            if isinstance(value, Opaque):
                self._refuse(value)
            else:
                self._add_named(name, value)
        self._write("end", "members")

    def _refuse(self, opaque: Opaque) -> None:
        raise opaque

    def _add_decorated(self, value: Any) -> None:
        if value._has_unknown_files() and not self._has_files:
            raise UnknownFiles
        if id(value) in self._seen:
            return self._write("seen", str(self._seen[id(value)][0]))
        self._seen[id(value)] = (len(self._seen), value)
        had_files = self._has_files
        self._has_files = had_files or bool(value._options.files)
        self._add_all("decorated", value._fingerprinted(self.state))
        self._has_files = had_files

    def _declared(self, value: str | PurePath) -> str | None:
        """Describes the path of a declared file, or of a folder above it, without its location."""
        if not self._files or (isinstance(value, str) and os.sep not in value):
            return None
        path = Path(os.path.expanduser(value)).absolute()  # noqa: PTH111 (raises for "~nobody")
        if path in self._files:
            return str(self._files.index(path))
        for index, file in enumerate(self._files):
            if path.is_relative_to(file):
                return f"{index} holds {path.relative_to(file)}"
            if isinstance(value, PurePath) and file.is_relative_to(path):
                return f"{index} is at {file.relative_to(path)}"
        return None

    def _is_own(self, value: Any) -> bool:
        if isinstance(value, types.FunctionType):
            return is_own_namespace(value.__globals__, self._package)
        if isinstance(value, types.ModuleType):
            return is_own_namespace(vars(value), self._package)
        return self._claims_own_module(value)

    def _claims_own_module(self, value: Any) -> bool:
        """Goes by `__module__`, which a decorator's wrapper copies from the function it wraps."""
        module = getattr(value, "__module__", None) or type(value).__module__
        if isinstance(value, type) and module == "builtins":
            # A class that `exec` defines without a module's globals claims to be a builtin.
            return _is_made_at_run_time(value) and exported_name(value) is None
        return module not in sys.modules or not is_library(module, self._package)

    def _library_name(self, value: Any) -> str | None:
        if type(value) in _TRANSPARENT:
            return None
        if isinstance(value, types.ModuleType):
            if self._is_own(value):
                raise Opaque(f"is your module {value.__name__}, used other than as `module.name`")
            return value.__name__
        if self._is_own(value) or self._claims_own_module(value):
            return None
        name = exported_name(value)
        if name is None and isinstance(value, type) and not _is_made_at_run_time(value):
            return f"{value.__module__}.{value.__qualname__}"
        return name

    def _add_function(self, function: types.FunctionType) -> None:
        if self._is_own(function):
            code = describe(function)
            self._add_all("function", [code.description])
            self._add_members(used_values(function, code.write_only, self._package, self.state))
        elif registry := getattr(function, "registry", None):
            return self._add_all("singledispatch", [registry])
        else:
            # A function that a library made, such as a decorator's wrapper, can hold user's code.
            module = function.__globals__.get("__name__")
            self._add_all("library function", [module, function.__code__.co_name])
            self._add_members(inspect.getclosurevars(function).nonlocals.items())
        self._add_named("its defaults", (function.__defaults__, function.__kwdefaults__))
        attributes = self.state.entries(vars(function)).items()
        self._add_members((k, v) for k, v in attributes if k == "__wrapped__" or k[:2] != "__")

    def _add_class(self, cls: type) -> None:
        metaclass = type(cls) if self._is_own(type(cls)) else None
        self._add_all("class", [metaclass, cls.__bases__])
        self._add_members(class_members(cls, self.state))
        # A decorated subclass has its bases' options among its own.
        if cls not in class_options:
            for options in filter(None, map(class_options.get, cls.__mro__)):
                if callable(options.files) and not self._has_files:
                    self._refuse(UnknownFiles())
                self._add(options.without_arguments())

    def _add_instance(self, value: Any) -> None:
        kind = type(value)
        if isinstance(value, enum.Enum):
            return self._add_all("enum member", [kind, value.name, value.value])
        if not self._is_own(kind) and (wrapped := wrapped_function(value)) is not None:
            if hasattr(kind, "cache_clear") and hasattr(kind, "cache_info"):
                self.state.caches[id(value)] = value
            return self._add_all("wrapper", [kind.__name__, wrapped, decorator_options(value)])
        is_record = dataclasses.is_dataclass(value)
        for base in kind.__mro__:
            readable = base in _TRANSPARENT or base.__module__ in _INTERFACE_MODULES
            if not (
                readable or self._is_own(base) or (is_record and dataclasses.is_dataclass(base))
            ):
                raise Opaque(f"is a {kind.__module__}.{kind.__qualname__}, which cannot be hashed")
        if self._is_own(kind) and not _is_made_at_run_time(kind):
            raise Opaque(f"is a {kind.__qualname__} from compiled code")
        self._add(kind)
        self._add_all("items", items_of(value, self._sort_key, self.state))
        self._add_members(attributes_of(value, self.state))

    def _sort_key(self, item: object) -> str:
        """Orders the items of a set alike in every process."""
        if type(item) is str:
            return item
        hasher = Hasher(self._target, self._files)
        hasher._add(item)
        return hasher.digest()


class StateFinder(Hasher):
    """Walks the same values only to fill `state`. It skips what cannot be hashed, and it enters
    code that has a `version=`, whose caches go stale like any others."""

    def _write(self, tag: str, content: str | bytes) -> None:
        pass

    def _refuse(self, opaque: Opaque) -> None:
        pass

    def _sort_key(self, item: object) -> str:
        return ""

    def _add(self, value: Any) -> None:
        with suppress(Opaque, RecursionError):
            super()._add(value)

    def _add_class(self, cls: type) -> None:
        with suppress(OSError):
            super()._add_class(cls)

    def _add_function(self, function: types.FunctionType) -> None:
        # `getclosurevars` raises this for a library's function with an empty closure cell.
        with suppress(ValueError):
            super()._add_function(function)

    def _add_decorated(self, value: Any) -> None:
        if id(value) not in self.state.functions:
            self.state.functions[id(value)] = value
            self._add(value._reached(self.state))


def _is_made_at_run_time(cls: type) -> bool:
    heap_type = 1 << 9
    return bool(cls.__flags__ & heap_type)
