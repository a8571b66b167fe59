"""`DataLoader`s that compute log-mel for every batch, to compare with feeds that do the same."""

import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr
import torch
import torchaudio.functional
from torch.utils.data import Dataset

from bench import tuned_script
from bench.corpus import read_manifest
from bench.loaders import Batches, crop, shuffled
from bench.workloads import RATE

CROP_SECONDS = 2
SAMPLES = CROP_SECONDS * RATE
SPEEDS = (0.9, 1.0, 1.1)
# After the highest speed, this many samples still fill a whole crop.
SAMPLES_BEFORE_SPEED = round(SAMPLES * max(SPEEDS))


def augmenting(manifest: Path, scratch: Path, size: int, cores: int) -> Iterator[Batches]:
    """Crops waveforms from mapped 16-bit `.npy` files, changes the speed and adds a second clip."""
    paths = []
    for row in read_manifest(manifest):
        paths.append(scratch / f"{row.id}.npy")
        np.save(paths[-1], soundfile.read(manifest.parent / row.audio_filepath, dtype="int16")[0])
    for workers in (0, cores):
        yield shuffled(_Augmented(paths), size, workers, _log_mel)


def decoding(manifest: Path, size: int, cores: int) -> Iterator[Batches]:
    """Seeks in each compressed file, and decodes only the crop."""
    for workers in (0, cores):
        yield shuffled(_Decoded(manifest), size, workers, _log_mel)


def _log_mel(waves: list[torch.Tensor]) -> torch.Tensor:
    """Groups of eight clips fit the CPU cache, and are faster than single clips or a batch."""
    return torch.cat(list(map(tuned_script.transform("log_mel"), torch.stack(waves).split(8))))


class _Augmented(Dataset[torch.Tensor]):
    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        wave = _read(self.paths[index], SAMPLES_BEFORE_SPEED)
        if (speed := random.choice(SPEEDS)) != 1:
            wave = torch.from_numpy(soxr.resample(wave.numpy(), RATE * speed, RATE))
        noise, snr = _read(random.choice(self.paths), SAMPLES), torch.tensor(random.uniform(5, 20))
        mixed: torch.Tensor = torchaudio.functional.add_noise(wave[:SAMPLES], noise, snr)
        return mixed


def _read(path: Path, samples: int) -> torch.Tensor:
    return torch.from_numpy(crop(np.load(path, mmap_mode="c"), samples)) / 32768


class _Decoded(Dataset[torch.Tensor]):
    def __init__(self, manifest: Path) -> None:
        self.paths = [manifest.parent / row.audio_filepath for row in read_manifest(manifest)]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        with soundfile.SoundFile(self.paths[index]) as file:
            rate, length = file.samplerate, CROP_SECONDS * file.samplerate
            file.seek(random.randint(0, max(0, file.frames - length)))
            samples = file.read(length, dtype="float32", fill_value=0)
        return torch.from_numpy(samples if rate == RATE else soxr.resample(samples, rate, RATE))
