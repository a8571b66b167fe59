"""Makes a workload's audio files and manifest from the recordings that the user names."""

import hashlib
import json
import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from bench.workloads import SEGMENT_SECONDS, SEGMENT_STRIDE, SONG_SECONDS, Workload

SUFFIXES = {".flac", ".mp3", ".ogg", ".wav"}

# A line of a manifest.
Fields = dict[str, Any]


@dataclass(frozen=True)
class Row:
    """One line of a NeMo manifest. A row without an offset covers the whole file."""

    id: str
    audio_filepath: str
    duration: float
    offset: float | None = None


def find_audio(folders: list[Path]) -> list[Path]:
    """Every audio file under the folders, in a fixed order."""
    found = (path for folder in folders for path in folder.resolve().rglob("*"))
    return sorted(path for path in found if path.suffix.lower() in SUFFIXES)


def read_manifest(manifest: Path) -> list[Row]:
    with manifest.open(encoding="utf-8") as lines:
        return [Row(**json.loads(line)) for line in lines]


def files_of(manifest: Path) -> list[Path]:
    """The distinct audio files that the manifest names."""
    with manifest.open(encoding="utf-8") as lines:
        names = dict.fromkeys(json.loads(line)["audio_filepath"] for line in lines)
    return [manifest.parent / name for name in names]


def make(workload: Workload, sources: list[Path], scale: float, work: Path) -> Path:
    """Writes the workload's files under `work` if they are missing, and returns the manifest."""
    files = math.ceil(workload.files * scale)

    def write(folder: Path) -> Iterator[Fields]:
        recording = cache(load)
        for index in range(files):
            samples = recording(sources[index % len(sources)], workload.rate)
            if workload.name == "songs":
                samples = _as_song(samples, workload.rate)
            # Each copy has its own gain, so that a cache keyed on content cannot skip a copy.
            gain = 0.9 - 0.4 * index / files
            path = folder / f"{index:06}.{workload.suffix}"
            if workload.encoder:
                _encode(path, samples * gain, workload.rate, *workload.encoder)
            else:
                soundfile.write(path, samples * gain, workload.rate)
            yield from map(vars, _rows(workload, path, len(samples) / workload.rate))

    return once(work / f"{workload.name}-{files}-{origin(sources)}", write)


def once(folder: Path, write: Callable[[Path], Iterator[Fields]]) -> Path:
    """The folder's manifest. If that is missing, `write` makes the audio and yields the lines."""
    manifest = folder / "manifest.jsonl"
    if manifest.exists():
        return manifest
    print(f"making {folder}", file=sys.stderr)
    folder.mkdir(parents=True, exist_ok=True)
    draft = manifest.with_suffix(".draft")
    with draft.open("w", encoding="utf-8") as lines:
        for fields in write(folder):
            given = {name: value for name, value in fields.items() if value is not None}
            lines.write(json.dumps(given) + "\n")
    return draft.rename(manifest)


def origin(sources: list[Path]) -> str:
    """A short hash for folder names, so that other recordings get another corpus."""
    return hashlib.sha256(repr([str(path) for path in sources]).encode()).hexdigest()[:8]


def load(path: Path, rate: int) -> NDArray[np.float32]:
    samples, native_rate = soundfile.read(path, dtype="float32", always_2d=True)
    mono: NDArray[np.float32] = soxr.resample(samples.mean(axis=1), native_rate, rate)
    return mono


def _encode(path: Path, mono: NDArray[np.float32], rate: int, encoder: str, bit_rate: int) -> None:
    import av

    frame = av.AudioFrame.from_ndarray(mono[None], format="flt", layout="mono")
    frame.sample_rate, frame.pts = rate, 0
    with av.open(str(path), "w") as file:
        stream = file.add_stream(encoder, rate, layout="mono", bit_rate=bit_rate)
        file.mux([*stream.encode(frame), *stream.encode(None)])


def _as_song(samples: NDArray[np.float32], rate: int) -> NDArray[np.float32]:
    """Loops the recording to a song's length, with the right channel a second behind."""
    left = np.resize(samples, SONG_SECONDS * rate)
    return np.stack([left, np.roll(left, rate)], axis=1)


def _rows(workload: Workload, path: Path, seconds: float) -> Iterator[Row]:
    if workload.name != "segments":
        yield Row(path.stem, path.name, seconds)
        return
    for index in range(math.floor((seconds - SEGMENT_SECONDS) / SEGMENT_STRIDE) + 1):
        offset = round(index * SEGMENT_STRIDE, 2)
        yield Row(f"{path.stem}-{index}", path.name, SEGMENT_SECONDS, offset)
