"""Users' own functions: types, caching, errors, batches, and the command."""

from __future__ import annotations

import dataclasses
import itertools
import json
import shutil
import signal
import subprocess
import sys
import textwrap
import threading
import time

import numpy as np
import pytest
import soundfile
from conftest import CLIPS

import wavefeed
from wavefeed import Tensor

WAVES = "(SELECT *, decode_audio(audio) AS w FROM manifest)"


def build(source, dataset, columns, *functions, **options):
    sql = f"SELECT id, {columns} FROM {WAVES}"
    return wavefeed.build(source, dataset, sql=sql, functions=functions, progress=False, **options)


def rows(dataset, query="SELECT * FROM clips"):
    return wavefeed.open(dataset).sql(query).to_pylist()


def samples(clip):
    return soundfile.read(clip["audio_filepath"], dtype="float32")[0]


def counter(calls, version=1, **options):
    """A batched function that gives each row's length, and appends each batch to `calls`."""

    @wavefeed.function(version=version, **options)
    def size(x: list[Tensor]) -> list[int]:
        calls.append([len(it.values) for it in x])
        return calls[-1]

    return size


@wavefeed.function
def height(x: Tensor, scale: float = 1.0) -> float:
    return np.abs(x.values).max() * scale


@dataclasses.dataclass
class Parts:
    words: list[str]
    count: int
    is_long: bool
    last: str | None


@wavefeed.function
def parts(text: str) -> Parts:
    words = text.split()
    return Parts(words, len(words), len(words) > 2, words[-1] if len(words) > 1 else None)


@wavefeed.function
def tokens(x: Tensor) -> Tensor:
    return Tensor(np.arange(len(x.values) // 100) + 2**30, rate=x.rate, hop=100)


@wavefeed.function
def roll(rng: np.random.Generator) -> float:
    return rng.random()


def test_results_have_the_annotated_types(manifest, clips, tmp_path):
    columns = "height(w) AS a, height(scale => 2, x => w) AS b, parts(text) AS p"
    columns += ", parts(text).count AS n"
    build(manifest, tmp_path / "d", columns, height, parts)
    for row, clip in zip(rows(tmp_path / "d"), clips, strict=True):
        peak = float(np.abs(samples(clip)).max())
        assert (row["a"], row["b"]) == (peak, 2 * peak)
        assert row["n"] == len(clip["text"].split())
        assert row["p"] == dataclasses.asdict(parts(clip["text"]))


def test_tensors_come_back_exactly_and_reach_a_batch(manifest, clips, tmp_path):
    @wavefeed.function
    def same(x: Tensor) -> Tensor:
        return x

    columns = "same(w) AS v, same(tokens(w)) AS t, frames(log_mel(same(w))) AS n"
    build(manifest, tmp_path / "d", columns, same, tokens)
    feed = wavefeed.open(tmp_path / "d").feed("SELECT v, t FROM clips", batch_size=1, shuffle=False)
    for batch, clip in zip(feed, clips, strict=True):
        assert np.array_equal(batch["v"][0], samples(clip))
        assert batch["t"].dtype == np.int64
        assert np.array_equal(batch["t"][0], np.arange(len(samples(clip)) // 100) + 2**30)


def test_tokens_crop_in_step_and_arrive_padded(manifest, clips, tmp_path):
    @wavefeed.function
    def ids(number: int) -> Tensor:
        return Tensor(np.arange(number + 1) + 7)

    build(manifest, tmp_path / "d", "w, tokens(w) AS t, ids(number) AS i, number", tokens, ids)
    query = "SELECT number, crop(w, 300) AS w, crop(t, 3) AS t, i FROM clips"
    batch = next(iter(wavefeed.open(tmp_path / "d").feed(query, batch_size=CLIPS)))
    assert batch["t"].dtype == batch["i"].dtype == np.int64
    starts = (batch["t"][:, 0] - 2**30) * 100
    assert starts.any()
    for row, number in enumerate(batch["number"]):
        whole = samples(next(clip for clip in clips if clip["number"] == number))
        assert np.array_equal(batch["w"][row], whole[starts[row] : starts[row] + 300])
        assert batch["i_lengths"][row] == number + 1
        assert batch["i"][row].tolist() == [*range(7, 8 + number), *[0] * (CLIPS - 1 - number)]


def test_a_feed_refuses_a_tensor_inside_a_list(manifest, tmp_path):
    build(manifest, tmp_path / "d", "tokens(w) AS t", tokens)
    with pytest.raises(wavefeed.FeedError, match="inside a list or struct"):
        wavefeed.open(tmp_path / "d").feed("SELECT [t, t] AS pair FROM clips", batch_size=1)


def test_an_edit_to_an_annotation_recomputes(manifest, tmp_path):
    def shown(annotation):
        def show(n):
            return repr(n)

        show.__annotations__ = {"n": annotation, "return": str}
        build(manifest, tmp_path / "d", "show(nullif(number, 0)) AS s", wavefeed.function(show))
        return [row["s"] for row in rows(tmp_path / "d", "SELECT s FROM clips LIMIT 2")]

    assert shown(int) == [None, "1"]
    assert shown(int | None) == ["None", "1"]
    assert shown(float | None) == ["None", "1.0"]


def test_a_null_skips_the_call_unless_the_parameter_is_optional(manifest, tmp_path):
    @wavefeed.function
    def strict(n: int) -> int:
        return n + 2**60

    @wavefeed.function
    def lenient(n: int | None) -> str:
        return repr(n)

    columns = "strict(nullif(number, 0)) AS s, lenient(nullif(number, 0)) AS l"
    build(manifest, tmp_path / "d", columns, strict, lenient)
    assert rows(tmp_path / "d", "SELECT s, l FROM clips LIMIT 2") == [
        {"s": None, "l": "None"},
        {"s": 2**60 + 1, "l": "1"},
    ]


def test_a_generator_follows_the_seed_the_row_and_the_epoch(manifest, tmp_path):
    def values(name, seed):
        build(manifest, tmp_path / name, "roll() AS a, roll() AS b", roll, seed=seed)
        return [value for row in rows(tmp_path / name) for value in (row["a"], row["b"])]

    first = values("a", 0)
    assert values("b", 0) == first
    assert len({*first, *values("c", 1)}) == 4 * CLIPS
    data = wavefeed.open(tmp_path / "a", functions=[roll])
    feed = data.feed("SELECT id, roll() AS r FROM clips", batch_size=CLIPS)
    assert len({value for _ in range(2) for batch in feed for value in batch["r"]}) == 2 * CLIPS


def test_an_edit_recomputes_its_column_and_a_dry_run_calls_nothing(manifest, tmp_path):
    calls = []
    job = manifest, tmp_path / "d", "size(w) AS n, height(w) AS t, parts('a b') AS p"
    build(*job, counter(calls, batch_size=4), height, parts)
    calls.clear()
    edited = counter(calls, version=2, batch_size=4)
    forecast = build(*job, edited, height, parts, dry_run=True)["dry_run"]
    assert forecast["reasons"] == {"n": {"function size changed": CLIPS}, "t": {}, "p": {}}
    assert calls == []
    assert build(*job, edited, height, parts)["columns"] == {"n": CLIPS, "t": 0, "p": 0}


def test_a_model_loads_once_and_only_for_a_missing_cell(manifest, tmp_path):
    loads = []

    @wavefeed.function(version=1, ignore=("device",))
    class AddUp:
        def __init__(self, more: int = 1, device: str = "cpu") -> None:
            loads.append(more)
            self.more = more

        def __call__(self, n: int) -> int:
            return n + self.more

    job = manifest, tmp_path / "d", "add_up(number) + add_up(100) AS n"
    build(*job, AddUp(), dry_run=True)
    assert loads == []
    build(*job, AddUp(), threads=4)
    assert build(*job, AddUp(1, device="other"))["computed"] == 0
    assert loads == [1]
    assert build(*job, AddUp(2))["computed"] == CLIPS
    assert [row["n"] for row in rows(tmp_path / "d")] == list(range(104, 104 + CLIPS))


def test_only_a_missing_cell_needs_the_code(command, clips, tmp_path):
    @wavefeed.function
    def picky(x: Tensor, n: int) -> int:
        if n == 3:
            raise wavefeed.Reject("not three")
        return len(x.values)

    source, dataset = tmp_path / "some.jsonl", tmp_path / "d"
    source.write_text("".join(json.dumps(clip) + "\n" for clip in clips[:-1]))
    with pytest.warns(UserWarning, match="picky: not three"):
        build(source, dataset, "picky(w, number) AS n", picky)
    report = json.loads(command("build", dataset, "--json").stdout)
    assert (report["committed"], report["computed"], report["rejected"]) == (False, 0, 1)
    source.write_text("".join(json.dumps(clip) + "\n" for clip in clips))
    assert "needs the code of picky" in command("build", dataset, check=False).stderr


@pytest.mark.parametrize("raises", [False, True])
def test_rejects_leave_the_other_rows_in_batches(clips, tmp_path, raises):
    calls = []

    @wavefeed.function(batch_size=8)
    def check(n: list[int], size: list[int]) -> list[int | wavefeed.Reject]:
        if raises and 7 in n:
            raise wavefeed.Reject("seven")
        return [wavefeed.Reject("seven") if it == 7 else it for it in n]

    (tmp_path / "bad.wav").write_bytes(b"RIFF, but no audio")
    listed = [*clips, {**clips[20], "id": "bad", "audio_filepath": "bad.wav"}]
    source = tmp_path / "all.jsonl"
    source.write_text("".join(json.dumps(clip) + "\n" for clip in listed))
    with pytest.warns(UserWarning, match="2 of the rows failed"):
        build(
            source,
            tmp_path / "d",
            "check(number, size(w)) AS n",
            check,
            counter(calls, batch_size=8),
        )
    assert [row["n"] for row in rows(tmp_path / "d")] == [n for n in range(CLIPS) if n != 7]
    rejects = rows(tmp_path / "d", "SELECT id, reason FROM rejects ORDER BY id")
    assert rejects[1] == {"id": "clip07", "reason": "check: seven"}
    assert sum(map(len, calls)) == CLIPS
    assert len(calls) == 6


def test_an_exception_stops_the_build_and_keeps_finished_work(manifest, clips, tmp_path):
    shortest = min(clips, key=lambda clip: clip["duration"])
    broken, done = [True], []

    @wavefeed.function(batch_size=4, version=1)
    def fragile(x: list[Tensor], name: list[str]) -> list[int]:
        if broken and shortest["id"] in name:
            raise MemoryError("the GPU is full")
        done.extend(name)
        return [len(it.values) for it in x]

    job = manifest, tmp_path / "d", "fragile(w, id) AS n", fragile
    with pytest.raises(wavefeed.BuildError) as stopped:
        build(*job, threads=1)
    for phrase in [f"row {shortest['id']};", "Traceback", "in fragile", "the GPU is full"]:
        assert phrase in str(stopped.value)
    assert isinstance(stopped.value.__cause__, MemoryError)
    broken.clear()
    assert build(*job)["computed"] == 1
    assert sorted(done) == [clip["id"] for clip in clips]


@pytest.mark.parametrize(
    ("annotation", "result", "phrase"),
    [
        (float, None, "returned None"),
        (int, 1.5, "returned float, but its annotation says int"),
        (list[str], "word", "returned str"),
        (Tensor, Tensor([2**31]), "do not fit in 32 bits"),
        (Tensor, Tensor(np.zeros((1, 1, 1, 1))), "the shape"),
    ],
)
def test_a_wrong_result_stops_the_build(manifest, tmp_path, annotation, result, phrase):
    def wrong(n):
        return result

    wrong.__annotations__ = {"n": int, "return": annotation}
    with pytest.raises(wavefeed.BuildError, match=phrase):
        build(manifest, tmp_path / "d", "wrong(number) AS n", wavefeed.function(version=1)(wrong))


@pytest.mark.parametrize("name", ["log_mel", "lower", "trim", "sum", "rank", "top", "unnest"])
def test_a_taken_name_is_refused(dataset, name):
    with pytest.raises(ValueError, match="has this name already"):
        wavefeed.open(dataset, functions=[height.named(name)])


def test_batches_are_full_and_of_like_lengths(manifest, clips, tmp_path):
    calls = []
    build(manifest, tmp_path / "a", "size(w) AS n", counter(calls, batch_size=8), threads=4)
    lengths = sorted((len(samples(clip)) for clip in clips), reverse=True)
    assert sorted(calls, reverse=True) == [lengths[n : n + 8] for n in range(0, CLIPS, 8)]

    calls.clear()
    short = "size(crop(w, seconds => 0.5, at => 'start')) AS n"
    build(manifest, tmp_path / "b", short, counter(calls, batch_seconds=5), threads=4)
    assert sorted(map(len, calls)) == [5, 10, 10, 10, 10]


@pytest.mark.parametrize("concurrent", [False, True])
def test_one_thread_at_a_time_unless_concurrent(manifest, tmp_path, concurrent):
    spans, threads = [], set()

    @wavefeed.function(version=1, concurrent=concurrent)
    class Slow:
        def __call__(self, x: Tensor) -> bool:
            started = time.monotonic()
            time.sleep(0.02)
            spans.append((started, time.monotonic()))
            threads.add(threading.get_ident())
            return True

    build(manifest, tmp_path / "d", "slow(w) AS ok", Slow(), threads=4)
    overlap = any(b[0] < a[1] for a, b in itertools.pairwise(sorted(spans)))
    assert (overlap, len(threads) > 1) == (concurrent, concurrent)


def test_feeds_and_queries_call_functions(dataset):
    calls = []
    data = wavefeed.open(dataset, functions=[counter(calls, batch_size=40), tokens])
    feed = data.feed("SELECT size(wave) AS n, wave FROM clips", batch_size=CLIPS)
    batch = next(iter(feed))
    assert np.array_equal(batch["n"], batch["wave_lengths"])
    assert len(calls[0]) == 40
    assert "size" in feed.stats()["functions"]

    own = []
    data = wavefeed.open(dataset, functions=[counter(own, batch_size=40), tokens])
    sizes = "SELECT size(wave) AS n, frames(wave) AS m FROM clips"
    query = f"SELECT n = m AND n + 1 > m AS ok FROM ({sizes})"
    assert data.sql(query)["ok"].to_pylist() == [True] * CLIPS
    assert list(map(len, own)) == [40, 5]
    assert data.sql("SELECT frames(tokens(wave)) = frames(wave) / 100 AS ok FROM clips")["ok"][
        0
    ].as_py()


def test_an_exception_stops_a_feed_with_its_row(dataset):
    @wavefeed.function
    def invert(n: int) -> float:
        return 1 / (n - 5)

    data = wavefeed.open(dataset, functions=[invert])
    with pytest.raises(wavefeed.FeedError, match=r"(?s)row clip05: invert failed.*ZeroDivision"):
        list(data.feed("SELECT id, invert(number) AS x FROM clips", batch_size=16))


MODEL = """
import os, time, wavefeed

@wavefeed.function(batch_size=2)
class Size:
    def __call__(self, x: list[wavefeed.Tensor]) -> list[int]:
        print("called", flush=True) if os.getenv("PAUSE") else None
        time.sleep(float(os.getenv("PAUSE", 0)))
        return [len(it.values) for it in x]
"""
SIZES = "SELECT id, size(decode_audio(audio)) AS n FROM manifest"


@pytest.fixture
def model(tmp_path):
    path = tmp_path / "model.py"
    path.write_text(MODEL)
    return path


@pytest.fixture
def start():
    """Starts Python with these arguments, and kills it when the test ends."""
    children = []

    def start(*arguments):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        children.append(subprocess.Popen([sys.executable, *map(str, arguments)], **pipes))
        return children[-1]

    yield start
    for child in children:
        child.kill()
        child.communicate()


def assert_sizes(dataset, clips):
    assert [row["n"] for row in rows(dataset)] == [len(samples(clip)) for clip in clips]


def test_a_killed_build_resumes(start, python, model, manifest, clips, tmp_path, monkeypatch):
    job = "-m", "wavefeed", "build", manifest, tmp_path / "d", "--sql", SIZES, "--functions", model
    monkeypatch.setenv("PAUSE", "0.3")
    child = start(*job)
    assert " size " in next(line for line in child.stderr if " clips" in line)
    while not list((tmp_path / "d").glob("_wavefeed/receipts/*")):
        time.sleep(0.05)
    child.kill()
    child.wait()
    monkeypatch.delenv("PAUSE")
    assert 0 < json.loads(python(*job, "--json").stdout)["computed"] < CLIPS
    assert_sizes(tmp_path / "d", clips)


def test_ctrl_c_stops_a_build_after_one_call(start, manifest, tmp_path, monkeypatch):
    monkeypatch.setenv("PAUSE", "1")
    call = (
        f"wavefeed.build('{manifest}', '{tmp_path}/d', sql='{SIZES}', functions=[Size], threads=8)"
    )
    child = start("-c", MODEL + call)
    assert child.stdout.readline() == "called\n"
    child.send_signal(signal.SIGINT)
    printed, errors = child.communicate(timeout=60)
    assert (printed, child.returncode) == ("", -signal.SIGINT)
    assert errors.endswith("KeyboardInterrupt\n")


def test_python_exits_cleanly_while_a_feed_calls_a_function(python, dataset, monkeypatch):
    monkeypatch.setenv("PAUSE", "0.05")
    loop = f"""
        data = wavefeed.open('{dataset}', functions=[Size])
        for _ in range(2):
            batches = iter(data.feed("SELECT size(wave) AS n FROM clips", batch_size=4))
            next(batches)
    """
    assert python("-c", MODEL + textwrap.dedent(loop)).stderr == ""


def test_the_command_loads_a_file(python, command, model, manifest, dataset, clips, tmp_path):
    def run(*arguments):
        return python("-m", "wavefeed", *arguments, "--functions", model).stdout

    job = "build", manifest, tmp_path / "d", "--sql", SIZES
    for task in range(2):
        run(*job, "--shard", f"{task}/2")
    assert json.loads(run(*job, "--json"))["computed"] == 0
    assert_sizes(tmp_path / "d", clips)
    assert run("sql", manifest, SIZES, "--format", "csv").split()[1] == (
        f"clip00,{len(samples(clips[0]))}"
    )
    feed = "--sql", "SELECT size(wave) AS n FROM clips", "--batch-size", 4, "--seconds", 0.1
    assert json.loads(run("bench", dataset, *feed, "--json"))["functions"]["size"] > 0
    assert "Python package's command" in command(*job, "--functions", model, check=False).stderr


def test_a_worker_with_other_code_is_refused(start, python, model, manifest, clips, tmp_path):
    url = start("-m", "wavefeed", "scheduler", "--port", 0).stdout.readline().strip()
    allowed = "--allow", tmp_path, manifest.parent
    worker = "-m", "wavefeed", "worker", "--scheduler", url, *allowed, "--functions"
    job = "-m", "wavefeed", "build", manifest, tmp_path / "d", "--sql", SIZES, "--cluster", url

    copy = shutil.copy(model, tmp_path / "elsewhere.py")
    start(*worker, copy)
    python(*job, "--functions", model)
    assert_sizes(tmp_path / "d", clips)

    model.write_text(MODEL.replace("len(it.values)", "len(it.values) + 1"))
    refused = python(*job, "--functions", model, check=False)
    assert "refused, because it has other code" in refused.stderr
    assert_sizes(tmp_path / "d", clips)
