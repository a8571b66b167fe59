"""Fixtures for all Python tests: the real command, and speech made with espeak-ng."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pexpect
import pytest
import soundfile
from playwright.sync_api import sync_playwright

# A shell starts a background job with Ctrl-C ignored, which the processes under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

VOICES = ["m1", "m3", "f2", "f4"]
WORDS = ["north", "river", "seven", "yellow", "garden", "window", "music", "paper", "stone"]
CLIPS = 45

RECIPE = """
SELECT id, speaker, text, number, wave, log_mel(wave) AS mel
FROM (SELECT *, resample(decode_audio(audio), 16000) AS wave FROM manifest)
"""


def run(*arguments, check=True, **options):
    """Runs a program. The time limit turns a hang into a failure."""
    done = subprocess.run(
        list(map(str, arguments)), capture_output=True, text=True, timeout=600, **options
    )
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


@pytest.fixture(scope="session")
def binary():
    """The `wavefeed` binary under test."""
    assert "WAVEFEED" in os.environ, "set WAVEFEED to the binary's path, or run `make test`"
    return Path(os.environ["WAVEFEED"]).resolve()


@pytest.fixture(scope="session")
def command(binary):
    """Runs the binary: `command("sql", dataset, query).stdout`. It must succeed, unless
    `check=False`."""
    return lambda *arguments, **options: run(binary, *arguments, **options)


@pytest.fixture
def terminal(binary, tmp_path):
    """Starts the binary on a pseudo-terminal, with these variables and a home of its own."""
    children = []

    def start(*arguments, **variables):
        env = {"HOME": str(tmp_path), "TERM": "xterm", **variables}
        options = {"env": env, "encoding": "utf-8", "timeout": 120, "dimensions": (50, 200)}
        children.append(pexpect.spawn(str(binary), list(map(str, arguments)), **options))
        return children[-1]

    yield start
    for child in children:
        child.close(force=True)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "install chromium, or run `make test`"
    with sync_playwright() as playwright:
        # Chromium refuses to sandbox itself as root.
        yield playwright.chromium.launch(
            executable_path=chromium, chromium_sandbox=os.geteuid() != 0, timeout=600_000
        )


@pytest.fixture(scope="session")
def python():
    """Runs a new interpreter with the given arguments."""
    return lambda *arguments, **options: run(sys.executable, *arguments, **options)


@pytest.fixture(scope="session")
def script(python):
    """Runs source code in a new interpreter, and gives what it printed."""
    return lambda code, *arguments: python("-c", textwrap.dedent(code), *arguments).stdout


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    """The manifest's rows: mono WAV files at 22,050 Hz, of one to five words each."""
    folder = tmp_path_factory.mktemp("speech")
    words = itertools.cycle(WORDS)
    rows = []
    for number in range(CLIPS):
        voice = VOICES[number % len(VOICES)]
        text = " ".join(itertools.islice(words, 1 + number % 5))
        path = folder / f"clip{number:02}.wav"
        run("espeak-ng", "-v", f"en+{voice}", "-s", 150 + number, "-w", path, text)
        rows.append(
            {
                "id": path.stem,
                "audio_filepath": str(path),
                "duration": soundfile.info(path).duration,
                "text": text,
                "speaker": voice,
                "number": number,
            }
        )
    return rows


@pytest.fixture(scope="session")
def manifest(clips):
    """A NeMo manifest of `clips`, beside their audio."""
    path = Path(clips[0]["audio_filepath"]).with_name("manifest.jsonl")
    path.write_text("".join(json.dumps(row) + "\n" for row in clips))
    return path


@pytest.fixture(scope="session")
def dataset(command, manifest, tmp_path_factory):
    """The path of a dataset built from `manifest` by `RECIPE`. Tests only read it."""
    path = tmp_path_factory.mktemp("dataset") / "speech.lance"
    command("build", manifest, path, "--sql", RECIPE)
    return path
