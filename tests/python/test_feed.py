"""Batches as Python sees them, and positions saved from Python."""

import contextlib
import gc
import itertools
import json
import threading
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile
import torch

import wavefeed

IDS = "SELECT id, crop(mel, 8) AS x FROM clips"

# A feed with a `map` is read ahead on a thread, which must not show in its position.
with_and_without_map = pytest.mark.parametrize("map", [None, dict], ids=["direct", "prefetched"])


@pytest.fixture(scope="module")
def data(dataset):
    return wavefeed.open(dataset)


def contents(batches):
    return [(batch["id"], batch["x"].tobytes()) for batch in batches]


def test_a_batch_holds_the_samples_padded_with_their_lengths(manifest, clips, tmp_path):
    recipe = "SELECT id, decode_audio(audio) AS wave FROM manifest"
    wavefeed.build(manifest, tmp_path / "a.lance", sql=recipe)
    feed = wavefeed.open(tmp_path / "a.lance").feed(
        "SELECT id, wave FROM clips", batch_size=8, pad_value=-np.inf
    )
    paths = {clip["id"]: clip["audio_filepath"] for clip in clips}
    for batch in feed:
        assert batch["wave"].dtype == np.float32
        assert batch["wave"].shape[1] == batch["wave_lengths"].max()
        for id, wave, length in zip(batch["id"], batch["wave"], batch["wave_lengths"], strict=True):
            np.testing.assert_array_equal(wave[:length], soundfile.read(paths.pop(id))[0])
            assert (wave[length:] == -np.inf).all()
    assert not paths


def test_numbers_are_arrays_and_all_else_is_lists(data):
    query = """
        SELECT arrow_cast(number, 'UInt8') AS small, CAST(number AS REAL) AS single,
               number / 2.0 AS half, number = 1 AS flag, nullif(speaker, 'm1') AS speaker,
               [number, 7] AS pair, quantize(crop(mel, 4), 'f16') AS f16
        FROM clips WHERE number < 2 ORDER BY number"""
    (batch,) = data.feed(query, batch_size=2, shuffle=False)
    arrays = {name: (batch[name].dtype, batch[name].tolist()) for name in list(batch)[:4]}
    assert arrays == {
        "small": (np.int64, [0, 1]),
        "single": (np.float32, [0, 1]),
        "half": (np.float64, [0, 0.5]),
        "flag": (np.bool_, [False, True]),
    }
    assert (batch["speaker"], batch["pair"]) == ([None, "m3"], [[0, 7], [1, 7]])
    assert (batch["f16"].dtype, batch["f16"].shape) == (np.float16, (2, 4, 80))


def test_a_column_with_a_null_has_one_type_in_every_batch(data):
    query = """
        SELECT nullif(number, 0) + 9007199254740992 AS big, nullif(number, 0) / 2.0 AS half,
               nullif(number, 0) = 1 AS flag, coalesce(nullif(number, 0), -1) AS filled
        FROM clips WHERE number < 4 ORDER BY number"""
    first, second = data.feed(query, batch_size=2, shuffle=False)
    assert (first["big"], second["big"]) == ([None, 2**53 + 1], [2**53 + 2, 2**53 + 3])
    assert (first["flag"], second["flag"]) == ([None, True], [False, False])
    np.testing.assert_array_equal(first["half"], np.array([np.nan, 0.5]), strict=True)
    np.testing.assert_array_equal(first["filled"], np.array([-1, 1]), strict=True)


def test_lengths_never_replace_a_column_of_the_same_name(data):
    with pytest.raises(wavefeed.FeedError, match="mel_lengths"):
        list(data.feed("SELECT mel, number AS mel_lengths FROM clips", batch_size=4))


def test_arrays_are_the_engines_own_memory_and_outlive_the_feed(dataset):
    first = next(iter(wavefeed.open(dataset).feed(IDS, batch_size=4)))["x"]
    gc.collect()
    tensors = list(wavefeed.open(dataset).feed(IDS, batch_size=4, framework="torch"))
    assert first.flags.writeable
    assert not first.flags.owndata
    assert torch.equal(tensors[0]["x"], torch.from_numpy(first))
    # torch can resize only the memory that it has allocated itself.
    assert not tensors[0]["x"].untyped_storage().resizable()


def test_device_moves_every_tensor_that_map_returns(data):
    def nest(batch):
        return batch["id"], {"x": [batch["x"]]}

    ids, nested = next(iter(data.feed(IDS, batch_size=4, device="meta", map=nest)))
    assert len(ids) == 4
    assert (nested["x"][0].device.type, nested["x"][0].shape) == ("meta", (4, 8, 80))


def test_map_runs_ahead_of_the_loop_on_another_thread(data):
    calls = threading.Semaphore(0)

    def note(batch):
        calls.release()
        return threading.get_ident()

    batches = iter(data.feed(IDS, batch_size=4, map=note))
    assert next(batches) != threading.get_ident()
    assert calls.acquire(timeout=60)
    assert calls.acquire(timeout=60)


def test_an_exception_in_map_reaches_the_loop_and_its_batch_is_not_counted(data):
    expected = contents(data.feed(IDS, batch_size=4))

    def fail_on_the_third(batch):
        if batch["id"] == expected[2][0]:
            raise KeyError("unknown token")
        return batch

    feed = data.feed(IDS, batch_size=4, map=fail_on_the_third)
    with pytest.raises(KeyError, match="unknown token"):
        list(feed)
    resumed = data.feed(IDS, batch_size=4)
    resumed.load_state_dict(feed.state_dict())
    assert contents(resumed) == expected[2:]


@with_and_without_map
def test_each_loop_takes_the_next_epoch_even_after_a_break(data, map):
    reference = data.feed(IDS, batch_size=16)
    epochs = [contents(reference) for _ in range(5)]
    assert epochs[0] != epochs[1]

    feed = data.feed(IDS, batch_size=16, map=map)
    for epoch, steps in enumerate([1, 2, 3, 4]):
        assert contents(itertools.islice(feed, steps)) == epochs[epoch][:steps]
    feed.set_epoch(1)
    assert len(feed) == 3
    assert contents(feed) == epochs[1]


@with_and_without_map
def test_a_state_saved_at_any_step_resumes_with_the_next_batch(data, map):
    feed = data.feed(IDS, batch_seconds=12, map=map)
    states, batches = [], []
    for _ in range(2):
        for batch in feed:
            batches += contents([batch])
            states.append(json.loads(json.dumps(feed.state_dict())))

    resumed = data.feed(IDS, batch_seconds=12, map=map)
    for step, state in enumerate(states, start=1):
        resumed.load_state_dict(state)
        rest = []
        for _ in range(state["epoch"], 2):
            rest += contents(resumed)
        assert rest == batches[step:]


@with_and_without_map
def test_a_state_saved_after_a_break_resumes_on_other_ranks(data, clips, map):
    seen = []
    for rank in range(4):
        feed = data.feed(IDS, batch_size=2, rank=rank, world_size=4, map=map)
        seen += [id for batch in itertools.islice(feed, 2) for id in batch["id"]]
    state = feed.state_dict()
    for rank in range(3):
        feed = data.feed(IDS, batch_size=2, rank=rank, world_size=3, tail="keep", map=map)
        feed.load_state_dict(state)
        seen += [id for batch in feed for id in batch["id"]]
    assert sorted(seen) == [clip["id"] for clip in clips]


@with_and_without_map
@pytest.mark.parametrize("steps", [1, 11])
def test_a_peek_after_a_load_loses_nothing(data, map, steps):
    feed = data.feed(IDS, batch_size=4, map=map)
    batches = iter(feed)
    list(itertools.islice(batches, steps))
    state, rest = feed.state_dict(), contents(batches)
    feed.load_state_dict(state)
    assert contents([next(iter(feed))]) == rest[:1]
    assert contents(feed) == rest
    assert feed.state_dict()["epoch"] == 1


def test_the_upload_thread_sets_the_loops_device_before_anything_else(data, monkeypatch):
    """With a stand-in for `torch.cuda`, so it shows the order of the calls and no more."""
    feed = data.feed("SELECT id FROM clips", batch_size=99, device="cuda")
    cuda, threads = Mock(), []
    cuda.Stream.return_value.device = device = torch.device("cuda", 3)
    cuda.stream.return_value = contextlib.nullcontext()
    cuda.set_device.side_effect = lambda _: threads.append(threading.current_thread().name)
    monkeypatch.setattr(torch, "cuda", cuda)
    assert len(list(feed)) == 1
    assert [name for name, *_ in cuda.method_calls][:3] == ["Stream", "set_device", "stream"]
    cuda.set_device.assert_called_once_with(device)
    assert threads[0].startswith("wavefeed-map")


@with_and_without_map
def test_a_new_loop_ends_the_one_before(data, map):
    feed = data.feed(IDS, batch_size=4, map=map)
    old, new = iter(feed), iter(feed)
    next(old)
    next(new)
    with pytest.raises(wavefeed.FeedError, match="one loop at a time"):
        next(old)
    assert 1 + len(list(new)) == len(feed)


def test_mistakes_are_typed_errors_at_the_start(data):
    with pytest.raises(wavefeed.FeedError, match="no rows"):
        data.feed("SELECT mel FROM clips WHERE number < 0", batch_size=4)
    with pytest.raises(wavefeed.QueryError, match="no_such_column"):
        data.feed("SELECT no_such_column FROM clips", batch_size=4)
    with pytest.raises(wavefeed.FeedError, match="query"):
        data.feed("SELECT id FROM clips", batch_size=4).load_state_dict(
            data.feed(IDS, batch_size=4).state_dict()
        )
    with pytest.raises(wavefeed.FeedError, match="state_dict"):
        data.feed(IDS, batch_size=4).load_state_dict({"weights": 1})
    with pytest.raises(ValueError, match="'numpy' or 'torch'"):
        data.feed(IDS, batch_size=4, framework="jax")
    with pytest.raises(ValueError, match="device"):
        data.feed(IDS, batch_size=4, framework="numpy", device="cpu")
    with pytest.raises(ValueError, match="batch_size"):
        data.feed(IDS, batch_size=-1)
    with pytest.raises(ValueError, match="keep"):
        data.feed(IDS, batch_size=4, tail="pad")
    with pytest.raises(TypeError, match="num_workers"):
        data.feed(IDS, batch_size=4, num_workers=2)
