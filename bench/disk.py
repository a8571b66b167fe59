"""Loads files into the page cache or evicts them, so that a run starts from a known state."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path


def warm(paths: Iterable[Path]) -> None:
    paths = list(paths)
    _advise(paths, os.POSIX_FADV_WILLNEED)  # Starts all the reads at once, for small files.
    buffer = bytearray(1 << 20)
    for path in paths:
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def evict(paths: Iterable[Path]) -> None:
    """Drops the files' data from the page cache. Inodes and directories stay cached."""
    os.sync()  # The kernel does not drop pages that are not yet written.
    _advise(paths, os.POSIX_FADV_DONTNEED)


def clear(folder: Path) -> Path:
    """Removes an earlier run's output, and syncs so that no earlier write slows the next run."""
    if folder.exists():
        shutil.rmtree(folder)
    os.sync()
    return folder


def size(folder: Path) -> int:
    """The bytes of all files in a folder, which need not exist."""
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def packs(dataset: Path) -> list[Path]:
    """The files that hold a dataset's payloads."""
    return sorted((dataset / "_blobs").iterdir())


def _advise(paths: Iterable[Path], advice: int) -> None:
    for path in paths:
        with path.open("rb", buffering=0) as file:
            os.posix_fadvise(file.fileno(), 0, 0, advice)
