"""The floors: decode and FFT alone, bare positional reads, and writing to the disk.

The first two are the example `floor` of `udfs/dsp`, which `FLOOR` names or the path holds.
"""

import fcntl
import mmap
import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from bench import disk, process
from bench.corpus import read_manifest
from bench.workloads import RATE, Workload

BLOCK = 2 << 20
SYNC_EVERY = 8 * BLOCK


def transform_seconds(workload: Workload, manifest: Path, scratch: Path, cores: int) -> float:
    """Decodes each file once and takes as many FFTs as its rows have frames. Nothing resamples."""
    return _seconds("transform", cores, *_transforms(workload, manifest, scratch))


def transform_beside_write_seconds(
    workload: Workload, manifest: Path, size: int, scratch: Path, cores: int
) -> float:
    """Decode and FFT while this many bytes are written, which they neither feed nor wait for."""
    transforms, folder = _transforms(workload, manifest, scratch), disk.clear(scratch / "floor")
    with ThreadPoolExecutor(1) as beside:
        writing = beside.submit(_write, size, folder, SYNC_EVERY)
        seconds = _seconds("transform", cores, *transforms)
    writing.result()  # Raises what it raised.
    disk.clear(folder)
    return seconds


def reads_per_second(files: list[Path], item_bytes: int, count: int, cores: int) -> float:
    """Reads pieces in a random order, and neither converts nor batches them."""
    return count / _seconds("read", cores, item_bytes, count, *files)


def write_seconds(size: int, scratch: Path) -> float:
    """Writes one file and syncs it, as a build must and no peer does, in the faster of two ways."""
    folder = scratch / "floor"
    seconds = min(_write(size, disk.clear(folder), every) for every in (SYNC_EVERY, None))
    disk.clear(folder)
    return seconds


def _transforms(workload: Workload, manifest: Path, scratch: Path) -> tuple[int, Path]:
    """The length of the FFT, and a list of the files with the frames of each."""
    n_fft, hop, rate = (4096, 1024, workload.rate) if workload.name == "songs" else (512, 160, RATE)
    frames: Counter[str] = Counter()
    for row in read_manifest(manifest):
        frames[row.audio_filepath] += 1 + round(row.duration * rate) // hop
    listing = scratch / "floor.txt"
    lines = (f"{count} {manifest.parent / name}\n" for name, count in frames.items())
    listing.write_text("".join(lines), encoding="utf-8")
    return n_fft, listing


def _write(size: int, folder: Path, sync_every: int | None) -> float:
    """Past the page cache and from one huge page, where the system allows: each is much faster."""
    folder.mkdir()
    with mmap.mmap(-1, BLOCK, mmap.MAP_PRIVATE) as block, (folder / "bytes").open("wb", 0) as file:
        with suppress(OSError):
            block.madvise(mmap.MADV_HUGEPAGE)
        with suppress(OSError):
            fcntl.fcntl(file, fcntl.F_SETFL, os.O_DIRECT)
        block.write(os.urandom(BLOCK))
        start = time.perf_counter()
        while file.tell() < size:
            file.write(block)
            if sync_every and file.tell() % sync_every == 0:
                os.fdatasync(file)
        os.fdatasync(file)
        return time.perf_counter() - start


def _seconds(*arguments: str | int | Path) -> float:
    return process.run(os.environ.get("FLOOR", "floor"), *map(str, arguments)).seconds
