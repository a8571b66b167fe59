"""Puts files in the page cache or out of it, so that a run starts from a known state."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path


def warm(paths: Iterable[Path]) -> None:
    paths = list(paths)
    _advise(paths, os.POSIX_FADV_WILLNEED)  # Many reads at once, where the files are small.
    buffer = bytearray(1 << 20)
    for path in paths:
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def evict(paths: Iterable[Path]) -> None:
    """Drops the files' pages. Their inodes and folders stay cached."""
    os.sync()  # Dirty pages would stay.
    _advise(paths, os.POSIX_FADV_DONTNEED)


def clear(folder: Path) -> Path:
    """Removes an earlier run's output, and syncs so that nobody pays for another's writes."""
    if folder.exists():
        shutil.rmtree(folder)
    os.sync()
    return folder


def packs(dataset: Path) -> list[Path]:
    """The files that hold a dataset's payloads."""
    return sorted((dataset / "_blobs").iterdir())


def _advise(paths: Iterable[Path], advice: int) -> None:
    for path in paths:
        with path.open("rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, advice)
