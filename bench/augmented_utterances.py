"""Whole utterances, augmented afresh for every batch as for speech recognition, by a feed and by
Lhotse: a speed, a room on three in ten, noise, log-mel, normalisation and masks.

Both sides read 16-bit samples that are not compressed. The noise and the rooms are made up, since
only their lengths and rates affect the time.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import torch
from lhotse import CutSet, Fbank, FbankConfig, Recording, RecordingSet
from lhotse.dataset import (
    CutMix,
    DynamicBucketingSampler,
    OnTheFlyFeatures,
    PerturbSpeed,
    ReverbWithImpulseResponse,
    SpecAugment,
)
from torch.utils.data import DataLoader, Dataset

from bench import corpus
from bench.loaders import Batches
from bench.workloads import FRAMING, RATE

BATCH_SECONDS = 200
# As in ESC-50, and in most sets of recorded rooms.
NOISE_SECONDS = [5.0] * 40
ROOM_SECONDS = [0.3 + 0.1 * index for index in range(12)]
RECORDED_RATES = (44_100, 48_000)

QUERY = f"""
    WITH dry AS (
        SELECT *, speed(wave, choice(0.9, 1.0, 1.1)) AS fast FROM clips
    ), wet AS (
        SELECT *, CASE WHEN chance(0.3) THEN reverb(fast, pick('rooms')) ELSE fast END AS y FROM dry
    )
    SELECT spec_augment(cmvn(log_mel(add_noise(y, pick('noise'), uniform(5, 20)), {FRAMING}))) AS x
    FROM wet"""


def write_sounds(folder: Path, noise_rate: int, room_rate: int) -> list[str]:
    """Writes the folders `noise` and `rooms`, and returns the options that give them to a build."""
    random, options = np.random.default_rng(0), []
    for name, rate, lengths, last_level in [
        ("noise", noise_rate, NOISE_SECONDS, 0.2),
        ("rooms", room_rate, ROOM_SECONDS, 2e-4),
    ]:
        (folder / name).mkdir(parents=True)
        for index, seconds in enumerate(lengths):
            levels = np.geomspace(0.2, last_level, round(seconds * rate))
            soundfile.write(folder / name / f"{index}.wav", random.normal(0, levels), rate)
        options += ["--table", f"{name}={folder / name}"]
    return options


def feed(dataset: Path, cores: int) -> Batches:
    import wavefeed

    batches = wavefeed.open(dataset).feed(
        QUERY, batch_seconds=BATCH_SECONDS, epoch_size=200_000, threads=cores, framework="torch"
    )
    return (batch["x"] for batch in batches)


def lhotse_loaders(manifest: Path, sounds: Path, scratch: Path, cores: int) -> Iterator[Batches]:
    """Lhotse's sampler and transforms, with all cuts in memory. `sounds` must be at the clips'
    rate, so that Lhotse never resamples them."""
    scratch.mkdir()
    for file in corpus.files_of(manifest):
        samples, rate = soundfile.read(file, dtype="int16")
        soundfile.write(scratch / f"{file.stem}.wav", samples, rate)
    clips, noise, rooms = map(_recordings, [scratch, sounds / "noise", sounds / "rooms"])
    cuts = CutSet.from_manifests(clips).to_eager().shuffle()
    for in_batches in (False, True):
        sampler = DynamicBucketingSampler(
            cuts.repeat(), max_duration=BATCH_SECONDS, buffer_size=2 * len(cuts) + 1000
        )
        items = _Augmented(CutSet.from_manifests(noise).to_eager(), rooms, in_batches)
        yield DataLoader(items, None, sampler=sampler, num_workers=cores)


def _recordings(folder: Path) -> RecordingSet:
    recordings = [Recording.from_file(path) for path in sorted(folder.glob("*.wav"))]
    assert all(recording.sampling_rate == RATE for recording in recordings)
    return RecordingSet.from_recordings(recordings)


class _Augmented(Dataset[torch.Tensor]):
    """What `K2SpeechRecognitionDataset` does for a batch, without its checks and supervisions."""

    def __init__(self, noise: CutSet, rooms: RecordingSet, in_batches: bool) -> None:
        self.transforms = [
            PerturbSpeed([0.9, 1.1], p=2 / 3),
            ReverbWithImpulseResponse(rooms, p=0.3),
            CutMix(noise, snr=(5, 20), p=1, pad_to_longest=False),
        ]
        extractor = Fbank(FbankConfig(num_filters=80))
        self.features = OnTheFlyFeatures(extractor, use_batch_extract=in_batches)
        self.masks = SpecAugment(None, 2, 27, 2, 40, max_frames_mask_fraction=1, p=1)

    def __getitem__(self, cuts: CutSet) -> torch.Tensor:
        for transform in self.transforms:
            cuts = transform(cuts)
        batch, lengths = self.features(cuts)
        for features, length in zip(batch, lengths, strict=True):
            own = features[:length]
            own -= own.mean(0)
            own /= own.square().mean(0).sqrt().clamp(min=1e-12)
        masked: torch.Tensor = self.masks(batch)
        return masked
