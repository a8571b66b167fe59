"""The dataset object: rows, parameters, versions, sources, pickles and the notebook's table."""

import datetime
import json
import pickle
import shutil

import numpy as np
import pyarrow
import pytest
import soundfile

import wavefeed

WAVES = "SELECT id, text, decode_audio(audio) AS wave FROM manifest"
MARKUP = "<img src=x onerror=alert(1)></td><script>alert(2)</script>{{ 7 * 7 }} $x^2$ &amp;"


@wavefeed.function
def twice(number: int) -> int:
    return 2 * number


@wavefeed.function
class Plus:
    def __init__(self, more=1):
        self.more = more

    def __call__(self, number: int) -> int:
        return number + self.more


@pytest.fixture(scope="module")
def data(dataset):
    return wavefeed.open(dataset)


def samples(clip):
    return soundfile.read(clip["audio_filepath"], dtype="float32")[0]


def build(clips, path, sql=WAVES):
    wavefeed.build(pyarrow.Table.from_pylist(clips), path, sql=sql, progress=False)
    return wavefeed.open(path)


def test_a_row_has_the_samples_of_its_file(clips, tmp_path):
    data = build(clips[:5], tmp_path / "a.lance")
    assert len(data) == 5
    for position, (row, clip) in enumerate(zip(data, clips[:5], strict=True)):
        for same in [row, data[position], data[position - 5], data[clip["id"]]]:
            assert list(same) == data.schema.names == ["id", "text", "wave"]
            assert (same["id"], same["text"]) == (clip["id"], clip["text"])
            np.testing.assert_array_equal(same["wave"], samples(clip), strict=True)
    assert data.schema.field("wave").type.extension_name == "wavefeed.tensor"


def test_slices_and_lists_choose_as_in_a_list(data, clips):
    numbers = list(range(len(clips)))
    for part in [np.s_[:], np.s_[3:40:7], np.s_[::-4], np.s_[-2:99], np.s_[5:5]]:
        assert data[part]["number"] == numbers[part]
    assert data[5:5] == {name: [] for name in data.schema.names}
    assert data[[3, "clip07", -1, 3]]["number"] == [3, 7, numbers[-1], 3]
    assert data[np.array([2, 1])]["number"] == [2, 1]
    assert data[np.int32(4)]["mel"].shape[1:] == (80,)
    assert ("clip07" in data, "text" in data, 0 in data) == (True, False, False)


def test_a_querys_column_chooses_rows_and_is_a_parameter(data):
    ids = data.sql("SELECT id FROM clips WHERE number IN (4, 2) ORDER BY number DESC")["id"]
    assert data[ids]["number"] == data[list(ids)]["number"] == [4, 2]
    assert (data[ids[0]]["number"], ids[0] in data) == (4, True)
    found = data.sql("SELECT number FROM clips WHERE id IN (?) AND id <> ?", [ids, ids[0]])
    assert found.to_pylist() == [{"number": 2}]


@pytest.mark.parametrize(
    ("key", "error"),
    [
        (45, IndexError),
        (-46, IndexError),
        (10**30, IndexError),
        ("text", KeyError),
        ("' OR true --", KeyError),
        (1.0, TypeError),
        ((0, 1), TypeError),
        (np.ones(45, bool), TypeError),
    ],
)
def test_a_key_that_names_no_row_is_an_error(data, key, error):
    with pytest.raises(error, match="row"):
        data[key]


def test_rows_are_right_on_every_page(clips, tmp_path):
    rows = [clips[0] | {"id": f"r{n}", "number": n or None} for n in range(2500)]
    table = tmp_path / "m.jsonl"
    table.write_text("".join(json.dumps(row) + "\n" for row in rows))
    wavefeed.build(table, tmp_path / "a.lance", sql="SELECT * FROM manifest", progress=False)
    order = np.random.default_rng(0).permutation(2500)
    for data in map(wavefeed.open, [table, tmp_path / "a.lance"]):
        assert data[order]["number"] == [n or None for n in order]
        assert data["r2048"]["number"] == 2048
        name = "manifest" if data.version is None else "clips"
        batches = data.feed(f"SELECT * FROM {name}", batch_size=2000, shuffle=False)
        assert [n for batch in batches for n in batch["number"]] == [None, *range(1, 2500)]


def test_a_damaged_payload_is_an_error_that_names_its_row(clips, tmp_path):
    data = build(clips[:1], tmp_path / "a.lance")
    pack = max((it for it in (tmp_path / "a.lance").rglob("*") if it.is_file()), key=size)
    damaged = bytearray(pack.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    pack.write_bytes(damaged)
    with pytest.raises(wavefeed.DatasetError, match="row clip00"):
        data[0]


def size(path):
    return path.stat().st_size


@pytest.mark.parametrize(
    "value",
    [
        "it's",
        "a''b",
        "\\'",
        "'; DROP TABLE clips --",
        "$2 ?",
        "",
        -7,
        -(2**63),
        0.1,
        2.0,
        1e300,
        -np.inf,
        True,
        None,
        [1, 2],
        ["'", None],
    ],
    ids=repr,
)
def test_a_parameter_comes_back_as_the_value_that_it_was(data, value):
    for query, params in [("$v", {"v": value}), ("$1", [value]), ("?", (value,))]:
        (got,) = data.sql(f"SELECT {query} AS v", params)["v"].to_pylist()
        assert (got, type(got)) == (value, type(value))


def test_parameters_go_wherever_values_do(data):
    def numbers(query, params):
        return data.sql(f"SELECT number FROM clips {query}", params)["number"].to_pylist()

    assert numbers("WHERE id = ?", ["x' OR 'a' = 'a"]) == []
    assert numbers("WHERE number > ? AND id <> '?' LIMIT ? OFFSET ?", [10, 2, 1]) == [12, 13]
    assert numbers("WHERE number IN ($n) OR 0 -$m = number", {"n": np.arange(2), "m": -5}) == [
        0,
        1,
        5,
    ]
    assert numbers("WHERE id IN (?)", [[]]) == []
    assert numbers("WHERE number < 3 ORDER BY ?, number DESC", [1]) == [2, 1, 0]
    assert data.sql("SELECT * FROM versions WHERE time > ?", [datetime.date(2001, 1, 1)])
    query = "SELECT log_mel(wave, preset => $p, n_mels => $n) AS x FROM clips WHERE number < $n"
    (batch,) = data.feed(query, {"p": "kaldi", "n": 23}, batch_size=99)
    assert batch["x"].shape[::2] == (23, 23)


def test_a_state_is_refused_by_a_feed_with_other_parameters(data):
    quiet, loud = (
        data.feed("SELECT gain(wave, ?) FROM clips", [db], batch_size=4) for db in (-6, 6)
    )
    with pytest.raises(wavefeed.FeedError, match="query"):
        loud.load_state_dict(quiet.state_dict())


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        (None, wavefeed.QueryError, r"no value .* \$a"),
        ({"a": 1, "b": 2}, wavefeed.QueryError, r"\$b.* no such parameter"),
        ({"a": object()}, TypeError, r"\$a must be"),
        ({"a": 2**63}, ValueError, "64 bits"),
        ("a", TypeError, "dict or a list"),
    ],
)
def test_parameters_that_do_not_fit_the_query_are_errors(data, params, error, message):
    with pytest.raises(error, match=message):
        data.sql("SELECT $a", params)


def test_a_querys_tensors_come_as_arrays(data):
    query = "SELECT id, wave, CASE WHEN number > 0 THEN gain(wave, -20) END AS quiet FROM clips"
    found = data.sql(query, arrays=True)
    assert (found["id"], found["quiet"][0]) == (data[:]["id"], None)
    for row, wave, quiet in list(zip(data, found["wave"], found["quiet"], strict=True))[1:]:
        np.testing.assert_array_equal(wave, row["wave"], strict=True)
        np.testing.assert_allclose(quiet, wave / 10, atol=1e-7)
    assert data.sql(f"{query} WHERE false", arrays=True) == {"id": [], "wave": [], "quiet": []}
    with pytest.raises(wavefeed.QueryError, match="same name"):
        data.sql("SELECT a.id, b.id FROM clips a, clips b LIMIT 1", arrays=True)


def test_statistics_are_the_commands(data, dataset, manifest, command):
    for path in [dataset, manifest]:
        for where in ["number > 3", "false"]:
            printed = command("stats", path, "--by", "speaker", "--where", where, "--json").stdout
            assert wavefeed.open(path).stats(by="speaker", where=where) == json.loads(printed)
    assert (data.stats()["clips"], data.stats()["groups"]) == (len(data), None)


def test_a_tag_and_a_pickle_stay_on_the_open_version(clips, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = build(clips[:2], "a.lance")
    saved = pickle.dumps(first)
    second = build(clips[:3], "a.lance")
    first.tag("old")
    listed = [(it["version"], it["rows"], it["tags"]) for it in second.versions()]
    assert listed == [(1, 2, ["old"]), (2, 3, [])]
    with pytest.raises(wavefeed.DatasetError, match="names version 1"):
        second.tag("old")
    second.tag("old", delete=True)
    assert first.versions()[0]["tags"] == []

    monkeypatch.chdir("/")
    copy = pickle.loads(saved)
    assert (copy.version, copy[:]["id"]) == (1, ["clip00", "clip01"])
    shutil.rmtree(tmp_path / "a.lance")
    build(clips[2:4], tmp_path / "a.lance")
    with pytest.raises(wavefeed.DatasetError, match="replaced"):
        pickle.loads(saved)


def test_a_pickle_keeps_tables_and_functions(dataset):
    names = pyarrow.table({"speaker": ["m3"], "name": ["Max"]})
    functions = [twice, Plus, Plus(10).named("plus_ten")]
    data = wavefeed.open(dataset, tables={"names": names}, functions=functions)
    query = """SELECT name, plus_ten(plus(twice(number))) AS n
               FROM clips JOIN names USING (speaker) WHERE number = 5"""
    for each in [data, pickle.loads(pickle.dumps(data))]:
        assert each.sql(query).to_pylist() == [{"name": "Max", "n": 21}]

    @wavefeed.function
    def local(number: int) -> int:
        return number

    with pytest.raises(pickle.PicklingError, match=r"`local`.*top level"):
        pickle.dumps(wavefeed.open(dataset, functions=[local]))


def test_a_folder_is_read_once_as_the_command_reads_it(clips, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "audio").mkdir()
    for clip in clips[:3]:
        shutil.copy(clip["audio_filepath"], "audio")
    data = wavefeed.open("audio")
    query = "SELECT id, duration FROM manifest"
    printed = command("sql", "audio", query, "--format", "jsonl").stdout.splitlines()
    assert data.sql(query).to_pylist() == list(map(json.loads, printed))
    assert (len(data), data.version, data.versions()) == (3, None, [])
    assert (data[1]["audio"]["sampling_rate"], data[1]["duration"]) == (
        22_050,
        clips[1]["duration"],
    )
    np.testing.assert_array_equal(data[1]["audio"]["array"], samples(clips[1]))
    with pytest.raises(wavefeed.DatasetError, match="source"):
        data.tag("a")

    saved = pickle.dumps(data)
    monkeypatch.chdir("/")
    feed, other = (
        it.feed("SELECT id, decode_audio(audio) AS wave FROM manifest", batch_size=1)
        for it in [data, pickle.loads(saved)]
    )
    first = next(iter(feed))
    other.load_state_dict(feed.state_dict())
    assert sorted(batch["id"][0] for batch in [first, *other]) == data[:]["id"]

    (tmp_path / "audio/clip01.wav").unlink()
    assert [row["id"] for row in data] == data.sql(query)["id"].to_pylist()
    with pytest.raises(wavefeed.Error, match=r"clip01\.wav"):
        data[1]["audio"]["array"]
    with pytest.raises(wavefeed.SourceError, match="has changed"):
        pickle.loads(saved)


def test_a_manifest_is_read_with_options_and_a_dataset_is_not(clips, dataset, tmp_path):
    (tmp_path / "m.csv").write_text("take,said\nclip02.wav,hello\n")
    root = clips[2]["audio_filepath"].removesuffix("clip02.wav")
    data = wavefeed.open(tmp_path / "m.csv", root=root, columns={"path": "take", "text": "said"})
    assert (data[0]["text"], data[0]["audio"]["path"]) == ("hello", clips[2]["audio_filepath"])
    with pytest.raises(TypeError, match="for sources"):
        wavefeed.open(dataset, root=root)
    with pytest.raises(wavefeed.DatasetError, match="no dataset"):
        wavefeed.open(tmp_path / "missing")


def test_a_data_loaders_workers_read_rows(script, dataset, manifest, clips):
    printed = script(
        """
        import json, sys, wavefeed
        from torch.utils.data import DataLoader
        data, source = map(wavefeed.open, sys.argv[1:])
        for rows, workers, method in [(data, 2, "fork"), (source, 1, "fork"), (data, 1, "spawn")]:
            options = dict(num_workers=workers, multiprocessing_context=method, collate_fn=list)
            read = [row for batch in DataLoader(rows, 7, **options) for row in batch]
            sound = lambda row: row["wave"] if "wave" in row else row["audio"]["array"]
            same = all((sound(a) == sound(b)).all() for a, b in zip(read, rows))
            print(json.dumps([same, [row["id"] for row in read]]))
        """,
        dataset,
        manifest,
    )
    expected = [True, [clip["id"] for clip in clips]]
    assert list(map(json.loads, printed.splitlines())) == [expected] * 3


def test_the_notebooks_table_plays_and_keeps_text_as_text(browser, clips, tmp_path):
    rows = [clip | {"id": f"{MARKUP}{n}", "text": MARKUP} for n, clip in enumerate(clips[:7])]
    mels = 'SELECT id, text AS "<i>", log_mel(decode_audio(audio)) AS mel FROM manifest'
    (source := tmp_path / "<b>.jsonl").write_text("".join(json.dumps(it) + "\n" for it in rows))
    wavefeed.build(source, tmp_path / "mels.lance", sql=mels, progress=False)
    shown = [
        build(rows, tmp_path / "<u>.lance"),
        *map(wavefeed.open, [source, tmp_path / "mels.lance"]),
    ]
    for data in shown:
        page, events = browser.new_page(), []
        page.on("dialog", events.append)
        page.on("request", events.append)
        page.set_content(data._repr_html_())
        cells = page.locator("tbody tr").first.locator("td").all_inner_texts()
        assert {f"{MARKUP}0", MARKUP} <= set(cells)
        assert page.locator("b").all_inner_texts() == [repr(data)[18:-1]]
        assert page.locator("script, u, th i").count() == 0
        page.click("p")  # A page may play sound only after a click.
        played = page.locator("audio").evaluate_all(
            "all => Promise.all(all.map(it => it.play().then(() => it.duration)))"
        )
        assert played == pytest.approx([clip["duration"] for clip in clips[:5]], abs=1e-3)
        assert events == []


def test_the_notebooks_table_is_small_whatever_the_rows_hold(tmp_path):
    soundfile.write(
        tmp_path / "a.wav", np.random.default_rng(0).uniform(-1, 1, (480_000, 2)), 48_000
    )
    wide = {f"c{n}": "<" * 10_000 for n in range(40)}
    rows = [{"id": str(n), "path": str(tmp_path / "a.wav"), **wide} for n in range(8)]
    sql = "SELECT *, audio AS b, audio AS c FROM manifest"
    html = build(rows, tmp_path / "a.lance", sql)._repr_html_()
    assert html.count("<audio") == 10
    assert len(html.encode()) < 5e6
