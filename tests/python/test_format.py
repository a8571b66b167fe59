"""Stock pylance reads a dataset with the lines that the manual gives."""

import io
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
       quantize(wave, 'flac') AS flac, quantize(gain(wave, 40), 'flac') AS loud_flac,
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
        np.testing.assert_array_equal(read(path, "flac", row), samples[:, None, None])


@pytest.mark.parametrize("column", ["pcm", "loud_flac", "half", "log_bytes", "linear_bytes"])
def test_quantized_values_are_those_that_a_feed_gives(read, path, column):
    feed = wavefeed.open(path).feed(f"SELECT {column} FROM clips", batch_size=1, shuffle=False)
    assert len(feed) == 4
    for row, batch in enumerate(feed):
        values = read(path, column, row).squeeze()
        np.testing.assert_allclose(values, batch[column][0], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("rate", "channels", "seconds"), [(44_100, 2, 3), (250_001, 1, 1), (1000, 1, 1801)]
)
def test_flac_is_a_file_about_as_small_as_libflac_s(command, tmp_path, rate, channels, seconds):
    """The longest recording is streamed into its pack."""
    noise = np.random.default_rng(0).normal(0, 200, (rate * seconds + 15, channels))
    low = np.apply_along_axis(np.convolve, 0, noise, np.hanning(16), "valid").astype(np.int16)
    source, path = tmp_path / "audio" / "a.flac", tmp_path / "a.lance"
    source.parent.mkdir()
    soundfile.write(source, low, 48_000 if rate > 65_535 else rate)
    soundfile.write(source.with_suffix(".wav"), low, rate)
    recipe = (
        "SELECT id, quantize(decode_audio(audio), 'flac') AS x FROM manifest WHERE id = 'a.wav'"
    )
    command("build", source.parent, path, "--sql", recipe)

    blob = lance.dataset(path).take_blobs("x", indices=[0])[0].read()
    samples, found_rate = soundfile.read(io.BytesIO(blob), dtype="int16", always_2d=True)
    np.testing.assert_array_equal(samples, low)
    assert found_rate == rate
    stored = sum(pack.stat().st_size for pack in (path / "_blobs").iterdir())
    assert stored <= 1.1 * source.stat().st_size


def test_the_frozen_datasets_of_every_format_are_read(read):
    for fixture, column in [("release-0.1.0", "pcm"), ("format-2", "pcm"), ("format-2", "flac")]:
        folder = Path(__file__).parents[1] / "fixtures" / fixture
        path = str(folder / "clips.lance")
        row = lance.dataset(path).to_table(columns=["id"])["id"].to_pylist().index("c2")
        samples, _ = soundfile.read(folder / "audio" / "c2.wav")
        np.testing.assert_array_equal(read(path, column, row)[:, 0, 0], samples)
