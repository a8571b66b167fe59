"""Times each built-in network fed by wavefeed, and on one resident batch that stays on the GPU.

The part `pytorch` times MarbleNet in PyTorch: on a resident batch, fed by wavefeed, and fed by a
DataLoader that opens a file for each clip. WAVEFEED names the command, built with `tch`.
"""

import argparse
import io
import itertools
import json
import os
import subprocess
import tempfile
import time
import wave
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet
import torch
import torchaudio
from numpy.typing import NDArray
from torch import Tensor, nn

NETWORKS = ["marblenet", "spleeter", "deep-speaker", "segan"]
RATE = 16_000
SEGMENT = 10_080
FILE_SECONDS = 10
SONG_SAMPLES = 90 * 44_100

Samples = NDArray[np.float32]
Row = dict[str, Any]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("audio", type=Path, metavar="FOLDER", help="recordings to make the corpora from")
    add("--only", action="append", choices=[*NETWORKS, "pytorch"], help="default: all")
    add("--device", default="cuda", help="default: cuda")
    add("--seconds", type=float, default=8, help="time for each measurement (default: 8)")
    add("--files", type=int, default=400, help="speech files in a corpus (default: 400)")
    arguments = parser.parse_args()
    chosen = arguments.only or [*NETWORKS, "pytorch"]

    with tempfile.TemporaryDirectory() as scratch:
        corpus = Corpus(decode(arguments.audio), Path(scratch), arguments.files)
        print("| Network | Resident, clips/s | Fed, clips/s | Ratio | Data wait | GPU memory |")
        print("|---|---|---|---|---|---|")
        for network in (name for name in NETWORKS if name in chosen):
            print(compare_network(corpus, network, arguments.device, arguments.seconds), flush=True)
        if "pytorch" in chosen:
            compare_pytorch(corpus, torch.device(arguments.device), arguments.seconds)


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

    def dataset(self, network: str) -> Path:
        dataset = self.folder / f"{network}.lance"
        if not dataset.exists():
            # All rows are for training: validation would give the feed a pause to catch up in.
            lines = (json.dumps({**row, "split": "train"}) + "\n" for row in self.rows(network))
            manifest = self.folder / f"{network}.jsonl"
            manifest.write_text("".join(lines), encoding="utf-8")
            command("build", manifest, dataset, "--recipe", network, "--max-rejects", 0)
        return dataset

    def rows(self, network: str) -> Iterator[Row]:
        if network == "spleeter":
            yield from map(self.song, range(max(2, self.files // 25)))
            return
        for index in range(self.files):
            clean = self.excerpt(FILE_SECONDS * RATE)
            path = self.write(f"{network}-{index}", clean)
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


def compare_network(corpus: Corpus, network: str, device: str, seconds: float) -> str:
    def train(*options: str | Path | int) -> Any:
        dataset = corpus.dataset(network)
        return json.loads(
            command("train", dataset, "--recipe", network, "--device", device, "--json", *options)
        )

    trial = train("--dry-run")
    steps = max(5, round(seconds / trial["seconds_per_step"]))
    resident = train("--steps", steps, "--resident")
    fed = train("--steps", steps, "-o", corpus.folder / f"{network}-run")
    cells = [
        network,
        f"{resident['clips_per_second']:,.0f}",
        f"{fed['clips_per_second']:,.0f}",
        f"{fed['clips_per_second'] / resident['clips_per_second']:.1%}",
        f"{fed['data_wait_fraction']:.1%}",
        f"{(trial['gpu_memory_bytes'] or 0) / 2**30:.1f} GiB",
    ]
    return f"| {' | '.join(cells)} |"


def pointwise(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv1d(inputs, outputs, 1, bias=False), nn.BatchNorm1d(outputs, 1e-3))


def separable(inputs: int, outputs: int, taps: int, dilation: int = 1) -> nn.Module:
    depthwise = nn.Conv1d(inputs, inputs, taps, 1, "same", dilation, groups=inputs, bias=False)
    return nn.Sequential(depthwise, pointwise(inputs, outputs))


class Residual(nn.Module):
    def __init__(self, inputs: int, taps: int) -> None:
        super().__init__()
        self.body = nn.Sequential(separable(inputs, 64, taps), nn.ReLU(), separable(64, 64, taps))
        self.shortcut = pointwise(inputs, 64)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.body(x) + self.shortcut(x))


def marblenet() -> nn.Module:
    return nn.Sequential(
        *(separable(64, 128, 11), nn.ReLU()),
        *(Residual(128, 13), Residual(64, 15), Residual(64, 17)),
        *(separable(64, 128, 29, dilation=2), nn.ReLU(), pointwise(128, 128), nn.ReLU()),
        *(nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(128, 2)),
    )


class Segments(torch.utils.data.Dataset[tuple[Samples, int]]):
    """Reads and perturbs each segment as NeMo's dataset does."""

    def __init__(self, manifest: Path) -> None:
        self.rows = [json.loads(line) for line in manifest.read_text(encoding="utf-8").splitlines()]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[Samples, int]:
        row = self.rows[index]
        with wave.open(row["audio_filepath"]) as file:
            file.setpos(round(row["offset"] * RATE))
            pcm = np.frombuffer(file.readframes(SEGMENT), "<i2")
        samples = np.random.normal(0, 10 ** (np.random.randint(-90, -46) / 20), SEGMENT)
        shift = np.random.randint(-80, 81)
        samples[max(shift, 0) : SEGMENT + min(shift, 0)] += (
            pcm[max(-shift, 0) : SEGMENT - max(shift, 0)] / 32768
        )
        return samples.astype(np.float32), row["label"]


def masked(features: Tensor) -> Tensor:
    """NeMo's masks for a whole batch at once: five rectangles, two bands and two time spans."""

    def stretches(most: int) -> Tensor:
        shape, device = (len(features), 7, 1), features.device
        start = torch.randint(64 - most + 1, shape, device=device)
        offset = torch.arange(64, device=device) - start
        return (offset >= 0) & (offset < torch.randint(most + 1, shape, device=device))

    bins, frames = stretches(15)[..., None], stretches(25)[:, :, None]
    mask = (bins[:, :5] & frames[:, :5]).any(1) | bins[:, 5:].any(1) | frames[:, 5:].any(1)
    return features.masked_fill(mask, 0)


def compare_pytorch(corpus: Corpus, device: torch.device, seconds: float) -> None:
    # Imported here, because the other parts run without the Python package.
    import wavefeed

    dataset = wavefeed.open(corpus.dataset("marblenet"))
    feed = dataset.feed(recipe="marblenet", framework="torch", device=str(device))

    def from_wavefeed() -> Iterator[tuple[Tensor, Tensor]]:
        return ((batch["x"].transpose(1, 2), batch["label"]) for batch in feed)

    workers = min(8, len(os.sched_getaffinity(0)))
    segments = Segments(corpus.folder / "marblenet.jsonl")
    loader = torch.utils.data.DataLoader(
        segments,
        128,
        shuffle=True,
        num_workers=workers,
        persistent_workers=True,
        pin_memory=device.type == "cuda",
    )
    framing = {"n_fft": 512, "win_length": 400, "hop_length": 160, "n_mels": 64}
    mfcc = torchaudio.transforms.MFCC(RATE, 64, log_mels=True, melkwargs=framing).to(device)

    def from_files() -> Iterator[tuple[Tensor, Tensor]]:
        for samples, labels in loader:
            yield (
                masked(mfcc(samples.to(device, non_blocking=True))),
                labels.to(device, non_blocking=True),
            )

    first = next(from_wavefeed())
    resident = clips_per_second(lambda: [first], device, seconds)
    print("\n| MarbleNet in PyTorch | Clips/s | Share of resident |\n|---|---|---|")
    print(f"| resident batch | {resident:,.0f} | |", flush=True)
    for name, epoch in [
        ("wavefeed", from_wavefeed),
        (f"DataLoader, {workers} workers", from_files),
    ]:
        rate = clips_per_second(epoch, device, seconds)
        print(f"| {name} | {rate:,.0f} | {rate / resident:.1%} |", flush=True)


def clips_per_second(
    epoch: Callable[[], Iterable[tuple[Tensor, Tensor]]], device: torch.device, seconds: float
) -> float:
    """Warms a new MarbleNet up for a quarter of `seconds`, and then times its training."""
    network = marblenet().to(device)
    optimizer = torch.optim.SGD(network.parameters(), 0.01, momentum=0.9, weight_decay=1e-3)
    batches = itertools.chain.from_iterable(epoch() for _ in itertools.count())

    def train(limit: float) -> float:
        clips, started = 0, time.perf_counter()
        for features, labels in batches:
            loss = nn.functional.cross_entropy(network(features), labels)
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            clips += len(labels)
            if time.perf_counter() - started > limit:
                break
        # Reading a weight waits until the device has finished its queued steps.
        next(network.parameters()).sum().item()
        return clips / (time.perf_counter() - started)

    train(0)
    train(seconds / 4)
    return train(seconds)


if __name__ == "__main__":
    main()
