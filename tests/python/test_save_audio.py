"""`wavefeed sql --save-audio`."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

SAMPLES = np.random.default_rng(0).integers(-30_000, 30_000, (800, 2)) / 32768
WAVE = "SELECT id, decode_audio(audio) AS wave FROM manifest"


@pytest.fixture
def save(command, tmp_path):
    """Runs a query in `work/` over one stereo clip under each id, and saves in `work/out/`."""
    soundfile.write(tmp_path / "clip.wav", SAMPLES, 8000, "PCM_16")
    (tmp_path / "work").mkdir()

    def run(query, *options, ids=("a",), check=True):
        rows = [json.dumps({"id": name, "audio_filepath": "clip.wav"}) + "\n" for name in ids]
        (tmp_path / "m.jsonl").write_text("".join(rows))
        arguments = ["sql", "../m.jsonl", query, "--save-audio", "out", *options]
        return command(*arguments, cwd=tmp_path / "work", check=check)

    return run


def test_samples_are_saved_exactly(save, tmp_path):
    query = f"SELECT id, quantize(wave, 'i16') AS pcm, gain(wave, 20) AS loud FROM ({WAVE})"
    rows = json.loads(save(query, "--json").stdout)["rows"]
    assert rows == [{"id": "a", "pcm": "out/a.pcm.wav", "loud": "out/a.loud.wav"}]

    pcm, loud = (tmp_path / "work" / rows[0][column] for column in ["pcm", "loud"])
    assert (soundfile.info(pcm).subtype, soundfile.info(pcm).samplerate) == ("PCM_16", 8000)
    np.testing.assert_array_equal(soundfile.read(pcm)[0], SAMPLES)
    np.testing.assert_allclose(soundfile.read(loud)[0], 10 * SAMPLES, rtol=1e-6)


def test_a_stored_waveform_is_saved_and_features_are_not(command, dataset, tmp_path):
    query = "SELECT wave, mel, to_list(wave) AS samples FROM clips LIMIT 1"
    done = command("sql", dataset, query, "--save-audio", tmp_path, "--json")
    (row,) = json.loads(done.stdout)["rows"]
    assert list(tmp_path.iterdir()) == [Path(row["wave"])] == [tmp_path / "1.wave.wav"]
    assert row["mel"].startswith("features")
    saved = soundfile.read(row["wave"], dtype="float32")[0]
    np.testing.assert_array_equal(saved, np.float32(row["samples"]))


def test_no_name_leaves_the_folder_or_takes_anothers_file(save, tmp_path):
    ids = ["../up", "../../clip.wav", str(tmp_path / "root"), "..", ".", "a/b", "a\\b", "a_b-2"]
    ids += ["A/B", "-rf", ".hidden", "nul\0", "\x1b[2J\n", "é" * 400, "x" + "é" * 400]
    save(WAVE, ids=ids)
    saved = list((tmp_path / "work/out").iterdir())
    assert len({path.name.lower() for path in saved}) == len(ids)
    assert all(path.name.isprintable() and path.name[0] not in ".-" for path in saved)
    others = {path.name for path in tmp_path.rglob("*") if path not in saved}
    assert others == {"clip.wav", "m.jsonl", "work", "out"}


def test_nothing_is_replaced_unasked_and_no_link_is_followed(save, tmp_path):
    mine, link = tmp_path / "mine", tmp_path / "work/out/a.wav"
    mine.write_text("my take")
    link.parent.mkdir()
    link.symlink_to(mine)
    done = save(WAVE, check=False)
    assert (done.returncode, "out/a.wav exists" in done.stderr) == (1, True)
    assert link.is_symlink()

    save(WAVE, "--overwrite")
    assert mine.read_text() == "my take"
    np.testing.assert_array_equal(soundfile.read(link)[0], SAMPLES)


def test_rows_past_the_end_of_a_printed_table_are_saved_too(save, tmp_path):
    save("SELECT decode_audio(segment(audio, 0, 0.001)) FROM manifest CROSS JOIN range(10020)")
    assert len(list((tmp_path / "work/out").iterdir())) == 10_020


def test_a_query_without_a_waveform_says_what_to_select(save):
    done = save("SELECT id, audio FROM manifest", check=False)
    assert (done.returncode, "decode_audio(audio)" in done.stderr) == (1, True)
