"""Users' functions in filters and `unnest`: each edit computes only what it must."""

import itertools
import json
import random
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import soundfile

import wavefeed
from wavefeed.models import CodecTokens, Dnsmos, Span, Transcribe, Vad

EXAMPLES = Path(__file__).parents[2] / "examples"
RECIPE = (EXAMPLES / "curate.sql").read_text()
ROWS = "SELECT * EXCEPT (tokens), to_list(tokens) AS tokens FROM clips"
RATE = 16_000


def computed(report):
    """The rows computed in each stage, and then for the columns."""
    return [step["computed"] for step in [*report["stages"], report]]


class Toys:
    """Quick functions with the names that `curate` calls. They know a burst by its level."""

    def __init__(self):
        self.versions = dict.fromkeys(["vad", "dnsmos", "transcribe", "codec_tokens"], 1)
        self.calls = []

    def quality(self, level):
        return 1 + (level * self.versions["dnsmos"]) % 4 + 0.5

    def text(self, level):
        return "word " * ((level + self.versions["transcribe"]) % 3)

    def functions(self):
        def level_of(name, x):
            level = round(100 * float(np.median(x.values)))
            self.calls.append((name, level))
            return level

        def vad(x: wavefeed.Tensor) -> list[Span]:
            self.calls.append(("vad", round(100 * float(x.values.max()))))
            edges = np.flatnonzero(np.diff(x.values > 0.005, prepend=False, append=False)) / RATE
            return [Span(start, end - start) for start, end in edges.reshape(-1, 2)]

        def dnsmos(x: wavefeed.Tensor) -> wavefeed.models.Scores:
            return wavefeed.models.Scores(self.quality(level_of("dnsmos", x)), 0, 0, 0)

        def transcribe(x: wavefeed.Tensor) -> str:
            level = level_of("transcribe", x)
            if level % 7 == 0:
                raise wavefeed.Reject("another language")
            return self.text(level)

        def codec_tokens(x: wavefeed.Tensor) -> wavefeed.Tensor:
            tokens = np.full(3, level_of("codec_tokens", x) + self.versions["codec_tokens"])
            return wavefeed.Tensor(tokens, rate=24_000, hop=1920)

        return [
            wavefeed.function(each, version=self.versions[each.__name__])
            for each in [vad, dnsmos, transcribe, codec_tokens]
        ]


@pytest.mark.filterwarnings("ignore:.*of the rows failed")
@pytest.mark.parametrize("seed", range(2))
def test_random_edits_compute_only_what_they_must_and_equal_a_fresh_build(seed, tmp_path):
    draw, toys, levels = random.Random(seed), Toys(), itertools.count(1)
    audio, recordings, threshold = tmp_path / "audio", {}, 3
    audio.mkdir()

    def record():
        """Each burst of one second has a level of its own."""
        own = [next(levels) for _ in range(3)]
        bursts = [np.r_[np.zeros(RATE), np.full(RATE, level / 100)] for level in own]
        soundfile.write(audio / f"{own[0]}.wav", np.concatenate([*bursts, np.zeros(RATE)]), RATE)
        recordings[audio / f"{own[0]}.wav"] = own

    def needed():
        """Every call that a build from scratch makes, with the version of its function."""
        bursts = [level for own in recordings.values() for level in own]
        good = [level for level in bursts if toys.quality(level) > threshold]
        inputs = {
            "vad": [own[-1] for own in recordings.values()],
            "dnsmos": bursts,
            "transcribe": good,
            "codec_tokens": [level for level in good if level % 7 and toys.text(level)],
        }
        return {(name, it, toys.versions[name]) for name in inputs for it in inputs[name]}

    def build(dataset):
        toys.calls.clear()
        sql = RECIPE.replace("quality > 3", f"quality > {threshold}")
        options = {"allow_shrink": True, "max_rejects": "100%", "progress": False}
        wavefeed.build(audio, dataset, sql=sql, functions=toys.functions(), **options)
        data = wavefeed.open(dataset)
        calls = Counter((name, it, toys.versions[name]) for name, it in toys.calls)
        return calls, [data.sql(query).to_pylist() for query in [ROWS, "SELECT * FROM rejects"]]

    for _ in range(4):
        record()
    edits = ["add", "add", "remove", "threshold", "threshold", "threshold", *toys.versions]
    draw.shuffle(edits)
    known, previous = set(), set()
    for edit in ["first", *edits, "nothing"]:
        if edit == "add":
            record()
        elif edit == "remove":
            path = draw.choice(sorted(recordings))
            path.unlink()
            del recordings[path]
        elif edit == "threshold":
            threshold = draw.choice([it for it in [1, 2, 3] if it != threshold])
        elif edit in toys.versions:
            toys.versions[edit] += 2
        calls, updated = build(tmp_path / "updated.lance")
        # Only the newest version remembers which rows a function has rejected.
        known -= {it for it in known - previous if it[0] == "transcribe" and it[1] % 7 == 0}
        assert calls == Counter(needed() - known), edit
        known, previous = known | needed(), needed()
        shutil.rmtree(tmp_path / "fresh.lance", ignore_errors=True)
        assert (Counter(needed()), updated) == build(tmp_path / "fresh.lance"), edit

    again = wavefeed.build(tmp_path / "updated.lance", max_rejects="100%")
    assert not again["committed"], "an update with nothing to compute needs no function"


def test_a_dry_run_names_the_function_that_changed(tmp_path):
    toys, dataset = Toys(), tmp_path / "a.lance"
    soundfile.write(tmp_path / "a.wav", np.r_[np.zeros(RATE), np.full(RATE, 0.03)], RATE)
    wavefeed.build(tmp_path / "a.wav", dataset, sql=RECIPE, functions=toys.functions())
    toys.versions["dnsmos"] += 1
    toys.calls.clear()
    report = wavefeed.build(dataset, functions=toys.functions(), dry_run=True)
    assert [stage.get("reason") for stage in report["stages"]] == [
        None,
        "function dnsmos changed",
        None,
    ]
    assert report["dry_run"]["partial"]
    assert toys.calls == []


def test_curate_with_the_ready_models(python, tmp_path):
    def record(name, sentences):
        """The sentences with pauses between them. One that ends in `~` is drowned in noise."""
        parts = []
        for sentence in sentences:
            said = tmp_path / "said.wav"
            subprocess.run(["espeak-ng", "-s", "140", "-w", said, sentence.strip("~")], check=True)
            samples, rate = soundfile.read(said)
            if sentence.endswith("~"):
                samples = samples / 2 + np.random.default_rng(0).normal(0, 0.03, len(samples))
            parts += [samples, np.zeros(3 * rate)]
        soundfile.write(tmp_path / "audio" / f"{name}.flac", np.concatenate(parts), rate)

    (tmp_path / "audio").mkdir()
    dataset, recipe = tmp_path / "curated.lance", tmp_path / "curate.sql"
    recipe.write_text(RECIPE.replace("quality > 3", "quality > 2.3"))
    record("one", ["The river is north of the garden.", "Nobody can hear this sentence.~"])
    arguments = [
        tmp_path / "audio",
        dataset,
        "--recipe",
        recipe,
        "--whisper",
        "openai/whisper-tiny",
    ]
    report = json.loads(python(EXAMPLES / "curate.py", *arguments).stdout)
    assert computed(report) == [1, 2, 1, 1]
    assert [it["rows_dropped"] for it in report["filters"]] == [1, 0]

    record("two", ["Please open the window in the morning."])
    models = [Vad(), Dnsmos(), Transcribe("openai/whisper-tiny"), CodecTokens(codebooks=8)]
    assert computed(wavefeed.build(dataset, functions=models)) == [1, 1, 1, 1]
    rows = wavefeed.open(dataset).sql("SELECT *, seconds(tokens) AS covered FROM clips").to_pylist()
    for row, word in zip(rows, ["garden", "window"], strict=True):
        assert word in row["text"].lower()
        assert row["covered"] == pytest.approx(row["duration"], abs=0.08)

    short = re.search(r"```SQL\n(.*?)```", (EXAMPLES.parent / "README.md").read_text(), re.DOTALL)[
        1
    ]
    (tmp_path / "audio/one.flac").unlink()
    wavefeed.build(tmp_path / "audio", dataset, sql=short.replace("> 3", "> 2.3"), functions=models)
    assert "window" in wavefeed.open(dataset).sql("SELECT text FROM clips")["text"][0].as_py()
