"""The decorator that makes a user's function or model callable from SQL."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol, TypeAlias, overload

from wavefeed._fingerprint import contents, fingerprint, remember_sources, state_of
from wavefeed._fingerprint_state import State, is_building
from wavefeed._fingerprint_values import class_options
from wavefeed._function_model import Model
from wavefeed._function_options import Files, Options
from wavefeed._signature import Row, Signature


@dataclasses.dataclass(frozen=True)
class Prepared:
    """A function as the engine takes it."""

    signature: str
    fingerprint: str
    batch_size: int | None
    batch_seconds: float | None
    concurrent: bool
    takes_chunks: bool
    call: Callable[[list[Row]], list[Any]]
    # Enter it around a build, so that a cache that the function fills does not count as an edit.
    calling: AbstractContextManager[None]


class Function:
    """A decorated function, or a decorated class with its arguments bound. Pass it in `functions=`.

    Calling it calls the original, which is `__wrapped__`.
    """

    __wrapped__: Any

    def __init__(
        self, target: Any, options: Options, bound: inspect.BoundArguments | None = None
    ) -> None:
        functools.update_wrapper(self, target, updated=())
        self._options = options
        self._bound = bound
        self._model = Model(target, bound)

    def __repr__(self) -> str:
        return f"<wavefeed function {self.name}>"

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        model = self._model
        if not model.is_loaded and not is_building():
            # Nothing records which files and constants this load reads.
            model.fingerprints = set()
        return model.get()(*arguments, **named)

    @property
    def name(self) -> str:
        """Its name in SQL."""
        return self._options.name

    def named(self, name: str) -> Function:
        """The same function under another name in SQL, as for two sizes of one model."""
        options = dataclasses.replace(self._options, name=name.lower())
        return Function(self.__wrapped__, options, self._bound)

    def _factories(self) -> dict[str, Callable[[], Any]]:
        """The `default_factory` of each dataclass field that was given no argument."""
        if self._bound is None or not dataclasses.is_dataclass(self.__wrapped__):
            return {}
        given, parameters = self._bound.arguments, self._bound.signature.parameters
        return {
            it.name: it.default_factory
            for it in dataclasses.fields(self.__wrapped__)
            if callable(it.default_factory)
            and it.name in given
            and given[it.name] is parameters[it.name].default
            and type(given[it.name]).__module__ == "dataclasses"
        }

    def _arguments(self) -> dict[str, Any]:
        """The arguments that count. A `default_factory` counts as part of the class's code."""
        arguments = {} if self._bound is None else self._bound.arguments
        skipped = {*self._options.ignore, *self._factories()}
        kept = {name: value for name, value in arguments.items() if name not in skipped}
        if self._options.base_versions:
            kept["its bases' versions"] = self._options.base_versions
        return kept

    def _paths(self) -> list[Path]:
        arguments = {} if self._bound is None else dict(self._bound.arguments)
        if callable(self._options.files):
            arguments |= {name: factory() for name, factory in self._factories().items()}
        return self._options.paths(arguments)

    def _attributes(self, state: State) -> dict[str, Any]:
        """The attributes that the user has set on this object."""
        own = ("_options", "_bound", "_model")
        entries = state.entries(vars(self)).items()
        return {name: value for name, value in entries if name not in own and name[:2] != "__"}

    def _has_unknown_files(self) -> bool:
        return False

    def _fingerprinted(self, state: State) -> list[object]:
        """What counts in the fingerprint of another function that calls this one."""
        code = self._options.code_of(self.__wrapped__)
        return [code, self._arguments(), contents(self._paths()), self._attributes(state)]

    def _reached(self, state: State) -> list[object]:
        """What can hold a cache. The ready models keep none outside their instances."""
        is_ready = str(self.__wrapped__.__module__).startswith("wavefeed.")
        return [None if is_ready else self.__wrapped__, self._arguments(), self._attributes(state)]

    def _fingerprint(self) -> str:
        version = self._options.version
        return fingerprint(
            self.__wrapped__, self._arguments(), files=self._paths(), version=version
        )

    def _drop_stale_model(self, fingerprints: set[str]) -> None:
        """A model that was loaded from other files or constants must not fill new cells."""
        if self._bound is not None and not fingerprints <= self._model.fingerprints:
            self._model = Model(self.__wrapped__, self._bound)
            self._model.fingerprints = fingerprints
        self._model.allow_retry()

    def _prepare(self, current: str, state: State) -> Prepared:
        options, target = self._options, self.__wrapped__
        try:
            signature = Signature(
                target if self._bound is None else target.__call__,
                is_method=self._bound is not None,
                is_batched=options.is_batched,
                names=options.names,
            )
        except (TypeError, NameError) as error:
            raise TypeError(f"the function `{self.name}`: {error}") from None

        model = self._model

        def run(rows: list[Row]) -> list[Any]:
            return signature.call(model.get(), rows)

        call = run
        if not options.concurrent:
            is_model = self._bound is not None or options.is_batched
            call = functools.partial(model.on_own_thread if is_model else model.in_turn, run)
        return Prepared(
            signature.to_json(self.name),
            current,
            options.batch_size,
            options.batch_seconds,
            options.concurrent,
            signature.takes_chunks,
            call,
            state.recording(current),
        )


class FunctionClass:
    """A decorated class. Calling it binds the arguments of `__init__`, which runs only when a
    result is needed. The original class is `__wrapped__`."""

    __wrapped__: Any

    def __init__(self, target: type, options: Options) -> None:
        functools.update_wrapper(self, target, updated=())
        self._options = options

    def __repr__(self) -> str:
        return f"<wavefeed function class {self.__wrapped__.__name__}>"

    def __call__(self, *arguments: Any, **named: Any) -> Function:
        bound = inspect.signature(self.__wrapped__).bind(*arguments, **named)
        bound.apply_defaults()
        return Function(self.__wrapped__, self._options, bound)

    def _has_unknown_files(self) -> bool:
        return callable(self._options.files)

    def _fingerprinted(self, state: State) -> list[object]:
        return [self._options.code_of(self.__wrapped__), self._options.without_arguments()]

    def _reached(self, state: State) -> list[object]:
        return [self.__wrapped__]

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("__") or name == "_options":
            super().__setattr__(name, value)
        else:
            setattr(self.__wrapped__, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self.__wrapped__, name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[type]:
        return (self.__wrapped__,)


class _Decorator(Protocol):
    @overload
    def __call__(self, target: type, /) -> FunctionClass: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, target: Callable[..., Any], /) -> Function: ...


@overload
def function(target: type, /) -> FunctionClass: ...  # type: ignore[overload-overlap]
@overload
def function(target: Callable[..., Any], /) -> Function: ...
@overload
def function(
    *,
    name: str | None = None,
    batch_size: int | None = None,
    batch_seconds: float | None = None,
    concurrent: bool = False,
    version: str | int | None = None,
    files: Files = (),
    ignore: Sequence[str] = (),
) -> _Decorator: ...


def function(
    target: Any = None,
    /,
    *,
    name: str | None = None,
    batch_size: int | None = None,
    batch_seconds: float | None = None,
    concurrent: bool = False,
    version: str | int | None = None,
    files: Files = (),
    ignore: Sequence[str] = (),
) -> Any:
    """Makes a function, or a class with `__call__`, callable from SQL. Annotations give its types.

    Args:
        name: Its name in SQL; by default its own, with `MyModel` as `my_model`.
        batch_size: It takes lists of up to this many rows, and returns a list.
        batch_seconds: The same, with a limit on rows × seconds of the longest row.
        concurrent: Several threads may call it at once.
        version: Stands for its code in the fingerprint. Change it whenever the results change.
        files: Files or folders that its results depend on, or a function that gives them from a
            dict of the arguments of `__init__`.
        ignore: Arguments of `__init__` that do not affect its results, such as "device".
    """
    if batch_size is not None and (not isinstance(batch_size, int) or batch_size < 1):
        raise ValueError(f"batch_size must be a whole number above 0, not {batch_size!r}")
    if batch_seconds is not None and not 0 < batch_seconds < float("inf"):
        raise ValueError(f"batch_seconds must be above 0, not {batch_seconds!r}")
    remember_sources()
    caller = sys._getframe(1)
    scope = {} if caller.f_locals is caller.f_globals else caller.f_locals
    names = {key: it for key, it in scope.items() if isinstance(it, type) or inspect.ismodule(it)}
    ignored = (ignore,) if isinstance(ignore, str) else tuple(ignore)
    if not callable(files) and not isinstance(files, str | os.PathLike):
        files = tuple(files)

    def decorate(target: Any) -> Function | FunctionClass:
        is_class = isinstance(target, type)
        if is_class and not any("__call__" in vars(base) for base in target.__mro__):
            raise TypeError(f"the class {target.__name__} needs a method `__call__`")
        if not is_class and not inspect.isfunction(inspect.unwrap(target)):
            raise TypeError(f"wavefeed.function decorates a function or a class, not {target!r}")
        known = inspect.signature(target).parameters if is_class else {}
        if unknown := [it for it in ignored if it not in known]:
            raise TypeError(f"ignore names `{unknown[0]}`, which is no argument of `__init__`")
        own = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", target.__name__)
        sql_name = (name or (own if is_class else target.__name__)).lower()
        options = Options(
            sql_name, batch_size, batch_seconds, concurrent, version, files, ignored, names
        )
        if not is_class:
            return Function(target, options)
        options = class_options[target] = options.inheriting(target)
        return FunctionClass(target, options)

    return decorate if target is None else decorate(target)


# mypy ignores what a class decorator returns, and takes `Vad()` for a plain callable object.
Functions: TypeAlias = Iterable[Function | FunctionClass | Callable[..., Any]]


def bind(functions: Functions | None) -> list[Function]:
    """The functions as a list, in which a class takes its default arguments."""
    if isinstance(functions, Function | FunctionClass):
        functions = [functions]
    bound = []
    for given in functions or ():
        if not isinstance(given, Function | FunctionClass):
            raise TypeError(f"functions= takes what @wavefeed.function decorates, not {given!r}")
        bound.append(given() if isinstance(given, FunctionClass) else given)
    return bound


def prepare(functions: Functions | None) -> list[Prepared]:
    """Reads the functions' types and fingerprints them."""
    found = [(it, it._fingerprint(), state_of(it.__wrapped__, it)) for it in bind(functions)]
    users: dict[Function, set[str]] = {}
    for _, current, state in found:
        state.drop_stale(current)
        for reached in state.functions.values():
            if isinstance(reached, Function):
                users.setdefault(reached, set()).add(current)
    for reached, fingerprints in users.items():
        reached._drop_stale_model(fingerprints)
    return [it._prepare(current, state) for it, current, state in found]


def describe(error: BaseException) -> str:
    """An exception and its traceback, from the first frame of the user's code."""
    skipped = ("wavefeed._", "concurrent.futures", "importlib.")
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(skipped):
        frames = frames.tb_next
    if frames is None and error.__cause__ is not None:
        return f"{error}: {describe(error.__cause__)}"
    if frames is None:
        return str(error)
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()
