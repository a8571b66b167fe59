"""Lhotse's feature extraction, as its manual advises: a job per core, with one thread each.

Its features follow Kaldi, so they are the same work as the other builds but not the same values.
It has no extractor for the songs' magnitude spectra.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from lhotse import CutSet, Fbank, FbankConfig, Mfcc, MfccConfig, MonoCut, Recording

from bench.corpus import read_manifest
from bench.workloads import Workload


def prepare(manifest: Path) -> CutSet:
    """Describes the rows as cuts. This reads every header, and is not timed."""
    rows = read_manifest(manifest)
    paths = {row.audio_filepath for row in rows}
    recordings = {path: Recording.from_file(manifest.parent / path) for path in paths}
    cuts = CutSet.from_cuts(
        MonoCut(row.id, row.offset or 0, row.duration, 0, recording=recordings[row.audio_filepath])
        for row in rows
    )
    return cuts.resample(16_000).to_eager()


def build(workload: Workload, cuts: CutSet, out: Path, cores: int) -> None:
    out.mkdir()
    if workload.features == "mfcc":
        extractor = Mfcc(MfccConfig(num_filters=64, num_ceps=64))
    else:
        extractor = Fbank(FbankConfig(num_filters=80))
    # Lhotse's own pool spawns its workers, which would add their imports to its time.
    fork = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(cores, fork, torch.set_num_threads, (1,)) as pool:
        cuts.compute_and_store_features(
            extractor, out, num_jobs=cores, executor=pool, progress_bar=False
        )
