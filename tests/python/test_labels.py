"""Class indices, labels in time, arrays and error rates, against NumPy and jiwer."""

import json
import random

import jiwer
import numpy as np
import pyarrow as pa
import pytest
import soundfile

import wavefeed


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def first(dataset, query, **options):
    return next(iter(dataset.feed(query, **{"batch_size": 99, "shuffle": False} | options)))


@pytest.fixture
def sound(tmp_path):
    """Two seconds at 8 kHz, in which each sample's value gives its position."""
    soundfile.write(tmp_path / "a.wav", np.arange(16_000) / 32_768, 8000, "FLOAT")
    return {"audio_filepath": "a.wav"}


def test_error_rates_equal_jiwers(dataset):
    rng = random.Random(0)
    pieces = ["a", "b", "cat", "Cat", "cat,", "é", "e\u0301", "猫", "🐈"]
    pieces += [" "] * 9 + ["\t", "\n", "\xa0", "\u3000", "\x1f", "\u200b"]
    texts = ["".join(rng.choices(pieces, k=rng.choice([0, 1, 5, 20, 300]))) for _ in range(600)]
    pairs = pa.table({"n": range(300), "truth": texts[:300], "guess": texts[300:]})
    data = wavefeed.open(dataset, tables={"pairs": pairs})
    for name, reference in [("wer", jiwer.wer), ("cer", jiwer.cer)]:
        found = data.sql(f"SELECT {name}(truth, guess) AS rate FROM pairs ORDER BY n")["rate"]
        assert found.to_pylist() == list(map(reference, texts[:300], texts[300:]))
        groups = data.sql(f"""
            SELECT corpus_{name}(truth, guess) AS rate,
                   corpus_{name}(hypothesis => guess, reference => truth)
                       FILTER (WHERE truth = '') AS empty
            FROM pairs GROUP BY n % 2 ORDER BY n % 2""")
        for parity, row in enumerate(groups.to_pylist()):
            truths, guesses = texts[parity:300:2], texts[300 + parity :: 2]
            assert row["rate"] == reference(truths, guesses)
            inserted = [guess for truth, guess in zip(truths, guesses, strict=True) if not truth]
            assert row["empty"] == reference([""] * len(inserted), inserted)


def test_class_indices_ignore_the_rows_selected_and_arrive_as_int64(dataset, clips):
    voices = sorted({clip["speaker"] for clip in clips})
    for rows in ["true", "speaker = 'm3'", "number > 42"]:
        query = f"SELECT speaker, class_index(speaker) AS y, crop(mel, 5) FROM clips WHERE {rows}"
        batch = first(wavefeed.open(dataset), query)
        assert batch["y"].dtype == np.int64
        assert batch["y"].tolist() == [voices.index(name) for name in batch["speaker"]]


def test_saved_classes_outlast_a_new_class(tmp_path, sound):
    def build(labels):
        rows = [sound | {"id": label, "label": label} for label in labels]
        source = write_rows(tmp_path / "m.jsonl", rows)
        wavefeed.build(source, tmp_path / "d", sql="SELECT id, label FROM manifest")

    def indices(classes, rows="true"):
        data = wavefeed.open(tmp_path / "d", tables={"saved": saved})
        query = f"SELECT class_index(label, {classes}) AS y FROM clips WHERE {rows}"
        return data.sql(query)["y"].to_pylist()

    build(["dog", "cat"])
    query = "SELECT array_agg(label ORDER BY class_index(label)) AS classes FROM clips"
    saved = wavefeed.open(tmp_path / "d").sql(query)
    build(["dog", "cat", "bird"])
    assert indices("(SELECT classes FROM saved)", "label <> 'bird'") == [1, 0]
    assert indices("(SELECT array_append(classes, 'bird') FROM saved)") == [1, 0, 2]
    with pytest.raises(wavefeed.Error, match="'bird' is not in `classes`"):
        indices("(SELECT classes FROM saved)")


def test_turns_of_an_rttm_file_crop_with_the_sound(tmp_path, sound):
    turns = [("bo", 0.1, 0.7), ("al", 0.5, 0.3), ("bo", 1.25, 0.9)]
    lines = [f"SPEAKER a 1 {at} {long} <NA> <NA> {who} <NA> <NA>\n" for who, at, long in turns]
    (tmp_path / "a.rttm").write_text("".join(lines))
    rows = [sound | {"id": "whole"}, sound | {"id": "part", "offset": 0.6, "duration": 1.0}]
    recipe = """
        SELECT id, wave, frame_labels(wave, turns, ['al', 'bo'], hop => 80, offset => start) AS y
        FROM (SELECT *, decode_audio(audio) AS wave FROM manifest),
             (SELECT array_agg({start: start, duration: duration, speaker: speaker}) AS turns
              FROM t)
    """
    source = write_rows(tmp_path / "m.jsonl", rows)
    wavefeed.build(source, tmp_path / "d", sql=recipe, tables={"t": tmp_path / "a.rttm"})
    query = "SELECT crop(wave, seconds => 0.5) AS x, crop(y, 50) AS y FROM clips"
    feed, starts = wavefeed.open(tmp_path / "d").feed(query, batch_size=2), set()
    for batch in (batch for _ in range(10) for batch in feed):
        times = batch["x"][:, 40::80] * 32_768 / 8000
        expected = np.zeros((2, 50, 2), np.float32)
        for who, at, long in turns:
            expected[..., ["al", "bo"].index(who)] += (at <= times) & (times < at + long)
        np.testing.assert_array_equal(batch["y"], expected, strict=True)
        starts.update(times[:, 0])
    assert len(starts) > 10


def test_words_become_indices_padded_with_the_background(tmp_path, sound):
    words = [{"word": "no", "start": 0, "end": 0.5}, {"word": "yes", "start": 0.75, "end": 1}]
    rows = [sound | {"id": str(long), "duration": long, "words": words} for long in [1, 1.5]]
    source = write_rows(tmp_path / "m.jsonl", rows)
    recipe = "SELECT id, words, decode_audio(audio) AS wave FROM manifest"
    wavefeed.build(source, tmp_path / "d", sql=recipe)
    call = (
        "frame_labels(wave, words, ['yes', 'no'], hop => 2000, indices => true, background => -100)"
    )
    batch = first(wavefeed.open(tmp_path / "d"), f"SELECT {call} AS y FROM clips")
    assert batch["y"].dtype == np.int64
    assert batch["y"].tolist() == [[1, 1, -100, 0, -100, -100]] * 2
    assert batch["y_lengths"].tolist() == [4, 6]


def test_npy_files_are_read_as_numpy_wrote_them(tmp_path, dataset):
    cube = np.arange(24).reshape(4, 3, 2)
    kinds = ["?", "i1", "u1", ">i2", "u2", "i4", ">u4", "i8", "u8", "f2", ">f4", "f8"]
    arrays = [cube.astype(kind) for kind in kinds]
    arrays += [np.asfortranarray(cube / 7), cube[:, :, 0].T - 5, cube.ravel() / 3]
    data = wavefeed.open(dataset)
    for number, array in enumerate(arrays):
        with (path := tmp_path / f"{number}.npy").open("wb") as file:
            np.lib.format.write_array(file, array, (1 + number % 3, 0))
        calls = f"to_tensor('{path}') AS x, to_tensor('{path}', transpose => true) AS t"
        batch = first(data, f"SELECT {calls} FROM clips LIMIT 1")
        expected = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        np.testing.assert_array_equal(batch["x"][0], expected, strict=True)
        np.testing.assert_array_equal(batch["t"][0], expected.T, strict=True)


def test_an_edited_npy_file_is_computed_again_and_a_bad_one_is_a_reject(tmp_path, sound):
    (tmp_path / "arrays").mkdir()
    bad = {
        "object": (np.array([{}]), "it holds '|O'"),
        "record": (np.zeros(2, "f4,i4"), "does not describe a plain array"),
        "complex": (np.zeros(2, "c8"), "it holds '<c8'"),
        "huge": (np.array([2**31]), "does not fit 32 bits"),
        "empty": (np.zeros((0, 3)), "empty"),
        "deep": (np.zeros((1, 1, 1, 1)), "the shape [1, 1, 1, 1]"),
        "cut": (np.zeros(9), "do not make the shape [9]"),
        "text": (np.zeros(1), "this is no .npy file"),
        "gone": (np.zeros(1), "does not exist"),
    }
    arrays = {f"good{n}": np.full(3, n, np.float32) for n in range(12)}
    arrays |= {name: array for name, (array, _) in bad.items()}
    files = {name: tmp_path / f"arrays/{name}.npy" for name in arrays}
    for name, array in arrays.items():
        np.save(files[name], array)
    files["cut"].write_bytes(files["cut"].read_bytes()[:-1])
    files["text"].write_text("1 2 3")
    files["gone"].unlink()
    rows = [sound | {"id": name, "vector": f"arrays/{name}.npy"} for name in arrays]
    source = write_rows(tmp_path / "m.jsonl", rows)

    def build():
        recipe = "SELECT id, to_tensor(vector) AS x FROM manifest"
        return wavefeed.build(source, tmp_path / "d", sql=recipe, max_rejects="50%")

    build()
    for row in wavefeed.open(tmp_path / "d").sql("SELECT * FROM rejects").to_pylist():
        assert bad.pop(row["id"])[1] in row["reason"]
    assert not bad
    np.save(files["good1"], np.full(3, 99, np.float32))
    files["good2"].touch()
    assert build()["computed"] == 1
    values = first(wavefeed.open(tmp_path / "d"), "SELECT x FROM clips")["x"]
    assert values[:, 0].tolist() == [0, 99, *range(2, 12)]


def test_lists_and_files_crop_with_the_sound_and_bound_a_batch(tmp_path, sound):
    np.save(tmp_path / "f0.npy", np.arange(100.0))
    row = sound | {"units": list(range(100)), "f0": str(tmp_path / "f0.npy"), "vector": [0.5, 1]}
    source = write_rows(tmp_path / "m.jsonl", [row | {"id": str(n)} for n in range(6)])
    recipe = "SELECT id, units, f0, vector, decode_audio(audio) AS wave FROM manifest"
    wavefeed.build(source, tmp_path / "d", sql=recipe)
    data = wavefeed.open(tmp_path / "d")
    query = """SELECT crop(wave, 8000) AS x, crop(to_tensor(units, 50), 50) AS units,
                      crop(to_tensor(f0, 8000, 160), 50) AS f0, to_tensor(vector) AS vector
               FROM clips"""
    batch = next(iter(data.feed(query, batch_seconds=3)))
    frames = batch["x"][:, ::160] * 32_768 / 160
    np.testing.assert_array_equal(batch["units"], frames.astype(np.int64), strict=True)
    np.testing.assert_array_equal(batch["f0"], frames, strict=True)
    assert batch["vector"].tolist() == [[0.5, 1]] * 3
    assert len(data.feed("SELECT to_tensor(units, 50) FROM clips", batch_seconds=4)) == 3
    with pytest.raises(wavefeed.FeedError, match="cannot tell how long"):
        data.feed("SELECT to_tensor(f0, 8000, 160) FROM clips", batch_seconds=4)
