"""The manual's walkthroughs run as they are written, and its links lead somewhere."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import lhotse
import numpy as np
import pytest
import soundfile

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
WALKTHROUGHS = [
    ROOT / "README.md",
    ROOT / "docs/tour.md",
    ROOT / "docs/augmentation.md",
    *sorted(ROOT.glob("docs/from-*.md")),
]

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def name(page):
    return str(page.relative_to(ROOT))


def prose(page):
    return BLOCK.sub("", page.read_text())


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
        rows.append({"audio_filepath": str(path), "duration": clip["duration"], **labels})
        recordings.append(lhotse.Recording.from_file(folder / path))
        supervisions.append(
            lhotse.SupervisionSegment(clip["id"], clip["id"], 0, clip["duration"], **labels)
        )

    for file, part in [("train.json", rows[:12]), ("dev.json", rows[12:])]:
        (folder / file).write_text("".join(json.dumps(row) + "\n" for row in part))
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
    return folder


@pytest.mark.parametrize("page", WALKTHROUGHS, ids=name)
def test_a_walkthrough_runs(page, corpus, binary, tmp_path, monkeypatch):
    """Runs `sh` and `python` blocks in order, and saves `sql` ones under the name on their first
    line. A `py` block is only shown, and `tests/install.sh` tries the ways to install."""
    monkeypatch.chdir(shutil.copytree(corpus, tmp_path / "work"))
    (tmp_path / "wavefeed").symlink_to(binary)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    names = {}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, f"a block of {name(page)}", "exec"), names)
        elif language == "sql":
            Path(re.match(r"-- (\w+\.sql)\n", code)[1]).write_text(code)
        elif language == "sh" and not code.startswith("make "):
            subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True, timeout=600)
    assert len(names["feed"]) > 0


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
