"""The floors: decode and FFT alone, bare positional reads, and writing to the disk.

The first two are the example `floor` of `udfs/dsp`, which `FLOOR` names or the path holds.
"""

import os
import time
from collections import Counter
from pathlib import Path

from bench import process
from bench.corpus import read_manifest
from bench.workloads import RATE, Workload


def transform_seconds(workload: Workload, manifest: Path, scratch: Path, cores: int) -> float:
    """Decodes each file once and takes as many FFTs as its rows have frames. Nothing resamples."""
    n_fft, hop, rate = (4096, 1024, workload.rate) if workload.name == "songs" else (512, 160, RATE)
    frames: Counter[str] = Counter()
    for row in read_manifest(manifest):
        frames[row.audio_filepath] += 1 + round(row.duration * rate) // hop
    listing = scratch / "floor.txt"
    lines = (f"{count} {manifest.parent / name}\n" for name, count in frames.items())
    listing.write_text("".join(lines), encoding="utf-8")
    return _seconds("transform", cores, n_fft, listing)


def reads_per_second(files: list[Path], item_bytes: int, count: int, cores: int) -> float:
    """Reads pieces in a random order, and neither converts nor batches them."""
    return count / _seconds("read", cores, item_bytes, count, *files)


def write_seconds(size: int, scratch: Path) -> float:
    """Writes one file and syncs it, as a build must and no peer does."""
    block = os.urandom(1 << 20)
    path = scratch / "floor.bin"
    start = time.perf_counter()
    with path.open("wb") as file:
        for done in range(0, size, len(block)):
            file.write(block[: size - done])
        file.flush()
        os.fsync(file.fileno())
    seconds = time.perf_counter() - start
    path.unlink()
    return seconds


def _seconds(*arguments: str | int | Path) -> float:
    return process.run(os.environ.get("FLOOR", "floor"), *map(str, arguments)).seconds
