"""Feeds whose rows are in a file. With `WAVEFEED_PART_ROWS`, a few rows are enough for that."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

# Prints two epochs and the state of each feed, or its error. The option `most` ends it early.
PROGRAM = """
import hashlib, itertools, json, sys
import numpy as np
import wavefeed

def shown(value):
    is_array = isinstance(value, np.ndarray)
    return [str(value.dtype), hashlib.sha1(value.tobytes()).hexdigest()] if is_array else value

def run(path, query, options):
    try:
        state, most = options.pop("state", None), options.pop("most", None)
        feed = wavefeed.open(path, tables=options.pop("tables", None)).feed(query, **options)
        if state:
            feed.load_state_dict(state)
        batches = itertools.islice((batch for _ in range(2) for batch in feed), most)
        batches = [{k: shown(v) for k, v in batch.items()} for batch in batches]
        return {"batches": batches, "state": feed.state_dict()}
    except wavefeed.Error as error:
        return {"error": str(error)}

print(json.dumps([run(sys.argv[1], *feed) for feed in json.loads(sys.argv[2])], default=repr))
"""

CROPS = "SELECT id, text, crop(mel, 8) AS x FROM clips"
NESTED = """
    SELECT number, string_to_array(nullif(text, 'north'), ' ') AS words,
           named_struct('late', CASE WHEN number > 40 THEN number END, 'never', NULL) AS fields,
           [map([speaker], [number])] AS maps,
           arrow_cast([number, 7], 'FixedSizeList(2, Int64)') AS pair,
           arrow_cast(speaker, 'Dictionary(Int32, Utf8)') AS coded, nullif(number, 44) AS gap
    FROM clips ORDER BY number"""
FOUR = {"batch_size": 4}
# A sort keeps a feed from starting before its row file is written.
SORTED = CROPS + " ORDER BY number"

FEEDS = [
    (CROPS, FOUR),
    (NESTED, FOUR),
    (CROPS, {**FOUR, "block_size": 3, "rank": 1, "world_size": 2, "seed": 5}),
    (CROPS, {**FOUR, "weight": "number % 3", "epoch_size": 70}),
    (CROPS, {**FOUR, "group_by": "number % 5", "per_group": 2}),
    ("SELECT text, speed(wave, choice(0.9, 1.1)) AS x FROM clips", {"batch_seconds": 8}),
    ("SELECT mel FROM clips", {"batch_seconds": 8, "length": "seconds(wave)", "weight": "number"}),
    ("SELECT uniform(0, 1) AS draw FROM (SELECT speaker AS id FROM clips)", FOUR),
    ("SELECT number FROM clips WHERE seconds(mel) > 0.5 ORDER BY text, id", FOUR),
]

# These take their first rows from the dataset's table.
ROW_WISE = [
    ("SELECT mel, text FROM clips", FOUR),
    ("SELECT text FROM clips", {**FOUR, "weight": "1"}),
    ("SELECT nullif(number, 44) AS gap, upper(text) AS loud, [speaker] AS list FROM clips", FOUR),
    (CROPS + " AS c WHERE nullif(number, 7) % 3 > 0 AND seconds(c.wave) > 0.6", FOUR),
    ("SELECT crop(wave, 500 * (number + 1)) AS x FROM clips", {"batch_seconds": 3}),
    ("SELECT 100 / number AS share FROM clips WHERE number > 0", {**FOUR, "shuffle": False}),
]

MISTAKES = [
    (CROPS, {**FOUR, "weight": "nullif(number, 31)"}, "row clip31: its weight is null"),
    (CROPS, {**FOUR, "group_by": "nullif(number, 32)", "per_group": 1}, "row clip32: its group"),
    (CROPS, {**FOUR, "group_by": "number / 44", "per_group": 2}, "the group 1 has 1 rows"),
    (CROPS, {"batch_seconds": 33.5, "length": "number"}, "row clip34: it can be 34 s"),
    ("SELECT CASE WHEN number <> 35 THEN mel END AS x FROM clips", FOUR, "row clip35: `x` is null"),
]


class Machine:
    """Runs feeds in new processes that have one `TMPDIR`."""

    def __init__(self, temporary):
        self.temporary = temporary
        self.folder = temporary / f"wavefeed-{os.geteuid()}"
        temporary.mkdir()

    def start(self, dataset, feeds, part_rows=3):
        env = {**os.environ, "TMPDIR": str(self.temporary), "WAVEFEED_PART_ROWS": str(part_rows)}
        arguments = [sys.executable, "-c", PROGRAM, dataset, json.dumps(feeds)]
        return subprocess.Popen(arguments, env=env, stdout=subprocess.PIPE)

    def run(self, dataset, feeds, part_rows=3):
        return outcome(self.start(dataset, feeds, part_rows))

    def in_memory(self, dataset, feeds):
        assert not self.files()
        results = self.run(dataset, feeds, part_rows=1000)
        assert not self.files()
        return results

    def files(self, kind="rows"):
        return {path: path.stat().st_ino for path in self.folder.glob(f"*.{kind}")}


def outcome(process):
    output, _ = process.communicate(timeout=600)
    assert process.returncode == 0
    return json.loads(output)


def without_hash(results):
    """A feed that starts from the table does not hash its rows."""
    return [feed | {"state": feed["state"] | {"selection": None}} for feed in results]


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path / "temporary")


def test_batches_and_states_are_those_of_rows_in_memory(machine, dataset):
    expected = machine.in_memory(dataset, FEEDS)
    assert [feed.get("error") for feed in expected] == [None] * len(FEEDS)
    assert without_hash(machine.run(dataset, FEEDS)) == without_hash(expected)
    # There were nine, and eight idle files are kept.
    written = machine.files()
    assert len(written) == 8
    # Rows are mapped if they are few for the size of a part, and otherwise read.
    for part_rows in [5, 1]:
        found = machine.run(dataset, FEEDS[1:], part_rows)
        assert without_hash(found) == without_hash(expected[1:])
    assert machine.files() == written


def test_the_first_batches_come_from_the_table_and_the_rest_from_a_file(
    machine, command, dataset, tmp_path
):
    # The second version has fragments of the first, and others among them.
    path, env = tmp_path / "a.lance", os.environ | {"WAVEFEED_PART_ROWS": "16"}
    for recipe in ["SELECT * FROM manifest WHERE number <> 20", "SELECT * FROM manifest"]:
        command("build", dataset, path, "--sql", recipe, env=env)
    assert len(list((path / "data").iterdir())) > 8
    expected = without_hash(machine.in_memory(path, ROW_WISE))
    for _ in range(2):
        assert machine.run(path, ROW_WISE, part_rows=5) == expected
        assert len(machine.files("index")) == len(machine.files()) == len(ROW_WISE)


def test_a_state_resumes_whether_or_not_either_feed_hashed_its_rows(machine, dataset):
    query, options = ROW_WISE[3]
    (whole,) = machine.in_memory(dataset, [(query, options)])
    for saving, loading in [(1000, 3), (3, 1000), (3, 3)]:
        (first,) = machine.run(dataset, [(query, {**options, "most": 2})], saving)
        assert (first["state"]["selection"] is None) == (saving == 3)
        resumed = {**options, "state": first["state"]}
        rest, other = machine.run(dataset, [(query, resumed), (CROPS, resumed)], loading)
        assert first["batches"] + rest["batches"] == whole["batches"]
        assert "belongs to another feed" in other["error"]


def test_mixed_rates_and_other_mistakes_are_refused_at_the_start(
    machine, command, manifest, tmp_path
):
    wave = "resample(decode_audio(audio), CASE WHEN number = 40 THEN 8000 ELSE 4000 END)"
    path = tmp_path / "a.lance"
    command("build", manifest, path, "--sql", f'SELECT id, {wave} AS "A b" FROM manifest')
    query, options = 'SELECT "A b" FROM clips', {**FOUR, "most": 0}
    feeds = [(query, options), (query + " WHERE id = ''", options)]
    feeds += [("SELECT CAST(id AS DOUBLE) AS number FROM clips", options)]
    expected = machine.in_memory(path, feeds)
    assert "cannot be batched" in expected[0]["error"]
    assert "selects no rows" in expected[1]["error"]
    assert "Cannot cast" in expected[2]["error"]
    assert machine.run(path, feeds) == expected
    assert len(machine.files("index")) == 1


def test_the_hash_of_the_selection_is_the_one_in_saved_states(machine, dataset):
    (feed,) = machine.run(dataset, [(NESTED, {**FOUR, "weight": "number"})])
    assert feed["state"]["selection"] == "1d8bce6145aa8639ee9af83706cfc6d2"


def test_mistakes_name_their_row_whether_the_file_is_written_or_found(machine, dataset):
    for _ in range(2):
        results = machine.run(dataset, [(query, options) for query, options, _ in MISTAKES])
        for result, (*_, message) in zip(results, MISTAKES, strict=True):
            assert message in result["error"]
        assert len(machine.files("index")) == len(MISTAKES)


@pytest.mark.parametrize(("query", "files"), [(SORTED, 1), (CROPS, 2)])
def test_ranks_that_start_together_share_private_files(machine, dataset, query, files):
    feeds = [(query, {**FOUR, "rank": rank, "world_size": 3}) for rank in range(3)]
    expected = machine.in_memory(dataset, feeds)
    ranks = [machine.start(dataset, [feed]) for feed in feeds]
    assert without_hash(outcome(rank)[0] for rank in ranks) == without_hash(expected)
    modes = [path.stat().st_mode & 0o777 for path in (machine.folder, *machine.folder.iterdir())]
    assert modes == [0o700] + files * [0o600]


def test_a_folder_that_others_can_enter_is_not_used(machine, dataset):
    expected = machine.in_memory(dataset, FEEDS[:1])
    machine.folder.mkdir()
    machine.folder.chmod(0o755)
    assert machine.run(dataset, FEEDS[:1]) == without_hash(expected)
    assert list(machine.temporary.rglob("*")) == [machine.folder]


def test_without_a_temporary_folder_the_error_says_what_to_set(machine, dataset):
    machine.temporary.rmdir()
    assert "set TMPDIR" in machine.run(dataset, FEEDS[:1])[0]["error"]


def test_old_and_unfinished_files_are_removed(machine, dataset):
    machine.run(dataset, [(SORTED, FOUR)])
    (old,) = machine.files()
    os.utime(old, (0, 0))
    (machine.folder / ".tmp123").write_text("left by a feed that was killed")
    machine.run(dataset, FEEDS[1:2])
    (new,) = machine.folder.iterdir()
    assert new != old


def test_a_damaged_file_gives_no_batch_and_is_written_again(machine, dataset):
    def flip(offset, kind="rows"):
        (file,) = machine.files(kind)
        data = bytearray(file.read_bytes())
        data[offset] ^= 1
        file.write_bytes(data)

    expected = machine.run(dataset, FEEDS[:1])
    flip(-30)
    flip(-30, "index")
    assert machine.run(dataset, FEEDS[:1]) == expected
    flip(1000)
    assert "is damaged; make the feed again" in machine.run(dataset, FEEDS[:1])[0]["error"]
    assert machine.run(dataset, FEEDS[:1]) == expected


def test_a_changed_table_or_dataset_gives_its_new_rows(machine, command, manifest, clips, tmp_path):
    path, table = tmp_path / "a.lance", tmp_path / "notes.csv"
    query = "SELECT text, note FROM clips JOIN notes USING (id)"
    feed = (query, {"batch_size": len(clips), "tables": {"notes": str(table)}})
    for text, note in [("a", "x"), ("a", "y"), ("b", "y")]:
        if note == "x" or text == "b":
            shutil.rmtree(path, ignore_errors=True)
            command("build", manifest, path, "--sql", f"SELECT id, '{text}' AS text FROM manifest")
        table.write_text("id,note\n" + "".join(f"{clip['id']},{note}\n" for clip in clips))
        batch = machine.run(path, [feed])[0]["batches"][0]
        assert (set(batch["text"]), set(batch["note"])) == ({text}, {note})
    assert len(machine.files()) == 3


def test_a_file_to_pick_that_has_grown_changes_the_lengths(machine, dataset, tmp_path):
    (tmp_path / "noise.csv").write_text("path\nnoise.wav\n")
    options = {"batch_seconds": 8, "tables": {"noise": str(tmp_path / "noise.csv")}}
    feed = ("SELECT number, pick('noise') AS x FROM clips", options)
    for seconds, batches in [(1, 6), (2, 12)]:
        soundfile.write(tmp_path / "noise.wav", np.zeros(seconds * 8000), 8000)
        assert len(machine.run(dataset, [feed])[0]["batches"]) == 2 * batches
    assert len(machine.files()) == 2


def test_references_are_checked_at_every_start(machine, command, clips, tmp_path):
    shutil.copytree(Path(clips[0]["audio_filepath"]).parent, tmp_path / "audio")
    (tmp_path / "audio/manifest.jsonl").unlink(missing_ok=True)
    path = tmp_path / "a.lance"
    command("build", tmp_path / "audio", path, "--sql", "SELECT id, audio FROM manifest")
    query = "SELECT decode_audio(audio) AS x FROM clips"
    feeds = [(query, {"batch_seconds": 8}), (query + " WHERE seconds(audio) > 0", FOUR)]
    expected = machine.in_memory(path, feeds)
    assert machine.run(path, feeds) == expected
    # The second query's rows depend on the files, so they are not kept.
    assert len(machine.files()) == 1

    shutil.copy(tmp_path / "audio/clip00.wav", tmp_path / "audio/clip40.wav")
    arguments = ["bench", path, "--sql", query, "--batch-seconds", 8, "--seconds", 0]
    done = command(*arguments, check=False)
    assert "clip40" in done.stderr
    assert machine.run(path, feeds[:1])[0]["error"] in done.stderr


def test_damage_that_verify_finds_later_stops_a_feed(machine, command, dataset, tmp_path):
    path = shutil.copytree(dataset, tmp_path / "a.lance")
    feed = ("SELECT crop(wave, 1) AS x, crop(mel, 1) AS y FROM clips", {**FOUR, "epoch_size": 1})
    assert "error" not in machine.run(path, [feed])[0]
    pack = max((path / "_blobs").iterdir(), key=lambda pack: pack.stat().st_size)
    data = bytearray(pack.read_bytes())
    data[len(data) // 2] ^= 1
    pack.write_bytes(data)
    assert command("verify", path, check=False).returncode == 1
    written = machine.files()
    assert machine.run(path, [feed])[0]["error"].startswith("row clip")
    assert machine.files() == written
