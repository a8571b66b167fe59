"""Stores what a release writes, as a fixture that every later release must open and resume.

    python scripts/freeze.py tests/fixtures/release-X.Y.Z

Run it once, with that release's command and package installed. It works in /corpus, which it makes
and removes, because datasets and checkpoints record absolute paths.
"""

import json
import os
import shutil
import subprocess
import sys
import wave
from pathlib import Path
from typing import Any

import numpy as np

import wavefeed

WORK = Path("/corpus")
CLIPS = 20

RECIPE = """\
SELECT m.id, n, m.speaker, region, label, text, split, audio,
       decode_audio(audio) AS exact,
       quantize(channel(decode_audio(audio), 0), 'i16') AS pcm,
       quantize(decode_audio(audio), 'f16') AS half,
       quantize(decode_audio(audio), 'u8') AS byte,
       quantize(spectrogram(channel(decode_audio(audio), 0), n_fft => 32, hop => 16, power => 1),
                'u8') AS spectrum,
       quantize(add_noise(crop(channel(decode_audio(audio), 0), 320, short => 'repeat'),
                          pick('noise'), uniform(10, 20)), 'i16') AS wave,
       peak(decode_audio(audio)) AS level
FROM manifest AS m JOIN speakers ON speakers.speaker = m.speaker
"""

TRAIN = """\
[model]
network = "marblenet"
width = 2

[training]
epochs = 2
optimizer = { name = "adam" }
learning_rate = 0.01

[feeds.train]
batch_size = 4
sql = '''
SELECT id, label, spectrogram(gain(wave, uniform(-3, 3)), n_fft => 16, hop => 16) AS x
FROM clips WHERE split = 'train'
'''

[feeds.valid]
batch_size = 4
shuffle = false
sql = '''
SELECT id, label, spectrogram(wave, n_fft => 16, hop => 16) AS x FROM clips WHERE split = 'valid'
'''
"""


def select(expression: str, rows: str = "clips") -> str:
    return f"SELECT n, uniform_int(0, 999) AS draw, {expression} AS x FROM {rows}"


SPEED = select("speed(pcm, choice(0.8, 1.0, 1.25))")
JOINED = select("pcm", "clips JOIN speakers USING (speaker) WHERE speakers.region = 'north'")

# Each feed's query and options.
FEEDS: dict[str, tuple[str, dict[str, Any]]] = {
    "batch_size": (select("crop(pcm, 64)"), {"batch_size": 3, "seed": 7}),
    "unshuffled": (select("pcm"), {"batch_size": 3, "shuffle": False, "pad_value": -1.0}),
    "block_size": (select("pcm"), {"batch_size": 4, "block_size": 2}),
    "batch_seconds": (select("pcm"), {"batch_seconds": 0.1}),
    "batch_seconds with speed": (SPEED, {"batch_seconds": 0.1}),
    "batch_seconds with pad": (select("pad(pcm, 280)"), {"batch_seconds": 0.1}),
    "batch_seconds with length": (SPEED, {"batch_seconds": 0.12, "length": "seconds(pcm) / 0.8"}),
    "weight": (select("pcm"), {"batch_size": 3, "weight": "1 + n % 3", "epoch_size": 25}),
    "weight with batch_seconds": (select("pcm"), {"batch_seconds": 0.1, "weight": "1 + n % 3"}),
    "group_by": (select("pcm"), {"batch_size": 4, "group_by": "least(n / 3, 3)", "per_group": 2}),
    "join": (JOINED, {"batch_size": 2}),
    "pick": (select("add_noise(pcm, pick('noise'), 5)"), {"batch_size": 3}),
    "ranks that repeat": (select("pcm"), {"batch_size": 2, "world_size": 3, "tail": "repeat"}),
    "ranks that keep": (select("pcm"), {"batch_size": 2, "world_size": 3, "tail": "keep"}),
    "ranks that drop": (select("pcm"), {"batch_size": 2, "world_size": 3, "tail": "drop"}),
    "ranks with speed": (SPEED, {"batch_seconds": 0.08, "world_size": 2, "tail": "keep"}),
}


def run(*arguments: str) -> None:
    subprocess.run(["wavefeed", *arguments], check=True)


def write_saw(path: str, n: int, channels: int = 1, length: int | None = None) -> None:
    """Writes sawtooth number `n` at 8 kHz. A second channel is the negative of the first."""
    saw = np.arange(length or 80 + 12 * n) * (n + 3) * 128 % 25_600 - 12_800
    Path(path).parent.mkdir(exist_ok=True)
    with wave.open(path, "wb") as file:
        file.setparams((channels, 2, 8000, 0, "NONE", ""))
        file.writeframes(np.stack([saw, -saw][:channels], axis=1).astype("<i2").tobytes())


def write_manifest(clips: int, first_text: str) -> None:
    rows = [
        {
            "id": f"c{n}",
            "audio_filepath": f"audio/c{n}.wav",
            "n": n,
            "speaker": f"s{n % 4}",
            "label": ["even", "odd"][n % 2],
            "text": f"clip {n}" if n else first_text,
            "split": "train" if n < 16 else "valid",
        }
        for n in range(clips)
    ]
    rows.append({**rows[1], "id": "gone", "audio_filepath": "audio/gone.wav"})
    Path("clips.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def freeze_dataset() -> None:
    for n in range(CLIPS):
        write_saw(f"audio/c{n}.wav", n, channels=2 if n == 1 else 1)
    for n in (30, 31):
        write_saw(f"noise/n{n}.wav", n)
    Path("speakers.csv").write_text("speaker,region\ns0,north\ns1,south\ns2,north\ns3,north\n")
    tables = ["--table", "speakers=speakers.csv", "--table", "noise=noise"]
    write_manifest(CLIPS - 2, "clip 0")
    run("build", "clips.jsonl", "clips.lance", "--seed", "5", "--sql", RECIPE, *tables)
    run("tag", "clips.lance", "first")
    write_manifest(CLIPS, "edited")
    run("build", "clips.lance")


def describe(batch: dict[str, Any]) -> dict[str, Any]:
    return {
        "n": batch["n"].tolist(),
        "draw": batch["draw"].tolist(),
        "shape": batch["x"].shape,
        "energy": float(f"{np.square(batch['x'], dtype=float).sum():.6g}"),
    }


def freeze_state(name: str, sql: str, options: dict[str, Any]) -> dict[str, Any]:
    """A state from one step into the second epoch, and each rank's batches after it."""
    version = 1 if name == "block_size" else 2
    dataset, after = wavefeed.open("clips.lance", at=version), []
    for rank in range(options.get("world_size", 1)):
        feed = dataset.feed(sql, rank=rank, **{"world_size": 1, **options})
        feed.set_epoch(1)
        batches = iter(feed)
        next(batches)
        state = feed.state_dict()
        after.append([describe(batch) for batch in batches])
    saved = {"name": name, "version": version, "sql": sql, "options": options, "state": state}
    return {**saved, "after": after}


def freeze_run(name: str, recipe: str) -> None:
    """A run that stopped inside its first epoch, and the losses that follow when it resumes."""
    Path(f"{name}.toml").write_text(recipe)
    train = ["train", "clips.lance", "--recipe", f"{name}.toml", "--device", "flex"]
    run(*train, "-o", name, "--steps", "2", "--batch-size", "4")
    shutil.copytree(name, "resumed")
    run(*train, "-o", "resumed", "--steps", "6", "--resume")
    lines = [json.loads(line) for line in Path("resumed/metrics.jsonl").read_text().splitlines()]
    losses = [line["loss"] for line in lines if "loss" in line]
    Path(f"{name}.losses.json").write_text(json.dumps(losses) + "\n")
    shutil.rmtree("resumed")


def main() -> None:
    fixture = Path(sys.argv[1]).resolve()
    marblenet = (Path(__file__).resolve().parents[1] / "recipes/marblenet/train.toml").read_text()
    WORK.mkdir()
    try:
        os.chdir(WORK)
        freeze_dataset()
        states = [freeze_state(name, *feed) for name, feed in FEEDS.items()]
        Path("states.jsonl").write_text("".join(json.dumps(state) + "\n" for state in states))
        freeze_run("own", TRAIN)
        freeze_run("built-in", marblenet.replace("width = 64", "width = 2"))
        # This run must resume with the recipe that a later release has built in.
        Path("built-in.toml").unlink()
        shutil.copytree(WORK, fixture)
    finally:
        shutil.rmtree(WORK)


if __name__ == "__main__":
    main()
