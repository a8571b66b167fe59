"""Lhotse's feature extraction, as its manual advises: a job per core, with one thread each.

Lhotse's features follow Kaldi, so they take the same work as the other builds but have other
values. The storage is Lhotse's default, a float32 `.npy` file for each cut. Lhotse decodes each cut
separately, even where cuts overlap.
"""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from lhotse import CutSet, Fbank, FbankConfig, Mfcc, MfccConfig, MonoCut, Recording
from lhotse.audio.backend import set_current_audio_backend
from lhotse.dataset import SimpleCutSampler
from lhotse.dataset.collation import collate_features
from lhotse.features.io import NumpyFilesWriter
from torch.utils.data import DataLoader, Dataset

from bench.corpus import read_manifest
from bench.loaders import Batches
from bench.workloads import RATE, Batching, Workload

FRAME_SECONDS = 0.01


def prepare(manifest: Path) -> CutSet:
    """Converts the manifest to cuts. The conversion reads every header, and is not timed."""
    rows = read_manifest(manifest)
    paths = {row.audio_filepath for row in rows}
    # Lhotse's default sends M4A to a module that torchaudio no longer has.
    is_m4a = rows[0].audio_filepath.endswith(".m4a")
    set_current_audio_backend("TorchcodecBackend" if is_m4a else "default")
    recordings = {path: Recording.from_file(manifest.parent / path) for path in paths}
    cuts = CutSet.from_cuts(
        MonoCut(row.id, row.offset or 0, row.duration, 0, recording=recordings[row.audio_filepath])
        for row in rows
    )
    return cuts.resample(RATE).to_eager()


def build(workload: Workload, cuts: CutSet, out: Path, cores: int) -> None:
    out.mkdir()
    if workload.features == "mfcc":
        extractor = Mfcc(MfccConfig(num_filters=64, num_ceps=64))
    else:
        extractor = Fbank(FbankConfig(num_filters=80))
    # Lhotse's own pool spawns its workers, and their imports would count as build time.
    fork = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(cores, fork, torch.set_num_threads, (1,)) as pool:
        stored = cuts.compute_and_store_features(
            extractor,
            out,
            num_jobs=cores,
            storage_type=NumpyFilesWriter,
            executor=pool,
            progress_bar=False,
        )
    stored.to_file(out / "cuts.jsonl")


def loaders(out: Path, batching: Batching, cores: int) -> Iterator[Batches]:
    """Lhotse's sampler and collation. Cuts are held in memory, and truncated before reading."""
    cuts = CutSet.from_file(out / "cuts.jsonl").to_eager()
    for workers in (0, cores):
        sampler = SimpleCutSampler(cuts.shuffle().repeat(), max_cuts=batching.size)
        yield DataLoader(_Features(batching.crop), None, sampler=sampler, num_workers=workers)


class _Features(Dataset[torch.Tensor]):
    def __init__(self, frames: int | None) -> None:
        self.frames = frames

    def __getitem__(self, cuts: CutSet) -> torch.Tensor:
        if self.frames:
            cuts = cuts.truncate(self.frames * FRAME_SECONDS, offset_type="random").to_eager()
        features: torch.Tensor = collate_features(cuts)[0]
        return features
