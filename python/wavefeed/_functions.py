"""The decorator that makes a user's function or model callable from SQL."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import os
import queue
import re
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol, TypeAlias, overload

from wavefeed._fingerprint import calling, contents, fingerprint, remember_sources
from wavefeed._signature import Row, Signature

Paths: TypeAlias = "str | os.PathLike[str] | Iterable[str | os.PathLike[str]]"
Files: TypeAlias = "Paths | Callable[[dict[str, Any]], Paths]"


@dataclasses.dataclass(frozen=True)
class _Options:
    name: str
    batch_size: int | None
    batch_seconds: float | None
    concurrent: bool
    version: str | int | None
    files: Files
    ignore: tuple[str, ...]
    # The local names where the decorator was used, for annotations that are strings.
    names: Mapping[str, Any]

    @property
    def is_batched(self) -> bool:
        return self.batch_size is not None or self.batch_seconds is not None

    def paths(self, arguments: dict[str, Any]) -> list[Path]:
        files = self.files(dict(arguments)) if callable(self.files) else self.files
        return list(map(Path, [files] if isinstance(files, str | os.PathLike) else files))

    def code_of(self, target: Any) -> object:
        """The target, or the version that stands for its code."""
        return target if self.version is None else (target.__name__, str(self.version))


@dataclasses.dataclass(frozen=True)
class Prepared:
    """A function as the engine takes it."""

    signature: str
    fingerprint: str
    batch_size: int | None
    batch_seconds: float | None
    concurrent: bool
    call: Callable[[list[Row]], list[Any]]
    # Enter it around a build, so that a cache that the function fills does not count as an edit.
    calling: AbstractContextManager[None]


class Function:
    """A decorated function, or a decorated class with its arguments bound. Pass it in `functions=`.

    Calling it calls the original, which is `__wrapped__`.
    """

    __wrapped__: Any

    def __init__(
        self, target: Any, options: _Options, bound: inspect.BoundArguments | None = None
    ) -> None:
        functools.update_wrapper(self, target, updated=())
        self._options = options
        self._bound = bound
        self._model = _Model(target, bound)
        self._fingerprint: str | None = None

    def __repr__(self) -> str:
        return f"<wavefeed function {self.name}>"

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self._model.get()(*arguments, **named)

    @property
    def name(self) -> str:
        """Its name in SQL."""
        return self._options.name

    def named(self, name: str) -> Function:
        """The same function under another name in SQL, as for two sizes of one model."""
        options = dataclasses.replace(self._options, name=name.lower())
        return Function(self.__wrapped__, options, self._bound)

    def _arguments_and_files(self) -> tuple[dict[str, Any], list[Path]]:
        options = self._options
        arguments = {} if self._bound is None else dict(self._bound.arguments)
        kept = {name: value for name, value in arguments.items() if name not in options.ignore}
        return kept, options.paths(arguments)

    def _fingerprinted(self) -> list[object]:
        """What counts in the fingerprint of another function that calls this one."""
        kept, paths = self._arguments_and_files()
        return [self._options.code_of(self.__wrapped__), kept, contents(paths)]

    def _prepare(self) -> Prepared:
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

        kept, paths = self._arguments_and_files()
        current = fingerprint(target, kept, files=paths, version=options.version)
        # A model that was loaded from files that have since changed must not fill new cells.
        if self._bound is not None and self._fingerprint not in (None, current):
            self._model = _Model(target, self._bound)
        self._fingerprint = current

        model = self._model
        model.allow_retry()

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
            call,
            calling(target, paths),
        )


class FunctionClass:
    """A decorated class. Calling it binds the arguments of `__init__`, which runs only when a
    result is needed. The original class is `__wrapped__`."""

    __wrapped__: Any

    def __init__(self, target: type, options: _Options) -> None:
        functools.update_wrapper(self, target, updated=())
        self._options = options

    def __repr__(self) -> str:
        return f"<wavefeed function class {self.__wrapped__.__name__}>"

    def __call__(self, *arguments: Any, **named: Any) -> Function:
        bound = inspect.signature(self.__wrapped__).bind(*arguments, **named)
        bound.apply_defaults()
        return Function(self.__wrapped__, self._options, bound)

    def _fingerprinted(self) -> list[object]:
        paths = [] if callable(self._options.files) else self._options.paths({})
        return [self._options.code_of(self.__wrapped__), contents(paths)]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[type]:
        return (self.__wrapped__,)


class _Model:
    """The object that computes a function's results, and the thread that calls it."""

    def __init__(self, target: Any, bound: inspect.BoundArguments | None) -> None:
        self._instance = target if bound is None else None
        self._target = target
        self._bound = bound
        self._failure: BaseException | None = None
        self._constructing = threading.Lock()
        self._turn = threading.Lock()
        self._jobs: queue.SimpleQueue[Any] | None = None

    def get(self) -> Any:
        if self._instance is None and self._bound is not None:
            with self._constructing:
                if self._instance is None and self._failure is None:
                    self._construct(self._bound)
            if self._failure is not None:
                raise RuntimeError(f"{self._target.__name__}.__init__ failed") from self._failure
        return self._instance

    def _construct(self, bound: inspect.BoundArguments) -> None:
        try:
            self._instance = self._target(*bound.args, **bound.kwargs)
        except Exception as error:
            # Kept, so that each waiting thread does not load the model again.
            self._failure = error

    def allow_retry(self) -> None:
        self._failure = None

    def in_turn(self, run: Callable[[list[Row]], list[Any]], rows: list[Row]) -> list[Any]:
        with self._turn:
            return run(rows)

    def on_own_thread(self, run: Callable[[list[Row]], list[Any]], rows: list[Row]) -> list[Any]:
        """Always calls from the same thread, because torch keeps its gradient mode, its current
        device and its pool of workers for each thread."""
        with self._turn:
            if self._jobs is None:
                self._jobs = queue.SimpleQueue()
                name = "wavefeed-function"
                threading.Thread(target=_serve, args=(self._jobs,), name=name, daemon=True).start()
                weakref.finalize(self, self._jobs.put, None).atexit = False
            result: Future[list[Any]] = Future()
            self._jobs.put((run, rows, result))
            return result.result()


def _serve(jobs: queue.SimpleQueue[Any]) -> None:
    while (job := jobs.get()) is not None:
        run, rows, result = job
        try:
            result.set_result(run(rows))
        except BaseException as error:
            result.set_exception(error)
        # An idle thread must not keep its model alive.
        del job, run, rows, result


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
        options = _Options(
            sql_name, batch_size, batch_seconds, concurrent, version, files, ignored, names
        )
        return FunctionClass(target, options) if is_class else Function(target, options)

    return decorate if target is None else decorate(target)


Functions: TypeAlias = Iterable[Function | FunctionClass]


def prepare(functions: Functions | None) -> list[Prepared]:
    """Reads the functions' types and fingerprints them. A class takes its default arguments."""
    if isinstance(functions, Function | FunctionClass):
        functions = [functions]
    prepared = []
    for given in functions or ():
        if not isinstance(given, Function | FunctionClass):
            raise TypeError(f"functions= takes what @wavefeed.function decorates, not {given!r}")
        prepared.append((given() if isinstance(given, FunctionClass) else given)._prepare())
    return prepared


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
