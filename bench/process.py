"""Runs a program and measures it from outside: time, CPU and peak memory."""

import bisect
import json
import os
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SAMPLE_EVERY = 0.02


@dataclass(frozen=True)
class Finished:
    output: bytes
    seconds: float
    cpu_seconds: float
    main_thread_seconds: float
    stolen_seconds: float
    peak_bytes: int
    # (seconds, CPU seconds) since the start, from the start on.
    samples: list[tuple[float, float]]

    @property
    def report(self) -> Any:
        return json.loads(self.output)

    def cores_used(self, last: float = 1) -> float:
        """The mean number of busy cores over this last share of the time."""
        since = (1 - last) * self.seconds
        index = bisect.bisect_right(self.samples, since, key=lambda sample: sample[0]) - 1
        seconds, cpu_seconds = self.samples[index]
        return (self.cpu_seconds - cpu_seconds) / (self.seconds - seconds)


def run(*arguments: str | Path) -> Finished:
    """If the program fails, so does the benchmark."""
    samples, peaks, ended = [(0.0, 0.0)], [0], threading.Event()

    # The `ru_maxrss` of a child counts this interpreter's memory too, so /proc is asked instead.
    def watch(pid: int) -> None:
        while not ended.wait(SAMPLE_EVERY):
            with suppress(FileNotFoundError, ProcessLookupError):
                samples.append((time.perf_counter() - start, cpu_seconds(pid)))
                status = Path(f"/proc/{pid}/status").read_text()
                peaks.extend(1024 * int(size) for size in re.findall(r"VmHWM:\s*(\d+)", status))

    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        stolen_before, start = _stolen_seconds(), time.perf_counter()
        with subprocess.Popen(arguments, stdout=output, stderr=errors) as child:
            watcher = threading.Thread(target=watch, args=(child.pid,), daemon=True)
            watcher.start()
            # Until it is reaped, /proc still tells its main thread's time from the others'.
            os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
            seconds = time.perf_counter() - start
            stolen = _stolen_seconds() - stolen_before
            main = int(Path(f"/proc/{child.pid}/schedstat").read_text().split()[0]) / 1e9
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
        ended.set()
        watcher.join()
        output.seek(0)
        errors.seek(0)
        if child.returncode:
            message = errors.read().decode(errors="replace")
            raise SystemExit(f"{arguments[0]} ended with {child.returncode}\n{message}")
        cpu = usage.ru_utime + usage.ru_stime
        return Finished(output.read(), seconds, cpu, main, stolen, max(peaks), samples)


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Keeps every thread of the programs that are run meanwhile on this many cores."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def cpu_seconds(pid: int) -> float:
    """What a running process has used so far."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _stolen_seconds() -> float:
    """How long this machine's cores have waited for their host so far."""
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")
