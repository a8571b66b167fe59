"""The manual's commands run as they are written, and its links lead somewhere."""

import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import lhotse
import numpy as np
import pytest
import seaweed
import soundfile

import wavefeed

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
WALKTHROUGHS = [
    ROOT / "README.md",
    ROOT / "docs/tour.md",
    ROOT / "docs/augmentation.md",
    ROOT / "docs/labels.md",
    ROOT / "docs/curating.md",
    ROOT / "docs/own-functions.md",
    ROOT / "docs/python-dataset.md",
    *sorted(ROOT.glob("docs/from-*.md")),
]
REFERENCES = [
    ROOT / f"docs/{p}.md"
    for p in ["audio", "building", "feeds", "mixes", "report", "sources", "sql"]
]

# Runs its script at once, and an array's tasks one after another.
SBATCH = """#!/bin/bash
[[ $* =~ --array=0-([0-9]+) ]]
for task in $(seq 0 "${BASH_REMATCH[1]:-0}"); do
    SLURM_ARRAY_TASK_ID=$task sh -c "${@: -1}" >&2 || exit
done
echo 1
"""

TEXTGRID = """File type = "ooTextFile"
Object class = "TextGrid"

0 0.5 <exists> 1
"IntervalTier" "words" 0 0.5 1
0 0.5 "hello"
"""

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def name(page):
    return str(page.relative_to(ROOT))


def prose(page):
    return BLOCK.sub("", page.read_text())


def blocks(page, language):
    return [code for kind, code in BLOCK.findall(page.read_text()) if kind == language]


def adapted(code, changes):
    """The code with a test's own addresses and sizes in place of the manual's."""
    for old, new in changes.items():
        assert old in code, f"the manual no longer says {old}"
        code = code.replace(old, str(new))
    return code


def bash(code, **options):
    subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True, timeout=600, **options)


def links(page):
    """The file and the anchor of each link that stays in the repository."""
    for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        if "://" not in path:
            yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def corpus(clips, tmp_path_factory):
    """A folder with the files that the pages expect their reader to have."""
    folder = tmp_path_factory.mktemp("manual")
    rows, recordings, supervisions = [], [], []
    for clip in clips[:16]:
        path = Path("audio", clip["speaker"], f"{clip['id']}.wav")
        (folder / path.parent).mkdir(parents=True, exist_ok=True)
        shutil.copy(clip["audio_filepath"], folder / path)
        labels = {"text": clip["text"], "speaker": clip["speaker"]}
        row = {"audio_filepath": str(path), "duration": clip["duration"], **labels}
        rows.append(row | {"label": clip["speaker"], "language": "en"})
        recordings.append(lhotse.Recording.from_file(folder / path))
        supervisions.append(
            lhotse.SupervisionSegment(clip["id"], clip["id"], 0, clip["duration"], **labels)
        )

    for file, part in [("train.json", rows[:12]), ("dev.json", rows[12:])]:
        (folder / file).write_text("".join(json.dumps(row) + "\n" for row in part))
        shutil.copy(folder / file, folder / f"{file}l")
    lines = [f"{row['audio_filepath']},{row['speaker']}\n" for row in rows]
    (folder / "clips.csv").write_text("path,speaker\n" + "".join(lines))

    manifests = {
        "recordings": lhotse.RecordingSet.from_recordings(recordings),
        "supervisions": lhotse.SupervisionSet.from_segments(supervisions),
    }
    for kind, manifest in {**manifests, "cuts": lhotse.CutSet.from_manifests(**manifests)}.items():
        manifest.to_file(folder / f"{kind}.jsonl.gz")

    hiss = np.random.default_rng(0).normal(0, 0.1, 8000)
    for kind, samples in [("noise", hiss), ("rooms", hiss * np.geomspace(1, 1e-3, len(hiss)))]:
        (folder / kind).mkdir()
        soundfile.write(folder / kind / "one.wav", samples, 16_000)

    shutil.copytree(folder / "noise", folder / "calls")
    (folder / "calls.rttm").write_text("SPEAKER one 1 0.1 0.2 <NA> <NA> ann <NA> <NA>\n")
    np.save(folder / "voice.npy", hiss[:8])
    more = {"embedding_file": "voice.npy", "units": [4, 4, 9], "pred_text": "north"}
    for file in ["voices.jsonl", "results.jsonl"]:
        (folder / file).write_text("".join(json.dumps(row | more) + "\n" for row in rows))
    return folder


@pytest.fixture(scope="module")
def built(corpus, command, tmp_path_factory):
    """What the reference pages expect beside the corpus."""
    folder = tmp_path_factory.mktemp("built")
    train, dev = corpus / "train.jsonl", corpus / "dev.jsonl"
    for dataset, recipe, sources in [
        ("speech", "kaldi-fbank", [f"train={train}", f"valid={dev}"]),
        ("a", "kaldi-fbank", [train]),
        ("b", "kaldi-fbank", [dev]),
        ("waves", "waveform", [train]),
        ("words", "marblenet", [train]),
    ]:
        command("build", *sources, folder / f"{dataset}.lance", "--recipe", recipe)
    shutil.copytree(folder / "speech.lance", folder / "all.lance")
    shutil.copytree(corpus / "noise", folder / "meetings")
    (folder / "meetings.rttm").write_text("SPEAKER one 1 0.0 0.2 <NA> <NA> ann <NA> <NA>\n")
    shutil.copytree(corpus / "noise", folder / "interviews")
    (folder / "interviews/one.srt").write_text("1\n00:00:00,100 --> 00:00:00,300\nHello\n")
    shutil.copy(corpus / "noise/one.wav", folder / "talk.wav")
    (folder / "talk.TextGrid").write_text(TEXTGRID)
    return folder


@pytest.fixture
def work(corpus, binary, tmp_path, monkeypatch):
    """Goes into a copy of the corpus, with `wavefeed` on the path."""
    monkeypatch.chdir(shutil.copytree(corpus, tmp_path / "work"))
    (tmp_path / "wavefeed").symlink_to(binary)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    return Path.cwd()


@pytest.mark.usefixtures("work")
@pytest.mark.parametrize("page", WALKTHROUGHS, ids=name)
def test_a_walkthrough_runs(page):
    """Runs `sh` and `python` blocks in order, and saves `sql` ones under the name on their first
    line. A `py` block is only shown, and `tests/install.sh` tries the ways to install."""
    names = {}
    assert blocks(page, "sh") or page.name == "from-dataloader.md", "the `sh` blocks are gone"
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, f"a block of {name(page)}", "exec"), names)
        elif language == "sql":
            Path(re.match(r"-- (\w+\.sql)\n", code)[1]).write_text(code)
        elif language == "sh" and not code.startswith("make "):
            bash(code)
    assert len(names["feed"]) > 0


@pytest.mark.usefixtures("work")
def test_packs_fit_and_sources_add_up_to_their_mixture():
    test_a_walkthrough_runs(ROOT / "docs/cutting.md")
    packs = wavefeed.open("packed.lance").sql("SELECT seconds(wave) FROM clips")[0].to_pylist()
    assert 1 < len(packs) < 16
    assert max(packs) <= 30
    (batch,) = wavefeed.open("mixtures.lance").feed("SELECT * FROM clips", batch_size=12)
    np.testing.assert_array_equal(batch["source_1"] + batch["source_2"], batch["mixture"])
    for source in ["source_1", "source_2"]:
        assert np.abs(batch[source]).max(axis=1).min() > 0.01
        np.testing.assert_array_equal(batch[f"{source}_lengths"], batch["mixture_lengths"])
    assert all(a != b for a, b in zip(batch["speaker"], batch["other_speaker"], strict=True))


@pytest.mark.parametrize("page", REFERENCES, ids=name)
def test_a_references_commands_run(page, work, built):
    shutil.copytree(built, work, dirs_exist_ok=True)
    commands = "".join(blocks(page, "sh"))
    assert "wavefeed " in commands, f"{name(page)} has no `sh` block that runs wavefeed"
    bash(commands)


def test_the_examples_of_mixes_run(work, built):
    shutil.copytree(built, work, dirs_exist_ok=True)
    names = {}
    exec("".join(blocks(ROOT / "docs/mixes.md", "python")), names)
    assert set(next(iter(names["feed"]))["dataset"]) <= {"books", "calls"}


@pytest.mark.usefixtures("work")
def test_the_examples_of_export_run():
    names = {}
    for language, code in BLOCK.findall((ROOT / "docs/export.md").read_text()):
        if language == "python":
            exec(compile(code, "a block of docs/export.md", "exec"), names)
        elif language == "sh":
            bash(code)
    texts = {
        names["cut"].supervisions[0].text,
        names["sample"]["txt"].decode(),
        str(names["row"]["text"]),
    }
    assert texts == {"north"}


def test_the_slurm_script_leaves_the_last_build_nothing_to_compute(work, tmp_path, capfd):
    (tmp_path / "sbatch").write_text(SBATCH)
    (tmp_path / "sbatch").chmod(0o755)
    script, _ = blocks(ROOT / "docs/cluster.md", "sh")
    bash(adapted(script, {"/data": work, "0-99": "0-1", "/100": "/2"}))
    assert "version 1: 12 rows" in (said := capfd.readouterr().err)
    assert "0 computed, 12 reused" in said


def test_a_scheduler_and_a_worker_build(work, command):
    _, code = blocks(ROOT / "docs/cluster.md", "sh")
    (port,) = seaweed.free_ports(1)
    *servers, build = adapted(code, {"50050": port, "/data": work}).splitlines()
    running = [subprocess.Popen(["bash", "-c", f"exec {line}"]) for line in servers]
    try:
        while not seaweed.is_listening(port):
            assert running[0].poll() is None
            time.sleep(0.1)
        bash(build)
    finally:
        for process in running:
            process.kill()
            process.wait()
    assert json.loads(command("verify", "speech.lance", "--json").stdout)["payloads"] == 12


def test_the_commands_on_s3_run(work, script, tmp_path, monkeypatch, capfd):
    """Those of its own page, after the Kubernetes job as the only one of its array."""
    (job,) = blocks(ROOT / "docs/cluster.md", "yaml")
    job = adapted(" ".join(job.split(">-")[1].split()), {"/100": "/1"})
    (commands,), (feed,) = (blocks(ROOT / "docs/s3.md", language) for language in ["sh", "py"])
    (tmp_path / "seaweed").mkdir()
    with seaweed.serve(tmp_path / "seaweed") as (port, client):
        for variable, value in seaweed.environment(port).items():
            monkeypatch.setenv(variable, value)
        for bucket in ["corpus", "cache"]:
            client.create_dir(bucket)
        for file in [Path("train.jsonl"), *Path("audio").rglob("*.wav")]:
            with client.open_output_stream(f"corpus/{file}") as stream:
                stream.write(file.read_bytes())

        bash(f"JOB_COMPLETION_INDEX=0; {job}")
        bash(adapted(commands, {"127.0.0.1:8333": f"127.0.0.1:{port}"}))
        assert "0 computed, 12 reused" in capfd.readouterr().out
        feed = adapted(feed, {"/scratch": work})
        assert (
            script(f"import wavefeed\n{feed}print(next(iter(feed))['x'].shape)")
            == "(12, 160, 80)\n"
        )


def test_the_make_targets_that_the_manual_names_exist():
    targets = set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE))
    text = "\n".join(page.read_text() for page in PAGES)
    named = set(re.findall(r"(?:^|`)make ([a-z-]+)(?:`|$|  | [A-Z]+=)", text, re.MULTILINE))
    assert {"demo", "test"} <= named <= targets


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_resolve(page):
    broken = [
        f"{name(target)}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert set(others) - {target for target, _ in links(readme)} == set()
