"""Measures how far wavefeed's features are from other libraries' on a folder of speech.

python -m bench.accuracy FOLDER [--transcribe COUNT]

WAVEFEED names the command. The default is the `wavefeed` on the path.
"""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile
import soxr
import torch
import transformers
from numpy.typing import NDArray

from bench.namesakes import NAMESAKES, Namesake

SUFFIXES = {".flac", ".mp3", ".ogg", ".wav"}


def write_clips(sources: Iterable[Path], rate: int, folder: Path) -> Path:
    """Makes a folder of 16-bit mono files, so that both sides read the same samples."""
    folder.mkdir()
    for number, source in enumerate(sources):
        samples, native = soundfile.read(source, always_2d=True)
        samples = soxr.resample(samples.mean(axis=1), native, rate)
        soundfile.write(folder / f"{number:06}.wav", samples.clip(-1, 1), rate)
    return folder


def evaluate(wavefeed: Path, folder: Path, expression: str) -> list[NDArray[Any]]:
    """The value of an expression over `x` for each file, in the order of the file names."""
    value = expression if expression.startswith("loudness(") else f"to_list({expression})"
    query = f"SELECT id, {value} AS value FROM (SELECT id, decode_audio(audio) AS x FROM manifest)"
    command = [str(wavefeed), "sql", str(folder), query, "--format", "parquet"]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    rows = pq.read_table(pa.BufferReader(output)).sort_by("id")["value"]
    return [to_array(row) for row in rows.to_numpy()]


def to_array(nested: Any) -> NDArray[Any]:
    """Stacks the nested object arrays that pyarrow returns for a list of lists."""
    array = np.asarray(nested)
    return np.stack([to_array(part) for part in array]) if array.dtype == object else array


def differences(wavefeed: Path, folder: Path, namesake: Namesake) -> NDArray[np.float64]:
    """The absolute difference of every value of every clip. Shapes must be equal."""
    found = []
    paths = sorted(folder.iterdir())
    for path, ours in zip(paths, evaluate(wavefeed, folder, namesake.sql), strict=True):
        theirs = np.asarray(namesake.reference(*soundfile.read(path, dtype="float32")), np.float64)
        if ours.shape != theirs.shape:
            raise ValueError(f"{namesake.sql} is {ours.shape} for {path}, not {theirs.shape}")
        found.append(np.abs(ours - theirs).ravel())
    return np.concatenate(found)


def equal_transcripts(wavefeed: Path, folder: Path) -> int:
    """Counts the clips that whisper-tiny transcribes alike from wavefeed's and its own features."""
    name = "openai/whisper-tiny"
    model: Any = transformers.WhisperForConditionalGeneration.from_pretrained(name)
    processor: Any = transformers.WhisperProcessor.from_pretrained(name)
    padded = "log_mel(crop(x, seconds => 30, at => 'start'), preset => 'whisper')"
    equal = 0
    for path, ours in zip(
        sorted(folder.iterdir()), evaluate(wavefeed, folder, padded), strict=True
    ):
        theirs = processor(soundfile.read(path)[0], sampling_rate=16000).input_features[0]
        both = torch.from_numpy(np.stack([ours.T, theirs]))
        texts = processor.batch_decode(
            model.generate(both, language="en"), skip_special_tokens=True
        )
        equal += texts[0] == texts[1]
        print(*dict.fromkeys(texts), sep="\n  against its own:")
    return equal


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="searched for audio files, at any depth")
    parser.add_argument(
        "--transcribe",
        type=int,
        default=0,
        metavar="COUNT",
        help="also transcribe this many clips with whisper-tiny, which is downloaded",
    )
    arguments = parser.parse_args()
    wavefeed = Path(os.environ.get("WAVEFEED", "wavefeed"))
    sources = sorted(p for p in arguments.folder.rglob("*") if p.suffix.lower() in SUFFIXES)
    if not sources:
        parser.error(f"{arguments.folder} holds no audio files")

    with tempfile.TemporaryDirectory() as scratch:
        rates = {namesake.rate for namesake in NAMESAKES}
        folders = {rate: write_clips(sources, rate, Path(scratch, str(rate))) for rate in rates}
        print("| Call | Against | Mean | Largest | Values over 0.01 |\n|---|---|---|---|---|")
        for namesake in NAMESAKES:
            found = differences(wavefeed, folders[namesake.rate], namesake)
            against = f"{namesake.library} {version(namesake.library)}"
            errors = f"{found.mean():.1e} | {found.max():.1e}"
            over = f"{(found > 0.01).sum():,} of {found.size:,}"
            print(f"| `{namesake.sql}` | {against} | {errors} | {over} |")
        if some := sources[: arguments.transcribe]:
            folder = write_clips(some, 16000, Path(scratch, "transcribed"))
            print(f"{equal_transcripts(wavefeed, folder)} of {len(some)} are equal")


if __name__ == "__main__":
    main()
