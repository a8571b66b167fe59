"""Stock pylance reads a dataset with the lines that the manual gives."""

import re
from pathlib import Path

import lance
import numpy as np
import pytest
import soundfile

import wavefeed

MANUAL = Path(__file__).parents[2] / "docs" / "format.md"

RECIPE = """
SELECT id, text, wave, quantize(wave, 'i16') AS pcm, quantize(log_mel(wave), 'f16') AS half,
       quantize(log_mel(wave), 'u8') AS log_bytes, quantize(spectrogram(wave), 'u8') AS linear_bytes
FROM (SELECT *, decode_audio(audio) AS wave FROM manifest WHERE number < 4)
"""


@pytest.fixture(scope="module")
def read():
    (code,) = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    names = {}
    exec(code, names)
    return names["read"]


@pytest.fixture(scope="module")
def path(command, manifest, tmp_path_factory):
    path = tmp_path_factory.mktemp("format") / "a.lance"
    command("build", manifest, path, "--sql", RECIPE)
    return str(path)


def test_plain_columns_and_samples_are_those_of_the_source(read, path, clips):
    rows = lance.dataset(path).to_table(columns=["id", "text"]).to_pylist()
    assert rows == [{"id": clip["id"], "text": clip["text"]} for clip in clips[:4]]
    for row, clip in enumerate(clips[:4]):
        samples, _ = soundfile.read(clip["audio_filepath"])
        np.testing.assert_array_equal(read(path, "wave", row), samples[:, None, None])


@pytest.mark.parametrize("column", ["pcm", "half", "log_bytes", "linear_bytes"])
def test_quantized_values_are_those_that_a_feed_gives(read, path, column):
    feed = wavefeed.open(path).feed(f"SELECT {column} FROM clips", batch_size=1, shuffle=False)
    assert len(feed) == 4
    for row, batch in enumerate(feed):
        values = read(path, column, row).squeeze()
        np.testing.assert_allclose(values, batch[column][0], rtol=1e-4, atol=1e-5)
