"""Large and awkward corpora. Each function writes its corpus once, and returns the manifest."""

import math
import struct
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from bench.corpus import Fields, Row, load, once, origin, read_manifest
from bench.workloads import RATE, SEGMENT_SECONDS

# A WAV file of this many 16-bit samples just fits in one 4 KiB block of a file system.
SMALL_FILE_SAMPLES = 2000
FILES_PER_FOLDER = 1000


def dense(manifest: Path, rows: int) -> Path:
    """A manifest of `rows` distinct labelled segments, spread evenly over a corpus's files."""

    def write(_: Path) -> Iterator[Fields]:
        names = sorted({row.audio_filepath for row in read_manifest(manifest)})
        length = round(SEGMENT_SECONDS * RATE)
        starts = [soundfile.info(manifest.parent / name).frames - length + 1 for name in names]
        if rows > sum(starts):
            raise SystemExit(f"{manifest.parent} has too little audio for {rows:,} segments")
        ends = np.cumsum(starts)
        positions = np.arange(rows) * ends[-1] // rows
        files = np.searchsorted(ends, positions, side="right")
        offsets = (positions - (ends - starts)[files]) / RATE
        for file, offset in zip(files.tolist(), offsets.tolist(), strict=True):
            yield {
                "audio_filepath": f"../{manifest.parent.name}/{names[file]}",
                "duration": SEGMENT_SECONDS,
                "label": "speech" if file % 2 else "background",
                "offset": offset,
            }

    return once(manifest.parent.with_name(f"{manifest.parent.name}-rows-{rows}"), write)


def small_files(sources: list[Path], count: int, work: Path) -> Path:
    """WAV files of an eighth of a second."""

    def write(folder: Path) -> Iterator[Fields]:
        speech, size = _speech(tuple(sources)), 2 * SMALL_FILE_SAMPLES
        header = struct.pack(
            "<4sI8sIHHIIHH4sI",
            *(b"RIFF", 36 + size, b"WAVEfmt ", 16, 1, 1, RATE, 2 * RATE, 2, 16, b"data", size),
        )
        for index in range(count):
            start = index * (len(speech) - SMALL_FILE_SAMPLES) // count
            samples = speech[start : start + SMALL_FILE_SAMPLES].astype("<i2")
            # The low bits of 32 samples hold the index, so that even silent files differ.
            samples[:32] = samples[:32] & ~1 | index >> np.arange(32) & 1
            name = f"{index // FILES_PER_FOLDER:03}/{index:06}.wav"
            if index % FILES_PER_FOLDER == 0:
                (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(header + samples.tobytes())
            yield vars(Row(str(index), name, SMALL_FILE_SAMPLES / RATE))

    return once(work / f"small-{count}-{origin(sources)}", write)


def long_recording(sources: list[Path], seconds: int, work: Path) -> Path:
    """One WAV file, which repeats the recordings until it is `seconds` long."""

    def write(folder: Path) -> Iterator[Fields]:
        speech, length = _speech(tuple(sources)), seconds * RATE
        with soundfile.SoundFile(folder / "long.wav", "w", RATE, 1) as file:
            for _ in range(math.ceil(length / len(speech))):
                file.write(speech[: length - file.frames])
        yield vars(Row("long", "long.wav", seconds))

    return once(work / f"long-{seconds}-{origin(sources)}", write)


@cache
def _speech(sources: tuple[Path, ...]) -> NDArray[np.int16]:
    """All the recordings, end to end."""
    joined = np.concatenate([load(path, RATE) for path in sources])
    samples: NDArray[np.int16] = (joined.clip(-1, 1) * 32767).astype(np.int16)
    return samples
