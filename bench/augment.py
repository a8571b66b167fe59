"""Times each augmentation against the same operation in a Python library.

Both sides do the same job, one clip at a time: read a float32 clip from the page cache, apply the
operation and give Python the result. wavefeed does the job as a feed with one thread. One clock
times both sides: the CPU time of this process, over all its threads.

WAVEFEED names the command, and the feeds come from the installed Python package. Both should be
release builds.
"""

import argparse
import itertools
import random
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import audiomentations as am
import numpy as np
import parselmouth
import scipy.signal
import soundfile
import soxr
import torch
import torchaudio

from bench import command, disk, loaders, setting
from bench.nansy import RATE, Change, Samples, draw_ratio, load_clips, ratio_sql, write_clips
from bench.tables import Figure, Line, Results

# All clips have one length, so that the order in which a side takes them does not matter.
CLIP_SECONDS = 8
CLIP_SAMPLES = CLIP_SECONDS * RATE
NOISE_SAMPLES = 2 * CLIP_SAMPLES
ROOM_SAMPLES = RATE // 2
HIGH_RATE = 22_050

# NANSY perturbs each clip twice: in pitch and formants at 16 kHz, and in formants at 22.05 kHz.
NANSY = f"""
    pitch_shift(equalize(wave), 12 * log2({ratio_sql(2)}), {ratio_sql(1.5)}, {ratio_sql(1.4)}) AS y,
    formant_shift(equalize(high), {ratio_sql(1.4)})"""


@dataclass(frozen=True)
class Pair:
    name: str
    # SQL over the stored columns `wave`, `high` (the clip at 22.05 kHz), `mel`, `noise` and `room`.
    sql: str
    peer: str
    # Takes the index of a clip.
    run_peer: Callable[[int], object]


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.augment", description=__doc__)
    add = parser.add_argument
    add("speech", nargs="+", type=Path, metavar="FOLDER", help="searched for audio, at any depth")
    add("--clips", type=setting.count, default=8, help="default: 8")
    add("--runs", type=setting.count, default=3, help="runs for each median (default: 3)")
    add("--seconds", type=float, default=0.4, help="least length of a run (default: 0.4)")
    add("--json", type=Path, metavar="FILE", help="write the figures here too")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    clips = [np.resize(x, CLIP_SAMPLES) for x in load_clips(arguments.speech, arguments.clips)]
    noise = np.random.default_rng(0).normal(0, 0.1, NOISE_SAMPLES).astype("f4")
    room = noise[:ROOM_SAMPLES] * np.geomspace(1, 1e-3, ROOM_SAMPLES, dtype="f4")

    def rate(results: Iterable[object]) -> float:
        return clips_per_cpu_second(results, len(clips), arguments.seconds)

    lines: list[Line] = []
    with tempfile.TemporaryDirectory() as scratch:
        dataset = build_dataset(clips, noise, room, Path(scratch))
        write_peer_files(clips, noise, room, Path(scratch))
        for pair in pairs(Path(scratch)):
            disk.warm([*disk.packs(dataset), *Path(scratch).glob("*.f32")])
            query, runs = f"SELECT {pair.sql} AS x FROM clips", []
            for _ in range(arguments.runs):
                feed_rate = rate(loaders.wavefeed_batches(dataset, query, 1, 1))
                peer_rate = rate(map(pair.run_peer, itertools.cycle(range(len(clips)))))
                runs.append((feed_rate, peer_rate))
            ours, theirs = map(float, np.median(runs, axis=0))
            setting.say(f"{pair.name}: {ours:,.0f} and {theirs:,.1f} clips a second")
            lines.append(
                {
                    "Call": pair.name,
                    "Peer": pair.peer,
                    "wavefeed": Figure(ours),
                    "The peer": Figure(theirs, ",.1f" if theirs < 100 else ",.0f"),
                    "Ratio": Figure(ours / theirs, ".1f"),
                }
            )
    Results(arguments.json).add(f"Clips of {CLIP_SECONDS} s for each second of CPU time", lines)


def clips_per_cpu_second(results: Iterable[object], clips: int, seconds: float) -> float:
    """Counts from the first result on, which leaves out planning and warming up."""
    remaining = iter(results)
    next(remaining)
    start, done = time.process_time(), 0
    while not done or time.process_time() - start < seconds:
        done += sum(1 for _ in itertools.islice(remaining, clips))
    return done / (time.process_time() - start)


def build_dataset(clips: list[Samples], noise: Samples, room: Samples, scratch: Path) -> Path:
    for name, samples in [("noise", noise), ("room", room)]:
        soundfile.write(scratch / f"{name}.wav", samples, RATE, "FLOAT")
    recipe = (
        f"SELECT id, wave, resample(wave, {HIGH_RATE}) AS high, log_mel(wave) AS mel, "
        f"decode_audio('{scratch}/noise.wav') AS noise, decode_audio('{scratch}/room.wav') AS room "
        "FROM (SELECT id, decode_audio(audio) AS wave FROM manifest)"
    )
    dataset = scratch / "clips.lance"
    command.run("build", write_clips(clips, scratch / "clips"), dataset, "--sql", recipe)
    return dataset


def write_peer_files(clips: list[Samples], noise: Samples, room: Samples, scratch: Path) -> None:
    """Stores the dataset's columns as raw float32 files, which NumPy reads with no parsing."""
    arrays = {"noise": noise, "room": room}
    mel = torchaudio.transforms.MelSpectrogram(hop_length=160, n_mels=80)
    for index, clip in enumerate(clips):
        arrays[f"wave-{index}"] = clip
        arrays[f"high-{index}"] = soxr.resample(clip, RATE, HIGH_RATE)
        arrays[f"mel-{index}"] = mel(torch.from_numpy(clip)).numpy()
    for name, array in arrays.items():
        np.ascontiguousarray(array).tofile(scratch / f"{name}.f32")


def pairs(scratch: Path) -> list[Pair]:
    speed = torchaudio.transforms.Speed(RATE, 1.1)
    masks = torchaudio.transforms.SpecAugment(2, 40, 2, 27, zero_masking=True)
    draws = random.Random(0)

    def read(name: str, start: int = 0, count: int = -1) -> Samples:
        return np.fromfile(f"{scratch}/{name}.f32", np.float32, count, offset=4 * start)

    def wave(index: int) -> Samples:
        return read(f"wave-{index}")

    def add_noise(index: int) -> object:
        noise = read("noise", draws.randrange(NOISE_SAMPLES - CLIP_SAMPLES), CLIP_SAMPLES)
        tensors = map(torch.from_numpy, [wave(index), noise])
        return torchaudio.functional.add_noise(*tensors, torch.tensor(10.0))

    def nansy(index: int) -> None:
        """Parselmouth does less than wavefeed here: it applies no equalizer."""
        Change(*(draw_ratio(most, draws) for most in (1.4, 2, 1.5))).by_praat(wave(index), RATE)
        Change(draw_ratio(1.4, draws)).by_praat(read(f"high-{index}"), HIGH_RATE)

    def call(sql: str, peer: str, run_peer: Callable[[int], object], note: str = "") -> Pair:
        return Pair(f"`{sql.partition('(')[0]}`{note}", sql, peer, run_peer)

    def audiomentations(sql: str, transform: Any, note: str = "") -> Pair:
        peer = f"audiomentations `{type(transform).__name__}`"
        return call(sql, peer, lambda index: transform(wave(index), RATE), note)

    return [
        Pair("None: reading alone", "wave", "NumPy `fromfile`", wave),
        audiomentations("gain(wave, uniform(-12, 12))", am.Gain(p=1)),
        audiomentations(
            "shift(wave, seconds => uniform(-0.5, 0.5))",
            am.Shift(shift_unit="seconds", rollover=False, fade_duration=0, p=1),
        ),
        audiomentations("white_noise(wave, uniform(-60, -36))", am.AddGaussianNoise(p=1)),
        call("add_noise(wave, noise, 10)", "torchaudio `add_noise`", add_noise),
        call(
            "reverb(wave, room)",
            "SciPy `oaconvolve`",
            lambda index: scipy.signal.oaconvolve(wave(index), read("room")),
        ),
        call(
            "speed(wave, 1.1)",
            "torchaudio `Speed`",
            lambda index: speed(torch.from_numpy(wave(index))),
        ),
        audiomentations("time_stretch(wave, uniform(0.8, 1.25))", am.TimeStretch(p=1)),
        audiomentations("pitch_shift(wave, uniform(-4, 4))", am.PitchShift(p=1)),
        call(
            "formant_shift(wave, 1.15)",
            "Parselmouth `Change gender`",
            lambda index: Change(formant=1.15).by_praat(wave(index), RATE),
        ),
        audiomentations("equalize(wave)", am.SevenBandParametricEQ(p=1), ", random bands"),
        audiomentations(
            "equalize(wave, uniform(50, 7500), uniform(-24, 24))",
            am.PeakingFilter(p=1),
            ", one band",
        ),
        call(
            "spec_augment(mel)",
            "torchaudio `SpecAugment`",
            lambda index: masks(torch.from_numpy(read(f"mel-{index}").reshape(80, -1))),
        ),
        call(
            "pitch(wave)",
            "Parselmouth `To Pitch`",
            lambda index: parselmouth.Sound(wave(index).astype(np.float64), RATE).to_pitch(0.01),
        ),
        Pair("NANSY's two perturbations", NANSY, "Parselmouth `Change gender`", nansy),
    ]


if __name__ == "__main__":
    main()
