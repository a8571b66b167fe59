"""Runs as functions in Python, and the manual's pages on them."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from test_manual import BLOCK, ROOT, bash

import wavefeed

SPEECH = "resample(mono(decode_audio(audio)), 16000)"
SPECTROGRAM = "spectrogram({}, n_fft => 256, hop => 128, power => 1, bins => 64)"

# The columns of a feed for each network, which are short so that training takes a moment.
COLUMNS = {
    "marblenet": "label, log_mel(crop(heard, 4000, at => 'center'), n_mels => 8) AS x",
    "deep-speaker": "speaker AS label, log_mel(crop(wave, 4000), n_mels => 16) AS x",
    "segan": "crop(wave, 2048) AS clean, white_noise(crop(wave, 2048)) AS noisy",
    "spleeter": ", ".join(
        f"crop({SPECTROGRAM.format('wave')}, 64) AS {name}" for name in ["mix", "vocals", "drums"]
    ),
}

RECIPE = """
[model]
network = "{network}"
width = {width}

[training]
steps = {steps}
optimizer = {{ name = "adam" }}
learning_rate = 0.02

[feeds.train]
batch_size = 8
sql = '''SELECT id, {columns} FROM clips'''
"""


@pytest.fixture(scope="module")
def runs(clips, command, tmp_path_factory):
    """A folder with `audio/`, and a run of each network under the network's name."""
    folder = tmp_path_factory.mktemp("runs")
    for clip in clips[:4]:
        (folder / "audio" / clip["speaker"]).mkdir(parents=True, exist_ok=True)
        shutil.copy(clip["audio_filepath"], folder / "audio" / clip["speaker"])
    sql = f"""SELECT id || kind AS id, kind AS label, id AS speaker, {SPEECH} AS wave,
                     white_noise(gain({SPEECH}, db), -70) AS heard
              FROM manifest, (VALUES ('speech', 0), ('background', -120)) AS kinds(kind, db)"""
    command("build", folder / "audio", folder / "data", "--sql", sql)
    for network, columns in COLUMNS.items():
        size = {"width": 4, "steps": 30} if network == "marblenet" else {"width": 1, "steps": 1}
        recipe = folder / f"{network}.toml"
        recipe.write_text(RECIPE.format(network=network, columns=columns, **size))
        command("train", folder / "data", "--recipe", recipe, "-o", folder / network)
    return folder


@pytest.fixture
def work(runs, binary, tmp_path, monkeypatch):
    """Goes into a copy of the runs' folder, with `wavefeed` on the path."""
    monkeypatch.chdir(shutil.copytree(runs, tmp_path / "work"))
    (tmp_path / "wavefeed").symlink_to(binary)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")


def run_blocks(text):
    names = {}
    assert "--model" in text
    for language, code in BLOCK.findall(text):
        if language == "python":
            exec(code, names)
        else:
            bash(code)
    return names


def show(network):
    """Runs the section of a system's page that uses its run."""
    Path(network).rename("run")
    page = (ROOT / f"docs/systems/{network}.md").read_text()
    run_blocks(page.split("\n## As a function\n")[1].split("\n## ")[0])


@pytest.mark.usefixtures("work")
def test_the_page_on_runs_runs():
    Path("marblenet").rename("run")
    data = run_blocks((ROOT / "docs/runs.md").read_text())["data"]
    assert len(data) == 4
    assert min(data.sql("SELECT speech FROM clips")["speech"].to_pylist()) > 0.5


@pytest.mark.usefixtures("work")
def test_marblenets_page_labels_and_cuts(capfd):
    show("marblenet")
    assert "| speech " in capfd.readouterr().out
    assert len(wavefeed.open("utterances.lance")) == 4


@pytest.mark.usefixtures("work")
def test_deep_speakers_page_compares_voices():
    show("deep-speaker")
    voices = wavefeed.open("embeddings.lance").sql("SELECT voice FROM clips")["voice"].to_pylist()
    np.testing.assert_allclose(np.linalg.norm(voices, axis=1), [1] * 4, atol=1e-5)


@pytest.mark.usefixtures("work")
@pytest.mark.parametrize(
    ("network", "folder", "copies"), [("segan", "enhanced", 1), ("spleeter", "stems", 2)]
)
def test_a_page_saves_audio_as_long_as_its_source(network, folder, copies):
    def sizes(folder):
        return [(it.frames, it.samplerate) for it in map(soundfile.info, folder.rglob("*.wav"))]

    show(network)
    assert sorted(sizes(Path(folder))) == sorted(sizes(Path("audio")) * copies)


@pytest.mark.usefixtures("work")
def test_python_and_the_command_share_cells(command):
    sql = "SELECT id, vad(decode_audio(audio)) AS heard FROM manifest"
    built = wavefeed.build("audio", "heard.lance", sql=sql, models={"vad": Path("marblenet")})
    assert built["computed"] == 4
    command("build", "audio", "other.lance", "--sql", sql, "--model", "vad=marblenet")
    shutil.move("marblenet", "moved")
    assert wavefeed.build("other.lance", models={"vad": "moved"})["computed"] == 0

    source = pickle.loads(pickle.dumps(wavefeed.open("audio", models={"vad": "moved"})))
    stored = wavefeed.open("heard.lance").sql("SELECT id, heard FROM clips ORDER BY id")
    assert source.sql(f"{sql} ORDER BY id").to_pylist() == stored.to_pylist()

    with pytest.raises(ValueError, match=r"marblenet: there is no model\.safetensors"):
        wavefeed.open("audio", models={"vad": "marblenet"})
    with pytest.raises(TypeError, match="maps names"):
        wavefeed.open("audio", models=["moved"])
