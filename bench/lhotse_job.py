"""Lhotse's feature extraction, as its manual advises: a job per core, with one thread each.

Its features follow Kaldi, so they are the same work as the other builds but not the same values.
It has no extractor for the songs' magnitude spectra.
"""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from lhotse import CutSet, Fbank, FbankConfig, Mfcc, MfccConfig, MonoCut, Recording
from lhotse.dataset import SimpleCutSampler
from lhotse.dataset.collation import collate_features
from torch.utils.data import DataLoader, Dataset

from bench.corpus import read_manifest
from bench.loaders import Batches
from bench.workloads import RATE, Batching, Workload

FRAME_SECONDS = 0.01


def prepare(manifest: Path) -> CutSet:
    """Describes the rows as cuts. This reads every header, and is not timed."""
    rows = read_manifest(manifest)
    paths = {row.audio_filepath for row in rows}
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
    # Lhotse's own pool spawns its workers, which would add their imports to its time.
    fork = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(cores, fork, torch.set_num_threads, (1,)) as pool:
        stored = cuts.compute_and_store_features(
            extractor, out, num_jobs=cores, executor=pool, progress_bar=False
        )
    stored.to_file(out / "cuts.jsonl")


def loaders(out: Path, batching: Batching, cores: int) -> Iterator[Batches]:
    """Its sampler and collation, over cuts in memory that are truncated before they are read."""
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
