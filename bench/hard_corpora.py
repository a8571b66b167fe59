"""Corpora that are large or awkward. Each is written once, and cheaply, and gives its manifest."""

import math
import struct
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from bench.corpus import Fields, Row, load, once, origin, read_manifest
from bench.workloads import RATE, SEGMENT_SECONDS

# With its header, such a file fills one block of a file system.
SMALL_FILE_SAMPLES = 2000
FILES_PER_FOLDER = 1000


def repeated(manifest: Path, times: int) -> Path:
    """Copies of a corpus, whose files differ by an ID3 tag so that none is taken for another."""

    def write(folder: Path) -> Iterator[Fields]:
        rows = read_manifest(manifest)
        yield from _elsewhere(manifest)
        for copy in range(1, times):
            tag = f"TAGcopy {copy}".encode().ljust(128, b"\0")
            for name in {row.audio_filepath for row in rows}:
                (folder / f"{copy}-{name}").write_bytes((manifest.parent / name).read_bytes() + tag)
            for row in rows:
                path = f"{copy}-{row.audio_filepath}"
                yield vars(replace(row, id=f"{copy}-{row.id}", audio_filepath=path))

    return once(_beside(manifest, f"times-{times}"), write)


def dense(manifest: Path, rows: int) -> Path:
    """This many labelled segments, all different, spread evenly over the corpus's recordings."""

    def write(_: Path) -> Iterator[Fields]:
        names = sorted({row.audio_filepath for row in read_manifest(manifest)})
        length = round(SEGMENT_SECONDS * RATE)
        starts = [soundfile.info(manifest.parent / name).frames - length + 1 for name in names]
        if rows > sum(starts):
            raise SystemExit(f"{manifest.parent} has too little audio for {rows:,} segments")
        ends = np.cumsum(starts)
        places = np.arange(rows) * ends[-1] // rows
        files = np.searchsorted(ends, places, side="right")
        offsets = (places - (ends - starts)[files]) / RATE
        for file, offset in zip(files.tolist(), offsets.tolist(), strict=True):
            yield {
                "audio_filepath": f"../{manifest.parent.name}/{names[file]}",
                "duration": SEGMENT_SECONDS,
                "label": "speech" if file % 2 else "background",
                "offset": offset,
            }

    return once(_beside(manifest, f"rows-{rows}"), write)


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
            # The index in the low bits keeps even silent files apart.
            samples[:32] = samples[:32] & ~1 | index >> np.arange(32) & 1
            name = f"{index // FILES_PER_FOLDER:03}/{index:06}.wav"
            if index % FILES_PER_FOLDER == 0:
                (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(header + samples.tobytes())
            yield vars(Row(str(index), name, SMALL_FILE_SAMPLES / RATE))

    return once(work / f"small-{count}-{origin(sources)}", write)


def long_recording(sources: list[Path], seconds: int, work: Path) -> Path:
    def write(folder: Path) -> Iterator[Fields]:
        yield _write_long(folder / "long.wav", sources, seconds, 0)

    return once(work / f"long-{seconds}-{origin(sources)}", write)


def with_huge_files(manifest: Path, sources: list[Path], count: int, seconds: int) -> Path:
    """The corpus, and after its last row a few long recordings."""

    def write(folder: Path) -> Iterator[Fields]:
        yield from _elsewhere(manifest)
        for index in range(count):
            yield _write_long(folder / f"huge-{index}.wav", sources, seconds, index * RATE)

    return once(_beside(manifest, f"huge-{count}-{seconds}"), write)


def _write_long(path: Path, sources: list[Path], seconds: int, skipped: int) -> Fields:
    speech, length = np.roll(_speech(tuple(sources)), -skipped), seconds * RATE
    with soundfile.SoundFile(path, "w", RATE, 1) as file:
        for _ in range(math.ceil(length / len(speech))):
            file.write(speech[: length - file.frames])
    return vars(Row(path.stem, path.name, seconds))


@cache
def _speech(sources: tuple[Path, ...]) -> NDArray[np.int16]:
    """All the recordings, end to end."""
    joined = np.concatenate([load(path, RATE) for path in sources])
    samples: NDArray[np.int16] = (joined.clip(-1, 1) * 32767).astype(np.int16)
    return samples


def _beside(manifest: Path, suffix: str) -> Path:
    return manifest.parent.with_name(f"{manifest.parent.name}-{suffix}")


def _elsewhere(manifest: Path) -> Iterator[Fields]:
    """The manifest's lines, as a folder beside its own would write them."""
    for row in read_manifest(manifest):
        yield vars(replace(row, audio_filepath=f"../{manifest.parent.name}/{row.audio_filepath}"))
