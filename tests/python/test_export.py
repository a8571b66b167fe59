"""Each export is read back by its format's own library, and by wavefeed."""

import io
import json
import os
import shutil
import subprocess
from pathlib import Path

import datasets
import kaldi_native_io as kaldi
import lhotse
import lhotse.kaldi
import numpy as np
import pyarrow.parquet
import pytest
import soundfile
import webdataset
from lhotse.utils import fastcopy

import wavefeed
from wavefeed import Tensor

FORMATS = ["nemo", "lhotse", "kaldi", "webdataset", "parquet"]
RATE = 16_000

IDS = ["../up", "/root", "..", "a/b", "a_b", "A/B", "a.b.wav", "a.b", "a b", "-rf", "$(x) |", "007"]
IDS += ["é" * 300, "x" + "é" * 300]
TEXTS = ["plain words", 'a "quote" \\ and é 漢', " two\nlines\tand a tab ", "12", None]
SPEAKERS = ["ann", "ann-b", "Ann Lee", "Ann_Lee", "ann!", "12", None]
SPLITS = ["train", "train", "dev-clean", "../Train"]

# Each row is a segment, so a reader that applied its times to the exported file would go wrong.
ROWS = [
    {
        "id": name,
        "text": TEXTS[number % len(TEXTS)],
        "speaker": SPEAKERS[number % len(SPEAKERS)],
        "split": SPLITS[number % len(SPLITS)],
        "number": number,
        "offset": (1000 + number) / RATE,
        "duration": (4001 + 7 * number) / RATE,
    }
    for number, name in enumerate(IDS)
]
RECORDING = np.float32(np.random.default_rng(0).integers(-9000, 9000, RATE) / 32768)
SAMPLES = [RECORDING[1000 + number :][: 4001 + 7 * number] for number in range(len(ROWS))]
LABELS = {"train": "train", "dev-clean": "dev_clean", "../Train": "train_2"}

RECIPE = """
SELECT *, log_mel(wave) AS mel
FROM (SELECT * EXCEPT (audio), quantize(decode_audio(audio), 'i16') AS wave FROM manifest)
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    soundfile.write(folder / "all.wav", RECORDING, RATE, "PCM_16")
    lines = [json.dumps(row | {"audio_filepath": "all.wav"}) + "\n" for row in ROWS]
    (folder / "rows.jsonl").write_text("".join(lines))
    return folder / "rows.jsonl"


@pytest.fixture(scope="module")
def stored(command, source):
    command("build", source, source.with_name("rows.lance"), "--sql", RECIPE)
    return source.with_name("rows.lance")


@pytest.fixture(scope="module")
def mels(stored):
    table = wavefeed.open(stored).sql("SELECT to_list(mel) AS mel FROM clips ORDER BY number")
    return [np.float32(mel) for mel in table["mel"].to_pylist()]


@pytest.fixture
def export(command, stored, tmp_path):
    """Exports to a folder whose name a shell would split and expand, and gives that folder."""

    def run(format, *options, of=stored):
        out = tmp_path / "it's $HOME; out"
        run.said = command("export", of, out, "--format", format, *options).stderr
        return out

    return run


@pytest.fixture
def rows_of(command):
    return lambda out, query: json.loads(command("sql", out, query, "--json").stdout)["rows"]


def read(file):
    file = io.BytesIO(file) if isinstance(file, bytes) else file
    return soundfile.read(file, dtype="float32")[0]


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def kaldi_list(path):
    return dict(line.split(" ", 1) for line in path.read_text().splitlines())


def samples_in(shards):
    return list(webdataset.WebDataset(sorted(map(str, shards)), shardshuffle=False))


def on_one_line(text):
    return text and text.replace("\n", " ").replace("\t", " ").strip()


def check(found, mels):
    """Compares `(number, id, text, speaker, split's label, samples, mel)` with the rows."""
    found = sorted(found, key=lambda row: row[0])
    assert [row[:5] for row in found] == [
        (row["number"], row["id"], row["text"], row["speaker"], LABELS[row["split"]])
        for row in ROWS
    ]
    for number, *_, samples, mel in found:
        np.testing.assert_array_equal(samples, SAMPLES[number], strict=True)
        np.testing.assert_array_equal(mel, mels[number], strict=True)


def valid_cuts(path):
    cuts = lhotse.load_manifest(path)
    lhotse.validate(cuts)
    # With `read_data`, Lhotse refuses every custom array: it compares a tuple with a list.
    lhotse.validate(lhotse.CutSet([fastcopy(cut, custom=None) for cut in cuts]), read_data=True)
    return cuts


def test_lhotse_reads_its_cuts(export, mels):
    out, found = export("lhotse"), []
    for label in LABELS.values():
        for cut in valid_cuts(out / f"cuts_{label}.jsonl.gz"):
            (it,) = cut.supervisions
            sound, mel = cut.load_audio()[0], cut.load_mel()
            assert cut.mel.shape == list(mel.shape)
            found.append((cut.number, cut.id, it.text, it.speaker, label, sound, mel))
    check(found, mels)


def test_webdataset_reads_its_shards(export, mels):
    out, found = export("webdataset", "--shard-bytes", 40_000), []
    assert len(list(out.glob("train-*.tar"))) > 1
    for label in LABELS.values():
        for sample in samples_in(out.glob(f"{label}-*.tar")):
            it, text = json.loads(sample["json"]), sample.get("txt")
            labels = (it["number"], it["id"], text and text.decode(), it.get("speaker"), label)
            found.append((*labels, read(sample["flac"]), np.load(io.BytesIO(sample["mel.npy"]))))
    check(found, mels)


def test_datasets_reads_its_parquet(export, mels, tmp_path):
    out, found = export("parquet", "--shard-bytes", 40_000), []
    assert len(list(out.glob("data/train-*-of-*.parquet"))) > 1
    # `datasets` takes `$HOME` in a path for a variable, and the files can be moved.
    out = out.rename(tmp_path / "moved")
    for label, rows in datasets.load_dataset(str(out), cache_dir=tmp_path / "cache").items():
        for it in rows:
            assert it["audio"]["sampling_rate"] == RATE
            labels = (it["number"], it["id"], it["text"], it["speaker"], label)
            found.append((*labels, it["audio"]["array"], np.float32(it["mel"])))
    check(found, mels)


def test_a_nemo_manifest_lists_whole_files_beside_it(export, mels, tmp_path):
    out, found = export("nemo").rename(tmp_path / "moved"), []
    for label in LABELS.values():
        for it in lines(out / f"{label}.jsonl"):
            # NeMo reads from `offset`, and truncates the duration to samples.
            assert "offset" not in it
            assert it["offset_original"] == ROWS[it["number"]]["offset"]
            sound = read(out / it["audio_filepath"])[: int(it["duration"] * RATE)]
            labels = (it["number"], it["id"], it.get("text"), it.get("speaker"), label)
            found.append((*labels, sound, np.load(out / it["mel"])))
    check(found, mels)

    files = [path for path in tmp_path.rglob("*.flac") if path.parent == out / "audio/0000"]
    assert len({path.name.lower() for path in files}) == len(ROWS)
    assert list(tmp_path.iterdir()) == [out]
    # The reference decoder checks each frame, and the checksum of all samples.
    subprocess.run(["flac", "--test", "--silent", "--warnings-as-errors", *files], check=True)


@pytest.mark.parametrize("codec", ["flac", "wav"])
def test_kaldis_own_readers_take_a_data_folder(export, mels, codec):
    out, found = export("kaldi", "--codec", codec), []
    assert "became spaces" in export.said
    for folder in (out / label for label in LABELS.values()):
        # What Kaldi's validate_data_dir.sh asks of the order.
        for command in [["-k2", folder / "utt2spk"], *(["-u", it] for it in folder.iterdir())]:
            subprocess.run(["sort", "-c", *command], check=True, env=os.environ | {"LC_ALL": "C"})
        groups = kaldi_list(folder / "spk2utt").items()
        pairs = [(key, speaker) for speaker, keys in groups for key in keys.split()]
        assert pairs == list(kaldi_list(folder / "utt2spk").items())

        texts, numbers = kaldi_list(folder / "text"), kaldi_list(folder / "utt2number")
        waves, feats = kaldi_list(folder / "wav.scp"), kaldi_list(folder / "feats.scp")
        for key, _ in pairs:
            found.append(number := int(numbers[key]))
            wave = kaldi.read_wave(waves[key])
            np.testing.assert_array_equal(wave.data.numpy()[0] / 32768, SAMPLES[number])
            np.testing.assert_array_equal(kaldi.FloatMatrix.read(feats[key]).numpy(), mels[number])
            assert texts.get(key) == on_one_line(ROWS[number]["text"])
    assert sorted(found) == list(range(len(ROWS)))


def test_kaldis_keys_are_the_ids_unless_speakers_must_come_first(command, dataset, clips, tmp_path):
    def keys(name, columns):
        query = f"SELECT {columns}, text, quantize(wave, 'i16') FROM clips"
        command("export", dataset, tmp_path / name, "--format", "kaldi", "--sql", query)
        _, supervisions, _ = lhotse.kaldi.load_kaldi_data_dir(tmp_path / name, RATE)
        return {it.id: (it.speaker, it.text) for it in supervisions}

    assert keys("a", "id") == {it["id"]: (it["id"], it["text"]) for it in clips}
    expected = {f"{it['speaker']}-{it['id']}": (it["speaker"], it["text"]) for it in clips}
    assert keys("b", "id, speaker") == expected
    assert keys("c", "speaker || '-' || id AS id, speaker") == expected


@pytest.mark.parametrize("is_built", [True, False], ids=["waveforms", "references"])
@pytest.mark.parametrize("format", FORMATS)
def test_wavefeed_reads_its_export(export, rows_of, stored, source, format, is_built):
    out = export(format, of=stored if is_built else source)
    query = "SELECT id, text, speaker, split, to_list(decode_audio(audio)) AS samples FROM manifest"
    found = {row["id"]: row for row in rows_of(out, query)}
    assert sorted(found) == sorted(IDS)
    for row, samples in zip(ROWS, SAMPLES, strict=True):
        back, text = found[row["id"]], row["text"]
        assert back["text"] == (on_one_line(text) if format == "kaldi" else text)
        assert (back["speaker"], back["split"]) == (row["speaker"], row["split"])
        np.testing.assert_array_equal(np.float32(back["samples"]), samples)


@pytest.mark.parametrize("format", FORMATS)
def test_rows_without_a_split_an_id_or_a_speaker_gain_none(export, command, rows_of, format):
    out = export(format, "--sql", "SELECT wave FROM clips LIMIT 2")
    rows = rows_of(out, "SELECT * FROM manifest")
    assert [(row["split"], row.get("speaker")) for row in rows] == [(None, None)] * 2
    command("build", out, out.with_name("again.lance"), "--recipe", "waveform")


def test_no_sample_is_clipped_and_rounding_is_told(export, tmp_path):
    rng = np.random.default_rng(1)
    given = {
        "16": (rng.integers(-(2**15), 2**15, (5000, 2)) / 2**15, RATE, "FLAC PCM_16"),
        "24": (rng.integers(-(2**22), 2**22, 5000) / 2**23, 44_100, "FLAC PCM_24"),
        "float": (np.append(rng.normal(0, 0.1, 5000), [1, -1]), RATE, "FLAC PCM_24"),
        "loud": (rng.normal(0, 1, 5000), RATE, "WAVEX FLOAT"),
        "wide": (rng.integers(-99, 99, (500, 9)) / 2**15, RATE, "WAVEX PCM_16"),
        "fast": (rng.integers(-99, 99, 500) / 2**15, 192_000, "WAV PCM_16"),
    }
    (folder := tmp_path / "given").mkdir()
    for name, (samples, rate, _) in given.items():
        soundfile.write(folder / f"{name}.wav", samples, rate, "FLOAT")

    out = export("nemo", of=folder)
    assert "24 bits (sounds: 1)" in export.said
    assert "as WAV (sounds: 3)" in export.said
    for name, (samples, rate, kind) in given.items():
        (path,) = out.glob(f"audio/0000/{name}.*")
        info = soundfile.info(path)
        assert (f"{info.format} {info.subtype}", info.samplerate) == (kind, rate)
        tolerance = 2.0**-23 if name == "float" else 0
        np.testing.assert_allclose(read(path), np.float32(samples), rtol=0, atol=tolerance)

    shutil.rmtree(out)
    export("nemo", "--codec", "wav", of=folder)
    assert "warning" not in export.said
    for name, (samples, _, _) in given.items():
        np.testing.assert_array_equal(read(out / f"audio/0000/{name}.wav"), np.float32(samples))


@pytest.mark.parametrize(("rate", "coded"), [(16_000, 16_000), (22_050, 24_000), (48_000, 48_000)])
def test_opus_keeps_the_length_and_the_timing(export, rows_of, tmp_path, rate, coded):
    def tones(rate):
        return 0.3 * np.sin(2 * np.pi * np.outer(np.arange(rate * 3 // 2) / rate, [300, 440]))

    soundfile.write(tmp_path / "tones.wav", tones(rate), rate, "FLOAT")
    out = export("lhotse", "--codec", "opus", of=tmp_path / "tones.wav")
    (cut,), (path,) = lhotse.load_manifest(out / "cuts.jsonl.gz"), out.rglob("*.opus")
    (row,) = rows_of(out, "SELECT to_list(decode_audio(audio)) AS samples FROM manifest")
    assert cut.sampling_rate == coded
    assert path.stat().st_size < 40_000
    for samples in [cut.load_audio().T, read(path), np.array(row["samples"])]:
        assert samples.shape == tones(coded).shape
        assert np.std(samples - tones(coded)) < 0.02


def test_kaldi_reads_opus_through_a_command(export, rows_of):
    out = export("kaldi", "--codec", "opus", "--sql", "SELECT wave FROM clips LIMIT 1")
    wave = kaldi.read_wave(kaldi_list(out / "wav.scp")["1"])
    assert (wave.sample_freq, wave.data.shape) == (RATE, (1, len(SAMPLES[0])))
    assert rows_of(out, "SELECT frames(decode_audio(audio)) AS n FROM manifest") == [{"n": 4001}]


# `noisy` is longer than the main sound, and null in the first row. `never` is always null.
PAIRS = """
SELECT id, wave AS clean, CASE WHEN number > 0 THEN pad(wave, 8000) END AS noisy,
       CASE WHEN number < 0 THEN mel END AS never
FROM clips WHERE number < 2
"""
NOISY = np.pad(SAMPLES[1], (0, 8000 - len(SAMPLES[1])))


@pytest.mark.parametrize("format", ["nemo", "webdataset", "parquet"])
def test_several_sounds_and_nulls_come_back(export, rows_of, format):
    out = export(format, "--sql", PAIRS)
    query = "SELECT to_list(decode_audio({})) AS x FROM manifest WHERE id = '/root'"
    for column, samples in [("audio", SAMPLES[1]), ("noisy", NOISY)]:
        (row,) = rows_of(out, query.format(column))
        np.testing.assert_array_equal(np.float32(row["x"]), samples)
    if format == "parquet":
        table = pyarrow.parquet.read_table(out / "data")
        assert table.column_names == ["id", "clean", "noisy", "never"]
        assert [column.null_count for column in table.columns] == [0, 0, 1, 2]


def test_lhotse_and_kaldi_get_several_sounds(export):
    out = export("lhotse", "--sql", PAIRS)
    first, second = lhotse.load_manifest(out / "cuts.jsonl.gz")
    assert not first.has_custom("noisy")
    np.testing.assert_array_equal(second.load_noisy()[0], NOISY)

    shutil.rmtree(out)
    (noisy,) = kaldi_list(export("kaldi", "--sql", PAIRS) / "noisy.scp").values()
    np.testing.assert_array_equal(kaldi.read_wave(noisy).data.numpy()[0] / 32768, NOISY)


# Floats cannot hold the last one.
TOKENS = np.int32([[1, -2], [3, 4], [5, 2**24 + 1]])


@wavefeed.function
def codes(wave: Tensor) -> Tensor:
    return Tensor(TOKENS, rate=RATE, hop=320)


@wavefeed.function
def units(wave: Tensor) -> Tensor:
    return Tensor(TOKENS[:, 1], rate=RATE, hop=320)


@pytest.mark.parametrize("format", FORMATS)
def test_features_and_tokens_alone_are_arrays(stored, mels, tmp_path, format):
    query = "SELECT mel, codes(wave) AS codes, units(wave) AS units FROM clips LIMIT 1"
    data, out = wavefeed.open(stored, functions=[codes, units]), tmp_path / "out"
    report = data.export(out, format=format, sql=query)
    assert (report["rows"], report["seconds"]) == (1, pytest.approx(len(mels[0]) / 100))

    names, (path,) = ["mel", "codes", "units"], (out / file for file in report["files"])
    if format == "nemo":
        found = [np.load(out / lines(path)[0][name]) for name in names]
    elif format == "lhotse":
        (cut,) = valid_cuts(path)
        found = [cut.load_features(), cut.load_codes(), cut.load_units()]
    elif format == "kaldi":
        readers = {
            "feats": kaldi.SequentialFloatMatrixReader,
            "codes": kaldi.SequentialDoubleMatrixReader,
            "units": kaldi.SequentialInt32VectorReader,
        }
        found = [
            [np.array(value) for _, value in reader(f"scp:{out}/{name}.scp")].pop()
            for name, reader in readers.items()
        ]
    elif format == "webdataset":
        (sample,) = samples_in([path])
        found = [np.load(io.BytesIO(sample[f"{name}.npy"])) for name in names]
    else:
        found = [np.array(it[0].as_py()) for it in pyarrow.parquet.read_table(path).columns]
    for array, expected in zip(found, [mels[0], TOKENS, TOKENS[:, 1]], strict=True):
        np.testing.assert_array_equal(array, expected)
    assert format == "kaldi" or found[1].dtype.kind == "i"


def test_python_warns_and_raises(stored, tmp_path):
    data = wavefeed.open(stored)
    with pytest.warns(UserWarning, match="24 bits"):
        report = data.export(tmp_path, format="nemo", sql="SELECT gain(wave, -1) FROM clips")
    assert (report["rounded"], report["files"]) == (len(ROWS), ["manifest.jsonl"])
    with pytest.raises(wavefeed.ExportError, match="exists"):
        data.export(tmp_path, format="nemo")
    with pytest.raises(wavefeed.QueryError, match="no column `wav`"):
        data.export(tmp_path / "new", format="nemo", sql="SELECT wav FROM clips")
    with pytest.raises(ValueError, match="codec: use flac, wav or opus"):
        data.export(tmp_path / "new", format="nemo", codec="mp3")
    with pytest.raises(wavefeed.ExportError, match="local disk"):
        data.export(Path("s3://bucket/out"), format="nemo")
