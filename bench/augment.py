"""Times each augmentation beside its twin, and NANSY's perturbed item beside Parselmouth.

    python -m bench.augment FOLDER

The command is the one that WAVEFEED names. All take one clip at a time, on one thread, and the best
of three runs counts. A twin is charged its CPU time on clips in memory. wavefeed is charged the
clock time that `wavefeed bench` reports for the function, which a busy machine can only lengthen.
For NANSY's item it is charged the CPU time of the whole feed, reading and batching included.
"""

import argparse
import json
import random
import re
import resource
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import audiomentations as am
import numpy as np
import parselmouth
import soundfile
import soxr
import torch
import torchaudio

from bench.command import run
from bench.nansy import (
    RATE,
    Change,
    Samples,
    draw_ratio,
    load_clips,
    ratio_sql,
    write_clips,
)

HIGH_RATE = 22_050
RUNS = 3


@dataclass(frozen=True)
class Pair:
    """A call over `x` (a waveform), `mel`, `noise` and `room`, and what does the same in Python."""

    call: str
    twin: str
    # Takes the index of a clip.
    run: Callable[[int], object]


def pairs(clips: list[Samples], noise: Samples, room: Samples) -> list[Pair]:
    tensors = [torch.from_numpy(clip) for clip in clips]
    mels = [torchaudio.transforms.MelSpectrogram(hop_length=160, n_mels=80)(x) for x in tensors]
    functional, transforms = torchaudio.functional, torchaudio.transforms
    speed, masks = (
        transforms.Speed(RATE, 1.1),
        transforms.SpecAugment(2, 40, 2, 27, zero_masking=True),
    )
    noise_tensor, room_tensor = torch.from_numpy(noise), torch.from_numpy(room)

    def add_noise(index: int) -> object:
        start = random.randrange(len(noise) - len(clips[index]))
        excerpt = noise_tensor[start : start + len(clips[index])]
        return functional.add_noise(tensors[index], excerpt, torch.tensor(10.0))

    def mentation(call: str, transform: Any) -> Pair:
        twin = f"audiomentations {type(transform).__name__}"
        return Pair(call, twin, lambda index: transform(clips[index], RATE))

    return [
        mentation("gain(x, uniform(-12, 12))", am.Gain(p=1)),
        mentation(
            "shift(x, seconds => uniform(-0.5, 0.5))",
            am.Shift(shift_unit="seconds", rollover=False, fade_duration=0, p=1),
        ),
        mentation("white_noise(x, uniform(-60, -36))", am.AddGaussianNoise(p=1)),
        Pair("add_noise(x, noise, 10)", "torchaudio add_noise", add_noise),
        Pair(
            "reverb(x, room)",
            "torchaudio fftconvolve",
            lambda index: functional.fftconvolve(tensors[index], room_tensor),
        ),
        Pair("speed(x, 1.1)", "torchaudio Speed", lambda index: speed(tensors[index])),
        mentation("time_stretch(x, uniform(0.8, 1.25))", am.TimeStretch(p=1)),
        mentation("pitch_shift(x, uniform(-4, 4))", am.PitchShift(p=1)),
        Pair(
            "formant_shift(x, 1.15)",
            "Parselmouth Change gender",
            lambda index: Change(formant=1.15).by_praat(clips[index], RATE),
        ),
        mentation("equalize(x)", am.SevenBandParametricEQ(p=1)),
        mentation("equalize(x, uniform(50, 7500), uniform(-24, 24))", am.PeakingFilter(p=1)),
        Pair("spec_augment(mel)", "torchaudio SpecAugment", lambda index: masks(mels[index])),
        Pair(
            "pitch(x)",
            "Parselmouth To Pitch",
            lambda index: parselmouth.Sound(clips[index].astype(np.float64), RATE).to_pitch(0.01),
        ),
    ]


def peer_rate(twin: Callable[[int], object], clips: int, seconds: float) -> float:
    """Clips per CPU-second, over whole passes."""
    twin(0)
    start, done = time.process_time(), 0
    while (spent := time.process_time() - start) < seconds:
        for index in range(clips):
            twin(index)
        done += clips
    return done / spent


def run_feed(dataset: Path, sql: str, seconds: float) -> tuple[dict[str, Any], float]:
    """The report of `wavefeed bench`, and the CPU time of its process."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    options = ["--batch-size", "1", "--threads", "1", "--seconds", str(seconds), "--json"]
    report = json.loads(run("bench", dataset, "--sql", sql, *options))
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return report, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def function_rate(dataset: Path, call: str, seconds: float) -> float:
    # A function is charged for reading what is stored, so `shift` or `gain` reads its input first.
    name = call.partition("(")[0]
    reader = "gain({}, 0)" if name == "shift" else "shift({}, 0)"
    used = [column for column in ("x", "mel", "noise", "room") if re.search(rf"\b{column}\b", call)]
    inputs = ", ".join(f"{reader.format(column)} AS {column}" for column in used)
    sql = f"SELECT frames({call}) AS frames FROM (SELECT id, {inputs} FROM clips)"
    report, _ = run_feed(dataset, sql, 2 * seconds)
    return float(report["rows"] / report["functions"][name])


def nansy_rates(dataset: Path, clips: list[Samples], seconds: float) -> tuple[float, float]:
    """Both chains over the whole clip. Parselmouth is spared NANSY's twenty biquads."""
    draws = random.Random(0)
    high = [soxr.resample(clip, RATE, HIGH_RATE) for clip in clips]

    def item(index: int) -> None:
        Change(*(draw_ratio(most, draws) for most in (1.4, 2, 1.5))).by_praat(clips[index], RATE)
        Change(draw_ratio(1.4, draws)).by_praat(high[index], HIGH_RATE)

    ratios = f"12 * log2({ratio_sql(2)}), {ratio_sql(1.5)}, {ratio_sql(1.4)}"
    sql = (
        f"SELECT pitch_shift(equalize(x), {ratios}) AS f, "
        f"formant_shift(equalize(high), {ratio_sql(1.4)}) AS g FROM clips"
    )
    # A run of one batch says what starting up costs.
    short, start_up = run_feed(dataset, sql, 0)
    long, spent = run_feed(dataset, sql, 10 * seconds)
    return (long["rows"] - short["rows"]) / (spent - start_up), peer_rate(item, len(clips), seconds)


def build(clips: list[Samples], noise: Samples, room: Samples, scratch: Path) -> Path:
    for name, samples in [("noise", noise), ("room", room)]:
        soundfile.write(scratch / f"{name}.wav", samples, RATE, "FLOAT")
    recipe = (
        f"SELECT id, x, resample(x, {HIGH_RATE}) AS high, log_mel(x) AS mel, "
        f"decode_audio('{scratch}/noise.wav') AS noise, decode_audio('{scratch}/room.wav') AS room "
        "FROM (SELECT id, decode_audio(audio) AS x FROM manifest)"
    )
    dataset = scratch / "clips.lance"
    run("build", write_clips(clips, scratch / "clips"), dataset, "--sql", recipe)
    return dataset


def show(call: str, twin: str, runs: list[tuple[float, float]]) -> None:
    ours, theirs = np.max(runs, axis=0)
    print(f"| {call} | {ours:,.0f} | {twin} | {theirs:,.1f} | {ours / theirs:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.augment", description=__doc__)
    parser.add_argument("folder", type=Path, help="speech, searched for at any depth")
    parser.add_argument("--clips", type=int, default=16, help="default: 16")
    parser.add_argument("--seconds", type=float, default=0.3, help="for a run (default: 0.3)")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    clips, seconds = load_clips(arguments.folder, arguments.clips), arguments.seconds
    noise = np.random.default_rng(0).normal(0, 0.1, 2 * max(map(len, clips)) + RATE).astype("f4")
    room = noise[: RATE // 2] * np.geomspace(1, 1e-3, RATE // 2, dtype="f4")

    print(f"Clips of {np.mean([len(clip) for clip in clips]) / RATE:.1f} s per CPU-second\n")
    print("| Call | wavefeed | Twin | Its rate | Ratio |\n|---|--:|---|--:|--:|")

    with tempfile.TemporaryDirectory() as scratch:
        dataset = build(clips, noise, room, Path(scratch))
        runs = [nansy_rates(dataset, clips, seconds) for _ in range(RUNS)]
        show("NANSY's two chains", "Parselmouth", runs)
        for pair in pairs(clips, noise, room):
            runs = [
                (
                    function_rate(dataset, pair.call, seconds),
                    peer_rate(pair.run, len(clips), seconds),
                )
                for _ in range(RUNS)
            ]
            show(f"`{pair.call}`", pair.twin, runs)


if __name__ == "__main__":
    main()
