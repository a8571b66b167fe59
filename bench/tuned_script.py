"""The tuned script: the job that a careful engineer writes with soxr and torchaudio.

The script runs one single-threaded process per core, decodes each file once with the fastest
decoder, transforms all the file's segments as one batch, and saves a float16 `.npy` per row. The
script neither hashes its input nor syncs its output.
"""

import itertools
import multiprocessing
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from multiprocessing.pool import Pool
from pathlib import Path

import numpy as np
import soxr
import torch
import torchaudio
from numpy.typing import NDArray
from torch.utils.data import Dataset

from bench import decoders
from bench.corpus import Row, read_manifest
from bench.loaders import Batches, crop, shuffled
from bench.workloads import RATE, Batching, Workload

FRAMING = {"n_fft": 512, "win_length": 400, "hop_length": 160}

# Takes [..., samples] and gives time-major features.
Transform = Callable[[torch.Tensor], torch.Tensor]


def build(workload: Workload, manifest: Path, out: Path, cores: int) -> None:
    """Writes `out/ID.npy` for every row of the manifest."""
    out.mkdir()
    files = by_file(manifest)
    job = partial(_save, workload.features, manifest.parent, out)
    with pool(cores) as workers:
        workers.map(job, files, max(1, len(files) // (32 * cores)))


def loaders(out: Path, batching: Batching, cores: int) -> Iterator[Batches]:
    """Four `DataLoader`s: with and without workers, and with and without memory maps."""
    for workers, mapped in itertools.product([0, cores], [False, True]):
        files = _Files(sorted(map(str, out.iterdir())), batching.crop, mapped)
        yield shuffled(files, batching.size, workers)


def by_file(manifest: Path) -> list[list[Row]]:
    """The rows of each recording."""
    rows = defaultdict(list)
    for row in read_manifest(manifest):
        rows[row.audio_filepath].append(row)
    return list(rows.values())


def pool(cores: int) -> Pool:
    """Forked workers inherit the imported modules, so the build's time includes no imports."""
    return multiprocessing.get_context("fork").Pool(cores, torch.set_num_threads, (1,))


@torch.inference_mode()
def compute(features: str, folder: Path, rows: list[Row]) -> NDArray[np.float16]:
    """The features of one recording's rows, as `[rows, frames, …]`."""
    samples, rate = decoders.read(folder / rows[0].audio_filepath)
    if features != "magnitude" and rate != RATE:
        samples = soxr.resample(samples, rate, RATE)
    wave = torch.from_numpy(samples.T)
    if rows[0].offset is None:
        values = transform(features)(wave)[None]
    else:
        starts = torch.tensor([round((row.offset or 0) * RATE) for row in rows])
        values = transform(features)(wave.unfold(0, round(rows[0].duration * RATE), 1)[starts])
    return values.to(torch.float16, memory_format=torch.contiguous_format).numpy()


def _save(features: str, folder: Path, out: Path, rows: list[Row]) -> None:
    for row, value in zip(rows, compute(features, folder, rows), strict=True):
        np.save(out / f"{row.id}.npy", value)


@cache
def transform(features: str) -> Transform:
    if features == "log_mel":
        mel = torchaudio.transforms.MelSpectrogram(RATE, n_mels=80, **FRAMING)
        return lambda wave: mel(wave).add_(1e-6).log_().mT
    if features == "mfcc":
        options = {"n_mels": 64, **FRAMING}
        mfcc = torchaudio.transforms.MFCC(RATE, n_mfcc=64, log_mels=True, melkwargs=options)
        return lambda wave: mfcc(wave).mT
    return partial(_magnitude, torch.hann_window(4096))


def _magnitude(window: torch.Tensor, stereo: torch.Tensor) -> torch.Tensor:
    """Transforms blocks that fit the CPU cache, and drops the unwanted bins before `abs`."""
    frames = stereo.contiguous().unfold(1, 4096, 1024)
    out = torch.empty(frames.shape[1], 1024, len(stereo), dtype=torch.float16)
    for block, target in zip(frames.split(64, dim=1), out.split(64), strict=True):
        target.copy_(torch.fft.rfft(block * window)[..., :1024].abs().permute(1, 2, 0))
    return out


class _Files(Dataset[torch.Tensor]):
    def __init__(self, paths: list[str], frames: int | None, mapped: bool) -> None:
        self.paths = paths
        self.frames = frames
        self.mapped = mapped

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        values = np.load(self.paths[index], mmap_mode="c" if self.mapped else None)
        return torch.from_numpy(crop(values, self.frames))
