"""Runs a program, and measures its wall time and peak memory from outside."""

import json
import os
import re
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Finished:
    output: bytes
    seconds: float
    peak_bytes: int

    @property
    def report(self) -> Any:
        return json.loads(self.output)


def run(*arguments: str | Path) -> Finished:
    """If the program fails, the benchmark exits with the program's message."""
    peaks, ended = [0], threading.Event()

    # A child's `ru_maxrss` includes this interpreter's memory, so the peak is polled from /proc.
    def watch(pid: int) -> None:
        while not ended.wait(POLL_SECONDS):
            with suppress(FileNotFoundError, ProcessLookupError):
                status = Path(f"/proc/{pid}/status").read_text()
                peaks.extend(1024 * int(size) for size in re.findall(r"VmHWM:\s*(\d+)", status))

    start = time.perf_counter()
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        watcher = threading.Thread(target=watch, args=(child.pid,), daemon=True)
        watcher.start()
        output, errors = child.communicate()
    seconds = time.perf_counter() - start
    ended.set()
    watcher.join()
    if child.returncode:
        message = errors.decode(errors="replace")
        raise SystemExit(f"{arguments[0]} ended with {child.returncode}\n{message}")
    return Finished(output, seconds, max(peaks))


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Pins the programs that start inside the `with` block to this many cores."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
