"""Loads a user's model once, and calls it from one thread."""

from __future__ import annotations

import inspect
import queue
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from wavefeed._signature import Row


class Model:
    """The object that computes a function's results, and the thread that calls it."""

    def __init__(self, target: Any, bound: inspect.BoundArguments | None) -> None:
        self._instance = target if bound is None else None
        self._target = target
        self._bound = bound
        self._failure: BaseException | None = None
        self._constructing = threading.Lock()
        self._turn = threading.Lock()
        self._jobs: queue.SimpleQueue[Any] | None = None
        # The fingerprints of the functions that may use this instance.
        self.fingerprints: set[str] = set()

    @property
    def is_loaded(self) -> bool:
        return self._instance is not None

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
