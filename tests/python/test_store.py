"""A dataset beside stock Lance, on a plain file system, and with tables that were in memory."""

import os
import subprocess

import lance
import pyarrow as pa
import pytest

import wavefeed

RECIPE = "SELECT id, text FROM manifest WHERE number < 4"


def overwrite(table):
    rows = table.to_table()
    edited = rows.set_column(1, rows.field(1), pa.array(["edited"] * len(rows)))
    lance.write_dataset(edited, table.uri, mode="overwrite")


@pytest.mark.parametrize(
    "edit",
    [
        lambda table: table.delete("id = 'clip00'"),
        lambda table: table.update({"text": "'edited'"}),
        lambda table: table.drop_columns(["text"]),
        lambda table: table.add_columns({"one": "1"}),
        overwrite,
    ],
    ids=["delete", "update", "drop", "add", "overwrite"],
)
def test_a_version_of_stock_lance_is_refused_and_a_build_goes_past_it(manifest, tmp_path, edit):
    path = tmp_path / "a.lance"
    wavefeed.build(manifest, path, sql=RECIPE)
    rows = wavefeed.open(path).sql("SELECT * FROM clips")
    edit(lance.dataset(path))
    with pytest.raises(wavefeed.DatasetError, match=r"version 2 .* another program committed it"):
        wavefeed.open(path)
    assert wavefeed.open(path, at=1).sql("SELECT * FROM clips") == rows
    with pytest.warns(UserWarning, match="goes on from version 1"):
        assert wavefeed.build(path)["version"] == 3
    assert wavefeed.open(path).sql("SELECT * FROM clips") == rows
    assert lance.dataset(path).to_table().to_pylist() == rows.to_pylist()


def test_a_file_system_without_hard_links_takes_versions_and_tags(command, manifest, tmp_path):
    (tmp_path / "nolink.c").write_text(
        "#include <errno.h>\n"
        "int link() { errno = EPERM; return -1; }\n"
        "int linkat() { errno = EPERM; return -1; }\n"
    )
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", "nolink.so", "nolink.c"], cwd=tmp_path, check=True
    )
    path, env = tmp_path / "a.lance", {**os.environ, "LD_PRELOAD": str(tmp_path / "nolink.so")}
    command("build", manifest, path, "--sql", RECIPE, env=env)
    command("tag", path, "first", env=env)
    command("build", path, "--sql", RECIPE.replace("4", "5"), env=env)
    assert lance.dataset(path, version="first").count_rows() == 4
    assert wavefeed.open(path).sql("SELECT count(*) AS n FROM clips")["n"].to_pylist() == [5]


def test_tables_in_memory_need_not_be_passed_again(clips, tmp_path):
    path, labels = tmp_path / "a.lance", pa.table({"clip": ["clip01"], "label": ["yes"]})
    query = "SELECT id, label, source FROM manifest JOIN labels ON clip = id"
    wavefeed.build(pa.Table.from_pylist(clips), path, sql=query, tables={"labels": labels})
    assert wavefeed.open(path).sql("SELECT * FROM labels") == labels
    assert not wavefeed.build(path)["committed"]
    assert wavefeed.build(path, sql=query.replace("JOIN", "LEFT JOIN"))["rows"] == len(clips)
