"""`wavefeed.build`, `wavefeed.open` and `Dataset.sql`."""

import json
from pathlib import Path

import pandas
import polars
import pyarrow
import pytest
import soundfile

import wavefeed

WAVES = "SELECT id, text, decode_audio(audio) AS wave FROM manifest"
LENGTHS = "SELECT id, text, frames(wave) AS samples FROM clips ORDER BY id"


def expected_lengths(clips):
    return [
        {"id": c["id"], "text": c["text"], "samples": soundfile.info(c["audio_filepath"]).frames}
        for c in clips
    ]


def test_columns_name_the_roles_of_a_table(clips, tmp_path):
    row = {"clip": clips[0]["audio_filepath"], "t0": 50, "t1": 150, "said": "hi", "offset": 9}
    columns = {"path": "clip", "start": "t0:ms", "end": "t1:ms", "text": "said", "none": ["offset"]}
    wavefeed.build(pandas.DataFrame([row]), tmp_path / "a.lance", sql=WAVES, columns=columns)
    assert not wavefeed.build(tmp_path / "a.lance")["committed"]
    rows = wavefeed.open(tmp_path / "a.lance").sql("SELECT text, seconds(wave) AS s FROM clips")
    assert rows.to_pylist() == [{"text": "hi", "s": pytest.approx(0.1, abs=1e-4)}]


def test_a_build_is_queried_as_a_pyarrow_table(manifest, clips, tmp_path):
    report = wavefeed.build(manifest, tmp_path / "a.lance", sql=WAVES)
    assert (report["rows"], report["computed"], report["rejected"]) == (len(clips), len(clips), 0)
    table = wavefeed.open(tmp_path / "a.lance").sql(LENGTHS)
    assert isinstance(table, pyarrow.Table)
    assert table.to_pylist() == expected_lengths(clips)


def test_a_query_without_rows_keeps_its_columns(dataset):
    table = wavefeed.open(dataset).sql("SELECT id, number FROM clips WHERE number < 0")
    assert (table.num_rows, table.column_names) == (0, ["id", "number"])


@pytest.mark.parametrize("make", [pyarrow.Table.from_pylist, pandas.DataFrame, polars.DataFrame])
def test_a_table_is_a_source(make, clips, tmp_path):
    wavefeed.build(make(clips), tmp_path / "a.lance", sql=WAVES)
    assert wavefeed.open(tmp_path / "a.lance").sql(LENGTHS).to_pylist() == expected_lengths(clips)


def test_a_data_frame_as_users_leave_it_is_a_source(clips, tmp_path):
    frame = pandas.DataFrame(clips).astype({"text": "category"}).set_index("id")
    frame["audio_filepath"] = frame["audio_filepath"].map(Path)
    wavefeed.build(frame[frame.number % 3 == 1], tmp_path / "a.lance", sql=WAVES)
    rows = wavefeed.open(tmp_path / "a.lance").sql(LENGTHS).to_pylist()
    assert rows == expected_lengths(clips[1::3])


def test_sources_name_their_splits_and_tables_are_joined(clips, tmp_path):
    table = pyarrow.Table.from_pylist(clips)
    wavefeed.build(
        {"train": [table[:3], table[3:5]], "valid": table[5:8]},
        tmp_path / "a.lance",
        sql="SELECT m.id, split, age FROM manifest m JOIN people USING (speaker)",
        tables={"people": polars.DataFrame({"speaker": ["m1", "m3"], "age": [30, 40]})},
    )
    rows = wavefeed.open(tmp_path / "a.lance").sql("SELECT split, age FROM clips ORDER BY id")
    assert rows.to_pydict() == {"split": ["train"] * 3 + ["valid"], "age": [30, 40, 30, 40]}


@pytest.mark.parametrize("make", [pyarrow.Table.from_pylist, pandas.DataFrame, polars.DataFrame])
@pytest.mark.parametrize("own", ["test", None])
def test_rows_of_a_table_without_a_split_take_the_sources(make, own, clips, tmp_path):
    table = make([clips[0] | {"split": own}, clips[1] | {"split": None}])
    wavefeed.build({"valid": table}, tmp_path / "a.lance", sql="SELECT id, split FROM manifest")
    rows = wavefeed.open(tmp_path / "a.lance").sql("SELECT split FROM clips ORDER BY id")
    assert rows["split"].to_pylist() == [own or "valid", "valid"]


def test_an_update_computes_only_new_rows_and_old_versions_stay(clips, tmp_path):
    manifest, path = tmp_path / "m.jsonl", tmp_path / "a.lance"
    manifest.write_text("".join(json.dumps(row) + "\n" for row in clips[:4]))
    first = wavefeed.build(manifest, path, sql=WAVES)
    manifest.write_text("".join(json.dumps(row) + "\n" for row in clips[:6]))
    second = wavefeed.build(path)
    assert (second["computed"], second["reused"]) == (2, 4)
    assert wavefeed.open(path).version == second["version"]
    assert wavefeed.open(path, at=first["version"]).sql(LENGTHS).num_rows == 4


def test_a_built_in_recipe_builds_and_feeds(clips, tmp_path):
    rows = [row | {"label": row["speaker"], "split": "train"} for row in clips[:8]]
    wavefeed.build(pyarrow.Table.from_pylist(rows), tmp_path / "a.lance", recipe="marblenet")
    feed = wavefeed.open(tmp_path / "a.lance").feed(recipe="marblenet", batch_size=5)
    shapes = [value.shape for batch in feed for value in batch.values() if hasattr(value, "shape")]
    assert [shape for shape in shapes if len(shape) == 3] == [(5, 64, 64), (3, 64, 64)]


def test_too_many_rejects_commit_nothing(clips, tmp_path):
    rows = [*clips[:3], clips[3] | {"audio_filepath": str(tmp_path / "missing.wav")}]
    table, path = pyarrow.Table.from_pylist(rows), tmp_path / "a.lance"
    with pytest.raises(wavefeed.BuildError, match=r"missing\.wav"):
        wavefeed.build(table, path, sql=WAVES, max_rejects=0)
    with pytest.raises(wavefeed.DatasetError, match=r"a\.lance"):
        wavefeed.open(path)
    with pytest.warns(UserWarning, match=r"`rejects`.*clip03"):
        assert wavefeed.build(table, path, sql=WAVES, max_rejects="25%")["rejected"] == 1


def test_errors_are_typed(dataset, manifest, tmp_path):
    with pytest.raises(wavefeed.QueryError, match="no_such_column"):
        wavefeed.open(dataset).sql("SELECT no_such_column FROM clips")
    with pytest.raises(wavefeed.DatasetError, match="no-such-tag"):
        wavefeed.open(dataset, at="no-such-tag")
    with pytest.raises(wavefeed.QueryError, match="no-such-recipe"):
        wavefeed.build(manifest, tmp_path / "a.lance", recipe="no-such-recipe")
    with pytest.raises(wavefeed.QueryError, match="no_such_function"):
        wavefeed.build(manifest, tmp_path / "a.lance", sql="SELECT no_such_function(id) AS id")
    with pytest.raises(wavefeed.SourceError, match=r"absent\.jsonl"):
        wavefeed.build(tmp_path / "absent.jsonl", tmp_path / "a.lance", sql=WAVES)
    with pytest.raises(TypeError, match=r"recipe.*sql"):
        wavefeed.build(manifest, tmp_path / "a.lance", recipe="marblenet", sql=WAVES)
    with pytest.raises(TypeError, match="a path or a table"):
        wavefeed.build(42, tmp_path / "a.lance", sql=WAVES)
