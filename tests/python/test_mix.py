"""Several datasets as one."""

import pickle
from collections import Counter

import pytest

import wavefeed

WAVE = "SELECT id, text, decode_audio(audio) AS wave FROM manifest"
QUERY = "SELECT dataset, id, wave FROM clips"


@pytest.fixture
def paths(manifest, tmp_path):
    paths = {name: tmp_path / f"{name}.lance" for name in ("books", "calls")}
    wavefeed.build(manifest, paths["books"], sql=WAVE, progress=False)
    short = "SELECT id, crop(decode_audio(audio), 800) AS wave FROM manifest LIMIT 7"
    wavefeed.build(manifest, paths["calls"], sql=short, progress=False)
    return paths


def rows(feed):
    return [row for batch in feed for row in zip(batch["dataset"], batch["id"], strict=True)]


def test_weights_share_the_seconds_and_the_state_resumes(paths):
    both = wavefeed.mix(paths, weights={"books": 0.7, "calls": 0.3})
    feed, samples = both.feed(QUERY, batch_seconds=4), Counter()
    for _ in range(20):
        for batch in feed:
            for name, length in zip(batch["dataset"], batch["wave_lengths"], strict=True):
                samples[name] += length
    assert samples["books"] / samples.total() == pytest.approx(0.7, abs=0.02)
    books, calls = both.stats()["datasets"]
    assert (books["share"], calls["share"]) == pytest.approx((0.7, 0.3), abs=0.02)
    assert calls["repeats"] == sum(name == "calls" for name, _ in rows(feed)) / 7
    assert feed.stats()["datasets"][1]["repeats"] == calls["repeats"]

    loop = iter(feed)
    next(loop)
    state = feed.state_dict()
    rest, following = rows(loop), rows(feed)
    resumed = pickle.loads(pickle.dumps(both)).feed(QUERY, batch_seconds=4)
    resumed.load_state_dict(state)
    assert (rows(resumed), rows(resumed)) == (rest, following)


def test_each_dataset_stays_at_its_version(paths, manifest, clips, tmp_path):
    opened = wavefeed.mix(paths, temperature=2)
    (tmp_path / "both.toml").write_text(
        "temperature = 2\n[datasets]\nbooks.path = 'books.lance'\ncalls.path = 'calls.lance'\n"
    )
    from_file = wavefeed.open(tmp_path / "both.toml")
    wavefeed.build(manifest, paths["books"], sql=f"{WAVE} LIMIT {len(clips) - 1}", progress=False)
    old = paths | {"books": wavefeed.open(paths["books"], at=1)}
    expected = rows(opened.feed(QUERY, batch_size=5))
    for same in (opened, from_file, wavefeed.mix(old, temperature=2)):
        copy = pickle.loads(pickle.dumps(same))
        assert len(copy) == len(clips) + 7
        assert rows(copy.feed(QUERY, batch_size=5)) == expected
    assert len(wavefeed.mix(paths)) == len(clips) + 6


def test_columns_that_do_not_match_are_named(paths):
    both = wavefeed.mix(paths)
    assert both.schema.names == ["dataset", "id", "wave"]
    assert "books" in both._repr_html_()
    with pytest.raises(wavefeed.QueryError, match="`text` is text in books and missing in calls"):
        both.feed("SELECT wave, text FROM clips", batch_size=4)
    with pytest.raises(ValueError, match="calls has no weight"):
        wavefeed.mix(paths, weights={"books": 1})
    with pytest.raises(wavefeed.DatasetError, match="absent"):
        wavefeed.mix(paths | {"other": "absent.lance"})
