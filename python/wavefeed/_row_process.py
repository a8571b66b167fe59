"""A process that reads rows for a forked child, such as a `DataLoader`'s worker.

The engine's threads do not survive a fork, so the child starts a new interpreter and asks it over
pipes. That interpreter ends when the child does, since its input then ends.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import threading
import warnings
from typing import TYPE_CHECKING, Any

from wavefeed._wavefeed import Error

if TYPE_CHECKING:
    from wavefeed._address import Address

START = "import sys; sys.path[:] = sys.argv[1:]; import wavefeed._row_process as it; it.serve()"


class RowProcess:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, method: str, arguments: tuple[Any, ...]) -> Any:
        """Calls a method of the native dataset."""
        with self._lock:
            # An interrupted call leaves its answer in the pipe, so its process is not used again.
            process, self._process = self._process or _start(), None
            assert process.stdin is not None
            assert process.stdout is not None
            try:
                pickle.dump((self._address, method, arguments), process.stdin)
                process.stdin.flush()
                result, error = pickle.load(process.stdout)
            except (BrokenPipeError, EOFError, pickle.UnpicklingError):
                raise Error("the process that reads rows for this forked one has ended") from None
            self._process = process
        if error is not None:
            raise error
        return result


def _start() -> subprocess.Popen[bytes]:
    # In a session of its own, it does not get the terminal's Ctrl-C.
    return subprocess.Popen(
        [sys.executable, "-c", START, *map(os.fspath, sys.path)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )


def serve() -> None:
    # The process that first opened the dataset has issued its warnings.
    warnings.simplefilter("ignore")
    native = None
    try:
        while True:
            address, method, arguments = pickle.load(sys.stdin.buffer)
            answer: tuple[Any, Exception | None]
            try:
                native = native or address.open()
                answer = getattr(native, method)(*arguments), None
            except Exception as error:
                answer = None, error
            pickle.dump(answer, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
            sys.stdout.buffer.flush()
    except (BrokenPipeError, EOFError):
        os._exit(0)
