"""The peer to beat: the job that a careful engineer writes with soundfile, soxr and torchaudio.

It runs a process per core with one thread each, decodes a file once, transforms all its segments
as one batch, and saves a float16 `.npy` per row. It neither hashes its input nor syncs its output.
"""

import multiprocessing
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import soundfile
import soxr
import torch
import torchaudio

from bench.corpus import Row, read_manifest
from bench.workloads import Workload

RATE = 16_000
FRAMING = {"n_fft": 512, "win_length": 400, "hop_length": 160}

# Takes [..., samples] and gives time-major features.
Transform = Callable[[torch.Tensor], torch.Tensor]


def build(workload: Workload, manifest: Path, out: Path, cores: int) -> None:
    """Writes `out/ID.npy` for every row of the manifest."""
    out.mkdir()
    by_file = defaultdict(list)
    for row in read_manifest(manifest):
        by_file[row.audio_filepath].append(row)
    job = partial(_process_file, workload.features, manifest.parent, out)
    chunk = max(1, len(by_file) // (32 * cores))
    # Forked workers inherit the imports, so none of their time goes on them.
    with multiprocessing.get_context("fork").Pool(cores, torch.set_num_threads, (1,)) as pool:
        pool.map(job, by_file.values(), chunk)


@torch.inference_mode()
def _process_file(features: str, folder: Path, out: Path, rows: list[Row]) -> None:
    samples, rate = soundfile.read(folder / rows[0].audio_filepath, dtype="float32")
    if features != "magnitude" and rate != RATE:
        samples = soxr.resample(samples, rate, RATE)
    wave = torch.from_numpy(samples.T)
    transform = _transform(features)
    if rows[0].offset is None:
        values = transform(wave)[None]
    else:
        starts = torch.tensor([round((row.offset or 0) * RATE) for row in rows])
        values = transform(wave.unfold(0, round(rows[0].duration * RATE), 1)[starts])
    stored = values.to(torch.float16, memory_format=torch.contiguous_format).numpy()
    for row, value in zip(rows, stored, strict=True):
        np.save(out / f"{row.id}.npy", value)


@cache
def _transform(features: str) -> Transform:
    if features == "log_mel":
        mel = torchaudio.transforms.MelSpectrogram(RATE, n_mels=80, **FRAMING)
        return lambda wave: mel(wave).add_(1e-6).log_().mT
    if features == "mfcc":
        options = {"n_mels": 64, **FRAMING}
        mfcc = torchaudio.transforms.MFCC(RATE, n_mfcc=64, log_mels=True, melkwargs=options)
        return lambda wave: mfcc(wave).mT
    return partial(_magnitude, torch.hann_window(4096))


def _magnitude(window: torch.Tensor, stereo: torch.Tensor) -> torch.Tensor:
    """Works through a song in blocks that fit the cache, and drops the unwanted bins first."""
    frames = stereo.contiguous().unfold(1, 4096, 1024)
    out = torch.empty(frames.shape[1], 1024, len(stereo), dtype=torch.float16)
    for block, target in zip(frames.split(64, dim=1), out.split(64), strict=True):
        target.copy_(torch.fft.rfft(block * window)[..., :1024].abs().permute(1, 2, 0))
    return out
