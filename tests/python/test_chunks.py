"""A user's function that takes its first argument in chunks."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pytest
import soundfile

import wavefeed
from wavefeed import Tensor

CHAIN = "resample(mono(decode_audio(audio)), 16000)"


@pytest.fixture
def source(tmp_path):
    (tmp_path / "audio").mkdir()
    noise = np.random.default_rng(0).normal(0, 0.1, (44_100 * 20, 2))
    soundfile.write(tmp_path / "audio/long.flac", noise, 44_100)
    return tmp_path / "audio"


def collector(calls):
    @wavefeed.function(version=1)
    def size(x: Iterator[Tensor]) -> int:
        calls.append([chunk.values for chunk in x])
        return sum(map(len, calls[-1]))

    return size


@pytest.mark.parametrize(
    ("argument", "is_streamed"),
    [
        (CHAIN, True),
        ("log_mel(channel(decode_audio(segment(audio)), 1))", False),
        ("log_mel(channel(decode_audio(audio), 1))", True),
        (f"normalize({CHAIN})", False),
        ("resample(decode_audio(audio), 15991)", False),
    ],
)
def test_the_chunks_make_up_the_whole_value(source, tmp_path, argument, is_streamed):
    calls, dataset = [], tmp_path / "a.lance"
    sql = f"SELECT id, audio, x, size(x) AS n FROM (SELECT *, {argument} AS x FROM manifest)"
    wavefeed.build(source, dataset, sql=sql, functions=[collector(calls)], progress=False)
    data = wavefeed.open(dataset, functions=[collector(calls)])
    batch = next(iter(data.feed("SELECT x, n FROM clips", batch_size=1)))
    assert data.sql(f"SELECT max(size({argument})) FROM clips")[0][0].as_py() == batch["n"][0]
    assert len(calls) == 2
    for chunks in calls:
        assert (len(chunks) > 1) == is_streamed
        np.testing.assert_array_equal(np.concatenate(chunks), batch["x"][0])


def test_each_distinct_call_is_made_once(source, tmp_path):
    calls = []

    @dataclass
    class Size:
        frames: int
        rate: int

    @wavefeed.function(version=1)
    def size(x: Iterator[Tensor]) -> Size:
        calls.append(chunks := list(x))
        return Size(sum(len(chunk.values) for chunk in chunks), chunks[0].rate)

    query = f"""SELECT id, size(decode_audio(audio)).frames AS own, size({CHAIN}).frames AS frames,
                       size({CHAIN}).rate AS rate FROM manifest LIMIT 1"""
    expected = [{"id": "long.flac", "own": 20 * 44_100, "frames": 20 * 16_000, "rate": 16_000}]
    assert wavefeed.open(source, functions=[size]).sql(query).to_pylist() == expected
    assert len(calls) == 2
    wavefeed.build(source, tmp_path / "a.lance", sql=query, functions=[size], progress=False)
    assert wavefeed.open(tmp_path / "a.lance").sql("SELECT * FROM clips").to_pylist() == expected
    assert len(calls) == 4


def test_a_function_may_stop_reading_or_fail(source, tmp_path):
    @wavefeed.function
    def rate(x: Iterator[Tensor], fail: bool) -> int:
        first = next(x)
        if fail:
            raise ValueError("no more")
        return first.rate

    def build(fail):
        sql = f"SELECT id, rate({CHAIN}, {fail}) AS hz FROM manifest"
        wavefeed.build(source, tmp_path / "a.lance", sql=sql, functions=[rate], progress=False)

    with pytest.raises(wavefeed.BuildError, match="no more"):
        build("true")
    build("false")
    assert wavefeed.open(tmp_path / "a.lance").sql("SELECT hz FROM clips")[0][0].as_py() == 16_000


def test_damage_late_in_a_file_rejects_its_row(source, tmp_path):
    damaged = bytearray((source / "long.flac").read_bytes())
    late = len(damaged) * 4 // 5
    damaged[late : late + 50_000] = bytes(50_000)
    (source / "damaged.flac").write_bytes(damaged)
    sql, dataset = f"SELECT id, size({CHAIN}) AS n FROM manifest", tmp_path / "a.lance"
    with pytest.warns(UserWarning, match="damaged.flac"):
        wavefeed.build(source, dataset, sql=sql, functions=[collector([])], max_rejects=1)
    data = wavefeed.open(dataset)
    assert data.sql("SELECT n FROM clips").to_pylist() == [{"n": 320_000}]
    (reject,) = data.sql("SELECT reason FROM rejects").to_pylist()
    assert "damaged.flac" in reject["reason"]


def test_taking_chunks_changes_no_key(source, tmp_path):
    def whole():
        @wavefeed.function(version=1)
        def size(x: Tensor) -> int:
            return len(x.values)

        return size

    sql = f"SELECT id, size({CHAIN}) AS n FROM manifest"
    reports = [
        wavefeed.build(source, tmp_path / "a.lance", sql=sql, functions=[it], progress=False)
        for it in [whole(), collector([])]
    ]
    assert [report["computed"] for report in reports] == [1, 0]


def test_only_the_first_parameter_takes_chunks(source, tmp_path):
    @wavefeed.function
    def late(n: int, x: Iterator[Tensor]) -> int:
        return n

    with pytest.raises(TypeError, match="only the first parameter"):
        wavefeed.build(source, tmp_path / "a.lance", sql="FROM manifest", functions=[late])
