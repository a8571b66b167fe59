"""NANSY's original perturbations, which call Praat, and the loading of clips to perturb."""

import random
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import parselmouth
import soundfile
import soxr
from numpy.typing import NDArray

from bench.corpus import find_audio

Samples = NDArray[np.float32]

RATE = 16_000


def load_clips(folders: list[Path], count: int) -> list[Samples]:
    """Up to `count` clips from all over the folders, in mono at 16 kHz."""
    paths = find_audio(folders)
    if not paths:
        raise SystemExit(f"there is no audio under {', '.join(map(str, folders))}")
    recordings = (
        soundfile.read(path, dtype="float32", always_2d=True)
        for path in paths[:: max(1, len(paths) // count)][:count]
    )
    return [soxr.resample(samples.mean(axis=1), rate, RATE) for samples, rate in recordings]


def write_clips(clips: list[Samples], folder: Path) -> Path:
    folder.mkdir()
    for number, clip in enumerate(clips):
        soundfile.write(folder / f"{number:06}.wav", clip, RATE, "FLOAT")
    return folder


def ratio_sql(most: float) -> str:
    """SQL for NANSY's random ratio: uniform from 1 to `most`, and inverted half of the time."""
    return f"power(uniform(1, {most}), choice(1, -1))"


def draw_ratio(most: float, draws: random.Random) -> float:
    return float(draws.uniform(1, most) ** draws.choice([1, -1]))


@dataclass(frozen=True)
class Change:
    """The ratios that Praat's "Change gender" command takes."""

    formant: float = 1
    pitch: float = 1
    pitch_range: float = 1

    def by_praat(self, clip: Samples, rate: int) -> Samples:
        sound = parselmouth.Sound(clip.astype(np.float64), rate)
        median, pitch_range = 0.0, 1.0
        if (self.pitch, self.pitch_range) != (1, 1):
            pitches = sound.to_pitch(0.8 / 75, 75, 600).selected_array["frequency"]
            voiced = pitches[pitches > 0]
            # Praat hangs if the new pitch reaches 0 Hz. Like NANSY, keep the pitch in that case.
            if len(voiced) and voiced.min() > np.median(voiced) * (1.05 - 1 / self.pitch_range):
                median, pitch_range = float(np.median(voiced)) * self.pitch, self.pitch_range
        changed = parselmouth.praat.call(
            sound, "Change gender", 75, 600, self.formant, median, pitch_range, 1
        )
        return np.asarray(changed.values[0], dtype=np.float32)
