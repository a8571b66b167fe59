"""The corpora that the GPU benchmark trains on."""

import io
import json
import os
import subprocess
import wave
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.parquet

from bench.networks.system import Row, Samples

RATE = 16_000
FILE_SECONDS = 10
SONG_SAMPLES = 90 * 44_100


def command(*arguments: str | Path | int) -> bytes:
    program = os.environ.get("WAVEFEED", "wavefeed")
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, check=False)
    if done.returncode != 0:
        raise SystemExit(done.stderr.decode())
    return done.stdout


def decode(folder: Path) -> Samples:
    """Some of the folder's recordings, end to end at 16 kHz."""
    query = (
        f"SELECT to_list(resample(mono(decode_audio(audio)), {RATE})) AS samples "
        "FROM (SELECT audio FROM manifest ORDER BY id LIMIT 60)"
    )
    table = pyarrow.parquet.read_table(
        io.BytesIO(command("sql", folder, query, "--format", "parquet"))
    )
    return np.asarray(table["samples"].combine_chunks().flatten(), dtype=np.float32)


class Corpus:
    """Builds each network's dataset from WAV files that are cut from one long recording."""

    def __init__(self, audio: Samples, folder: Path, files: int) -> None:
        self.audio, self.folder, self.files = audio, folder, files
        self.random = np.random.default_rng(0)
        self.manifests: dict[str, list[Row]] = {}

    def dataset(self, network: str) -> Path:
        dataset = self.folder / f"{network}.lance"
        if not dataset.exists():
            # All rows are for training: validation would give the feed a pause to catch up in.
            self.manifests[network] = [{**row, "split": "train"} for row in self.rows(network)]
            lines = (json.dumps(row) + "\n" for row in self.manifests[network])
            manifest = self.folder / f"{network}.jsonl"
            manifest.write_text("".join(lines), encoding="utf-8")
            command("build", manifest, dataset, "--recipe", network, "--max-rejects", 0)
        return dataset

    def rows(self, network: str) -> Iterator[Row]:
        if network == "spleeter":
            yield from map(self.song, range(max(2, self.files // 25)))
            return
        for index in range(self.files):
            rate = 22_050 if network == "nansy" else RATE
            clean = self.excerpt(FILE_SECONDS * rate)
            path = self.write(f"{network}-{index}", clean, rate)
            if network == "segan":
                noisy = self.write(f"noisy-{index}", clean + 0.3 * self.excerpt(len(clean)))
                yield {"clean_path": path, "noisy_path": noisy}
                continue
            seconds, stride = (0.63, 0.15) if network == "marblenet" else (2.5, 0.5)
            for start in np.arange(0, FILE_SECONDS - seconds, stride):
                segment = {"audio_filepath": path, "offset": round(start, 2), "duration": seconds}
                yield {**segment, "label": index % 2, "speaker": index}

    def song(self, index: int) -> Row:
        vocals, accompaniment = (self.excerpt(2 * SONG_SAMPLES).reshape(2, -1).T for _ in range(2))
        stems = {"mix": vocals + accompaniment, "vocals": vocals, "accompaniment": accompaniment}
        return {
            f"{name}_path": self.write(f"{name}-{index}", x, 44_100) for name, x in stems.items()
        }

    def excerpt(self, samples: int) -> Samples:
        start = self.random.integers(len(self.audio))
        return self.audio.take(np.arange(start, start + samples), mode="wrap") * np.float32(0.5)

    def write(self, name: str, samples: Samples, rate: int = RATE) -> str:
        path = str(self.folder / f"{name}.wav")
        with wave.open(path, "wb") as file:
            file.setparams((samples.ndim, 2, rate, len(samples), "NONE", ""))
            file.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
        return path
