"""`wavefeed stats` against NumPy, and its queries as a user runs them."""

import json
from pathlib import Path

import numpy as np
import pytest

FILES = sorted(Path(__file__).parents[2].glob("sql/statistics/*.sql"))


@pytest.fixture
def stats(command, tmp_path):
    """The statistics of a manifest that states these durations."""

    def run(durations):
        rows = [{"audio_filepath": f"{n}.wav", "duration": d} for n, d in enumerate(durations)]
        (tmp_path / "m.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return json.loads(command("stats", tmp_path / "m.jsonl", "--json").stdout)

    return run


def test_percentiles_and_bins_are_numpys(stats):
    durations = [*np.random.default_rng(0).gamma(4, 2, 2000).tolist(), 7200.0]
    found = stats(durations)
    percentiles = [found[key] for key in ["min", "p5", "median", "p95", "p99", "max"]]
    assert percentiles == pytest.approx(np.percentile(durations, [0, 5, 50, 95, 99, 100]))
    assert found["hours"] == pytest.approx(sum(durations) / 3600)

    bins = found["histogram"]
    edges = [row["from_seconds"] for row in bins] + [bins[-1]["to_seconds"]]
    assert [row["clips"] for row in bins] == np.histogram(durations, edges)[0].tolist()
    # The one recording of two hours does not squeeze all the others into one bin.
    assert edges[:3] == [0, 2, 4]
    assert edges[-1] == 7200


@pytest.mark.parametrize("durations", [[1.0], [0.3] * 5, [0.1, 0.2, 0.3, 0.7], [1e-4, 1e6]])
def test_every_clip_is_in_its_bin(stats, durations):
    bins = stats(durations)["histogram"]
    edges = [row["from_seconds"] for row in bins] + [bins[-1]["to_seconds"]]
    assert [row["clips"] for row in bins] == np.histogram(durations, edges)[0].tolist()
    assert sum(row["clips"] for row in bins) == len(durations)


def test_the_terminal_gets_a_table_and_bars(command, dataset, clips):
    lines = command("stats", dataset).stdout.splitlines()
    assert {"p5", "median", "p99"} <= set(lines[1].split())
    assert sum(int(line.split()[4]) for line in lines if "█" in line) == len(clips)


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_each_query_runs_as_it_is(command, dataset, manifest, file):
    text = command("queries", file.stem).stdout
    assert text == file.read_text()
    for target in [dataset] if file.stem == "rejects" else [dataset, manifest]:
        command("sql", target, input=text)


def test_a_changed_query_gives_another_answer(command, dataset, clips):
    def ids(query):
        rows = json.loads(command("sql", dataset, "--json", input=query).stdout)["rows"]
        return {row["id"] for row in rows}

    silent = command("queries", "silent").stdout
    assert ids(silent) == set()
    assert ids(silent.replace("< -60", "< 0")) == {clip["id"] for clip in clips}
