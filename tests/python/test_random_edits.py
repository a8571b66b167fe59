"""After random edits to the code and the corpus, an updated dataset equals a fresh build."""

import importlib
import itertools
import random
import sys

import numpy as np
import pytest
import soundfile

import wavefeed

HELPERS = """
SCALE = {scale}
UNUSED = {unused}

def level(values, power={power}):
    {comment}
    return SCALE * float((abs(values) ** power).{reduction}())
"""

FUNCTIONS = """
from pathlib import Path

import numpy as np
import wavefeed

import edited_helpers

WORD = Path(__file__).with_name("word.txt")

@wavefeed.function
def level(x: wavefeed.Tensor) -> float:
    {comment}
    return edited_helpers.level(x.values)

@wavefeed.function(batch_size=3)
class Tokens:
    def __init__(self, steps: int):
        self.steps = steps

    def __call__(self, x: list[wavefeed.Tensor]) -> list[wavefeed.Tensor]:
        tokens = [np.{rounding}(each.values[::80] * self.steps).astype(int) for each in x]
        return [wavefeed.Tensor(each, rate=8000, hop=80) for each in tokens]

@wavefeed.function(files=[WORD])
def label(tokens: wavefeed.Tensor) -> str:
    if len(tokens.values) < {shortest}:
        raise wavefeed.Reject("too short")
    return WORD.read_text() + str(tokens.values.sum())

ALL = [level, Tokens({steps}), label]
"""

SQL = """
SELECT id, level(w) AS level, tokens(w) AS tokens, label(tokens(w)) AS label
FROM (SELECT id, decode_audio(audio) AS w FROM manifest)
"""
ROWS = "SELECT id, level, to_list(tokens) AS tokens, label FROM clips ORDER BY id"

CHOICES = {
    "scale": [1, 2, 0.5],
    "power": [1, 2],
    "reduction": ["mean", "max", "sum"],
    "rounding": ["floor", "ceil"],
    "steps": [10, 1000, 100_000],
    "shortest": [0, 8, 12],
    "word": ["north", "river"],
    "comment": ["", "# A comment.", '"""A docstring."""'],
    "unused": [1, 2],
}
FREE = {"comment", "unused", "nothing"}


@pytest.mark.filterwarnings("ignore:.*of the rows failed")
@pytest.mark.parametrize("seed", range(3))
def test_an_updated_dataset_equals_a_fresh_build(seed, tmp_path, monkeypatch):
    draw, numbers = random.Random(seed), itertools.count()
    code = {name: values[0] for name, values in CHOICES.items()}
    audio = tmp_path / "audio"
    audio.mkdir()

    def write_clip(path=None, length=None):
        number = next(numbers)
        samples = np.random.default_rng(number).uniform(-1, 1, length or draw.randint(400, 1600))
        soundfile.write(path or audio / f"{number}.wav", samples, 8000)

    def edit(name):
        clip = draw.choice(sorted(audio.glob("[0-9]*")))
        if name in CHOICES:
            code[name] = draw.choice([value for value in CHOICES[name] if value != code[name]])
        elif name == "add":
            write_clip()
        elif name == "replace":
            write_clip(clip)
        elif name == "rename":
            clip.rename(audio / f"{next(numbers)}.wav")
        elif name == "remove":
            clip.unlink()

    def load():
        """Imports the code from a new folder, so that every step also moves the files."""
        folder = tmp_path / f"code{next(numbers)}"
        folder.mkdir()
        (folder / "word.txt").write_text(code["word"])
        monkeypatch.syspath_prepend(folder)
        for name, text in [("edited_helpers", HELPERS), ("edited_functions", FUNCTIONS)]:
            (folder / f"{name}.py").write_text(text.format(**code))
            sys.modules.pop(name, None)
        return importlib.import_module("edited_functions").ALL

    def build(dataset):
        options = {"max_rejects": "100%", "allow_shrink": True, "progress": False}
        report = wavefeed.build(audio, dataset, sql=SQL, functions=load(), **options)
        data = wavefeed.open(dataset)
        rejects = data.sql("SELECT id FROM rejects ORDER BY id")
        return report, (data.sql(ROWS).to_pylist(), rejects.to_pylist())

    write_clip(audio / "always kept.wav", 1600)
    for _ in range(6):
        write_clip()
    build(tmp_path / "updated.lance")
    edits = [*CHOICES, "add", "replace", "rename", "remove", "nothing"]
    draw.shuffle(edits)
    while edits:
        step = [edits.pop() for _ in range(min(len(edits), draw.randint(1, 2)))]
        for name in step:
            edit(name)
        report, updated = build(tmp_path / "updated.lance")
        _, fresh = build(tmp_path / f"fresh{next(numbers)}.lance")
        assert updated == fresh, step
        assert len(fresh[0]) + len(fresh[1]) == len(list(audio.iterdir()))
        if FREE.issuperset(step):
            assert report["computed"] == 0, step
