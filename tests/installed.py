"""An installed package builds, queries and feeds, from Python and through its command.

Run it with the Python of the environment to try. It needs only what the package depends on.
"""

import importlib.resources
import json
import shutil
import subprocess
import sys
import tempfile
import wave
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import wavefeed

RATE = 16_000
LOSSY = Path(__file__).parent / "fixtures/audio/lossy"
RECIPE = """
    SELECT id, decode_audio(audio) AS wave, log_mel(decode_audio(audio)) AS mel FROM manifest
"""


def command(*arguments):
    program = Path(sys.executable).with_name("wavefeed")
    return subprocess.check_output([program, *arguments], text=True)


def tone(band):
    """A second of 16-bit samples at the centre of one of 80 bands on the HTK mel scale."""
    hertz = 700 * ((1 + RATE / 2 / 700) ** ((band + 1) / 81) - 1)
    return (np.sin(2 * np.pi * hertz * np.arange(RATE) / RATE) * 16_000).astype("<i2")


def check_tones(folder):
    bands = {"low": 30, "middle": 50, "high": 70}
    for name, band in bands.items():
        with wave.open(str(folder / f"{name}.wav"), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes(tone(band).tobytes())
    manifest = folder / "tones.parquet"
    rows = {"id": list(bands), "path": [f"{name}.wav" for name in bands]}
    pq.write_table(pa.table(rows), manifest, compression="zstd")

    wavefeed.build(manifest, folder / "python.lance", sql=RECIPE, progress=False)
    command("build", manifest, folder / "command.lance", "--sql", RECIPE)
    for dataset in [folder / "python.lance", folder / "command.lance"]:
        query = "SELECT id FROM clips ORDER BY id"
        assert command("sql", dataset, query, "--format", "csv").split() == ["id", *sorted(bands)]
        assert json.loads(command("verify", dataset, "--json"))["payloads"] == 6

        data = wavefeed.open(dataset)
        assert data.sql(query)["id"].to_pylist() == sorted(bands)
        seen = []
        for batch in data.feed("SELECT id, wave, crop(mel, 10) AS mel FROM clips", batch_size=2):
            for name, samples, mel in zip(batch["id"], batch["wave"], batch["mel"], strict=True):
                np.testing.assert_array_equal(samples.ravel(), tone(bands[name]) / 32_768)
                assert mel.shape == (10, 80)
                assert mel.mean(axis=0).argmax() == bands[name]
                seen.append(name)
        assert sorted(seen) == sorted(bands)


def check_opus(folder):
    """libopus is C, which a wheel compiles in its own way. The level is libsndfile's."""
    (folder / "opus").mkdir()
    shutil.copy(LOSSY / "celt.opus", folder / "opus")
    recipe = "SELECT id, mono(decode_audio(audio)) AS wave FROM manifest"
    wavefeed.build(folder / "opus", folder / "opus.lance", sql=recipe, progress=False)
    (batch,) = wavefeed.open(folder / "opus.lance").feed("SELECT wave FROM clips", batch_size=1)
    np.testing.assert_allclose(np.sqrt(np.mean(batch["wave"] ** 2)), 0.0818, rtol=0.01)


if __name__ == "__main__":
    assert Path(wavefeed.__file__).is_relative_to(sys.prefix), "this is not the installed package"
    for name in ["py.typed", "_wavefeed.pyi"]:
        assert importlib.resources.files("wavefeed").joinpath(name).is_file()
    with tempfile.TemporaryDirectory() as scratch:
        check_tones(Path(scratch))
        check_opus(Path(scratch))
