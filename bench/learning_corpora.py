"""Makes the corpora of `bench.learning`. Each function returns the rows of a manifest."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

SUFFIXES = {".flac", ".mp3", ".ogg", ".wav"}
SPEECH_RATE = 16_000
MUSIC_RATE = 44_100
# The levels of the corpus that SEGAN was published with.
TRAINING_SNRS = [0, 5, 10, 15]
HELD_OUT_SNRS = [2.5, 7.5, 12.5, 17.5]
# 64 frames of Spleeter's spectrogram, the least that its network takes.
PASSAGE = 4096 + 63 * 1024

Samples = NDArray[np.float64]
Row = dict[str, Any]


@dataclass(frozen=True)
class Speech:
    """Files whose names start with their speaker and a hyphen, as in LibriSpeech."""

    training: list[Path]
    held_out: list[Path]

    def __post_init__(self) -> None:
        if both := set(map(speaker, self.training)) & set(map(speaker, self.held_out)):
            raise SystemExit(f"the speaker {min(both)} is in both folders; take them out of one")


def speaker(path: Path) -> str:
    return path.stem.split("-")[0]


def audio_files(folder: Path) -> list[Path]:
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)
    if not paths:
        raise SystemExit(f"{folder} holds no audio files")
    return [path.absolute() for path in paths]


def read(path: Path, rate: int) -> Samples:
    samples, native = soundfile.read(path, always_2d=True)
    return np.asarray(soxr.resample(samples.mean(axis=1), native, rate))


def write(folder: Path, name: str, split: str, rate: int, **signals: Samples) -> Row:
    """Writes each signal to a file, and returns their row."""
    row = {f"{signal}_path": str(folder / f"{name}-{signal}.wav") for signal in signals}
    for path, samples in zip(row.values(), signals.values(), strict=True):
        soundfile.write(path, samples, rate, subtype="FLOAT")
    return {**row, "split": split}


def at_level(samples: Samples, decibels: float = -25) -> Samples:
    return np.asarray(samples * 10 ** (decibels / 20) / samples.std())


def middle(samples: Samples, length: int) -> Samples:
    return samples[max(0, len(samples) - length) // 2 :][:length]


def excerpt(samples: Samples, start: int, length: int) -> Samples:
    return samples.take(np.arange(start, start + length), mode="wrap")


def is_continuous(noise: Samples) -> bool:
    """Whether nine tenths of the noise are within 20 dB of its mean power. Where a noise pauses,
    the noisy input is perfect, and a segmental SNR says nothing about removing noise."""
    tenth = SPEECH_RATE // 10
    powers = np.square(noise[: len(noise) // tenth * tenth]).reshape(-1, tenth).mean(axis=1)
    return bool(np.quantile(powers, 0.1) > powers.mean() / 100)


def noisy_speech(speech: Speech, noise_folder: Path, folder: Path) -> Iterator[Row]:
    """Each training clip at four SNRs, and the middle 2 s of each held-out clip at one. Every
    fourth noise is held out."""
    every = (read(path, SPEECH_RATE) for path in audio_files(noise_folder))
    noises = [noise for noise in every if is_continuous(noise)]
    if len(noises) < 4:
        raise SystemExit(f"{noise_folder} has {len(noises)} continuous noises, and needs four")
    held_out = noises[3::4]
    del noises[3::4]
    random = np.random.default_rng(0)

    def pair(name: str, split: str, clean: Samples, noise: Samples, snr: float) -> Row:
        noise = excerpt(at_level(noise, -25 - snr), int(random.integers(len(noise))), len(clean))
        return write(folder, name, split, SPEECH_RATE, clean=clean, noisy=clean + noise)

    for nth, path in enumerate(speech.training):
        clean = at_level(read(path, SPEECH_RATE))
        for snr in TRAINING_SNRS:
            yield pair(f"{nth}-{snr}", "train", clean, noises[random.integers(len(noises))], snr)
    for nth, path in enumerate(speech.held_out):
        clean = middle(at_level(read(path, SPEECH_RATE)), 2 * SPEECH_RATE)
        turn, noise = divmod(nth, len(held_out))
        yield pair(str(nth), "valid", clean, held_out[noise], HELD_OUT_SNRS[turn % 4])


def recorded_pairs(folder: Path) -> Iterator[Row]:
    """The files of `clean/` and `noisy/`, all held out."""
    for clean, noisy in zip(*(audio_files(folder / x) for x in ("clean", "noisy")), strict=True):
        yield {"clean_path": str(clean), "noisy_path": str(noisy), "split": "valid"}


def speakers(speech: Speech) -> Iterator[Row]:
    for split, paths in [("train", speech.training), ("valid", speech.held_out)]:
        yield from ({"path": str(path), "speaker": speaker(path), "split": split} for path in paths)


def stems(song: Path) -> tuple[Samples, Samples]:
    """The vocals, and the sum of the other stems."""
    paths = [path for path in audio_files(song) if not path.stem.endswith("mix")]
    vocals = [path for path in paths if path.stem.endswith("vocals")]
    if len(vocals) != 1 or len(paths) < 2:
        raise SystemExit(f"{song} needs one file whose name ends in `vocals`, and other stems")
    others = [read(path, MUSIC_RATE) for path in paths if path not in vocals]
    return read(vocals[0], MUSIC_RATE), np.sum(others, axis=0)


def mixture(folder: Path, name: str, split: str, vocals: Samples, music: Samples) -> Row:
    signals = {"mix": vocals + music, "vocals": vocals, "accompaniment": music}
    return write(folder, name, split, MUSIC_RATE, **signals)


def song_passages(song: Path, folder: Path) -> Iterator[Row]:
    """One song, with about its last quarter held out."""
    vocals, music = stems(song)
    end = len(vocals) - max(1, round(len(vocals) / PASSAGE / 4)) * PASSAGE
    yield mixture(folder, "start", "train", vocals[:end], music[:end])
    for start in range(end, len(vocals), PASSAGE):
        passage = slice(start, start + PASSAGE)
        yield mixture(folder, str(start), "valid", vocals[passage], music[passage])


def speech_over_music(speech: Speech, music: Path, song: Path, folder: Path) -> Iterator[Row]:
    """Speech at the level of the music. Held-out speakers talk over the song's accompaniment."""
    training = np.concatenate([at_level(read(path, MUSIC_RATE)) for path in audio_files(music)])
    for split, paths, backing, length in [
        ("train", speech.training, training, 2 * PASSAGE),
        ("valid", speech.held_out[::5], at_level(stems(song)[1]), PASSAGE),
    ]:
        for nth, path in enumerate(paths):
            voice = excerpt(middle(at_level(read(path, MUSIC_RATE)), length), 0, length)
            behind = excerpt(backing, nth * length, length)
            yield mixture(folder, f"{split}-{nth}", split, voice, behind)
