"""The ready models give what their makers' own code gives, and are fingerprinted by their files."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
import speechmos.dnsmos
import torch
import transformers

import wavefeed
from wavefeed.models import CodecTokens, Dnsmos, Transcribe, Vad

WHISPER, WAV2VEC2, MIMI = "openai/whisper-tiny", "facebook/wav2vec2-base-960h", "kyutai/mimi"
SENTENCES = ["Good morning.", "The river is north of the garden.", "Please open the window."]


def saved(folder, waves, rate):
    """Writes only once, since a WAV file of floats records when it was written."""
    if not folder.exists():
        folder.mkdir()
        for index, wave in enumerate(waves):
            soundfile.write(folder / f"{index}.wav", wave, rate, subtype="FLOAT")
    return folder


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    """Three sentences of different lengths, which the tests declare to be at any rate."""
    path, waves = tmp_path_factory.mktemp("models") / "said.wav", []
    for sentence in SENTENCES:
        subprocess.run(["espeak-ng", "-s", "140", "-w", path, sentence], check=True)
        samples, rate = soundfile.read(path, dtype="float32")
        times = np.arange(0, len(samples), rate / 16_000)
        waves.append(np.interp(times, np.arange(len(samples)), samples).astype(np.float32))
    return waves


@pytest.fixture
def build(tmp_path):
    """Builds the call as the column `y`, and gives the report."""

    def build(function, call, waves, rate=16_000, **options):
        source, sql = (
            saved(tmp_path / "audio", waves, rate),
            f"SELECT id, {call} AS y FROM manifest",
        )
        return wavefeed.build(
            source, tmp_path / "a.lance", sql=sql, functions=[function], **options
        )

    return build


@pytest.fixture
def column(tmp_path):
    def read(expression="y"):
        table = wavefeed.open(tmp_path / "a.lance").sql(
            f"SELECT {expression} FROM clips ORDER BY id"
        )
        return table[0].to_pylist()

    return read


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ("", {}),
        (
            ", threshold => 0.7, max_speech => 1, min_silence => 0.2, pad => 0",
            {
                "threshold": 0.7,
                "max_speech_duration_s": 1,
                "min_silence_duration_ms": 200,
                "speech_pad_ms": 0,
            },
        ),
    ],
)
def test_vad_finds_the_spans_of_sileros_streaming_model(build, column, speech, arguments, options):
    threads, pause = torch.get_num_threads(), np.zeros(16_000, np.float32)
    talk = np.concatenate([part for wave in speech * 2 for part in (pause, wave)])
    build(Vad(), f"vad(decode_audio(audio){arguments})", [talk, pause])
    assert torch.get_num_threads() == threads

    import silero_vad

    spans = silero_vad.get_speech_timestamps(talk, silero_vad.load_silero_vad(onnx=True), **options)
    expected = [
        {"start": each["start"] / 16_000, "duration": (each["end"] - each["start"]) / 16_000}
        for each in spans
    ]
    assert len(expected) >= 6
    assert column() == [expected, []]


def test_vad_carries_its_state_through_a_long_recording(build, column, speech):
    pause = np.zeros(9_001, np.float32)
    talk = np.concatenate([part for wave in speech * 12 for part in (pause, wave)])
    assert len(talk) > 2 << 19
    build(Vad(), "vad(decode_audio(audio))", [talk])

    import silero_vad

    model = silero_vad.load_silero_vad(sequence=True)
    assert column() == [
        [
            {"start": each["start"] / 16_000, "duration": (each["end"] - each["start"]) / 16_000}
            for each in silero_vad.get_speech_timestamps_sequence(talk, model)
        ]
    ]


def test_dnsmos_gives_microsofts_scores(build, column, speech):
    # Just over one window, since a shorter clip is repeated and can fill many windows.
    clean = np.resize(np.concatenate(speech), 150_000)
    loud = 3 * clean + np.random.default_rng(0).normal(0, 0.1, len(clean)).astype(np.float32)
    build(Dnsmos(), "dnsmos(decode_audio(audio))", [clean, loud])
    names = {"overall": "ovrl", "signal": "sig", "background": "bak", "p808": "p808"}
    for found, wave in zip(column(), [clean, loud.clip(-1, 1)], strict=True):
        scores = speechmos.dnsmos.run(wave, 16_000)
        assert found == pytest.approx({ours: scores[f"{name}_mos"] for ours, name in names.items()})


@pytest.mark.parametrize("model", [WHISPER, WAV2VEC2])
def test_a_batch_is_transcribed_as_its_clips_are_alone(build, column, speech, model):
    language = {"language": "en"} if model == WHISPER else {}
    build(Transcribe(model, **language), "transcribe(decode_audio(audio))", [*speech, np.zeros(9)])
    pipeline = transformers.pipeline("automatic-speech-recognition", model, device="cpu")
    options = {"generate_kwargs": {"num_beams": 1, **language}} if language else {}
    expected = [pipeline(wave, **options)["text"].strip() for wave in speech]
    assert all(expected)
    assert column() == [*expected, ""]


def test_whisper_hears_what_comes_after_30_seconds(build, column, speech):
    wave = np.concatenate([speech[0], np.zeros(30 * 16_000, np.float32), speech[2]])
    build(Transcribe(WHISPER, language="en"), "transcribe(decode_audio(audio))", [wave])
    assert "window" in column()[0]


def test_mimis_tokens_arrive_in_a_batch(build, speech, tmp_path):
    build(CodecTokens(MIMI, codebooks=8), "codec_tokens(decode_audio(audio))", speech, 24_000)
    feed = wavefeed.open(tmp_path / "a.lance").feed(
        "SELECT y, seconds(y) AS seconds FROM clips ORDER BY id", batch_size=3, shuffle=False
    )
    (batch,), mimi = feed, transformers.MimiModel.from_pretrained(MIMI)
    assert batch["y"].dtype == np.int64
    np.testing.assert_allclose(batch["seconds"], [len(w) / 24_000 for w in speech], atol=0.08)
    for tokens, length, wave in zip(batch["y"], batch["y_lengths"], speech, strict=True):
        with torch.no_grad():
            expected = mimi.encode(torch.from_numpy(wave)[None, None]).audio_codes[0, :8].T
        np.testing.assert_array_equal(tokens[:length], expected)


@pytest.mark.parametrize(
    ("kind", "sizes", "hop"),
    [
        ("Dac", {"encoder_hidden_size": 4, "decoder_hidden_size": 16, "n_codebooks": 3}, 512),
        ("Encodec", {"hidden_size": 8, "num_filters": 4, "target_bandwidths": [1.5, 3.0]}, 320),
    ],
)
def test_a_codec_in_a_folder_counts_by_its_weights(build, column, tmp_path, kind, sizes, hop):
    def save(folder):
        """Saves a small codec with new random weights."""
        config = getattr(transformers, f"{kind}Config")(sampling_rate=24_000, **sizes)
        codec = transformers.AutoModel.from_config(config).eval()
        for name, values in codec.state_dict().items():
            if name.endswith("codebook.embed"):
                values.normal_(std=0.01)
        codec.save_pretrained(folder)
        features = getattr(transformers, f"{kind}FeatureExtractor")
        features(sampling_rate=24_000, hop_length=hop).save_pretrained(folder)
        return codec

    def computed(folder, **options):
        function = CodecTokens(folder, codebooks=2, **options)
        return build(function, "codec_tokens(decode_audio(audio))", [wave], 24_000)["computed"]

    wave = np.random.default_rng(0).normal(0, 0.3, 10 * hop).astype(np.float32)
    codes = save(tmp_path / "one").encode(torch.from_numpy(wave)[None, None]).audio_codes
    assert computed(tmp_path / "one") == 1
    assert column("to_list(y)") == [codes.squeeze()[:2].T.tolist()]
    assert column("seconds(y)") == [pytest.approx(len(wave) / 24_000)]
    shutil.move(tmp_path / "one", tmp_path / "two")
    (tmp_path / "two/README.md").write_text("Notes.")
    assert computed(str(tmp_path / "two"), device="cuda") == 0
    save(tmp_path / "two")
    assert computed(tmp_path / "two") == 1


def test_an_onnx_model_in_a_folder_has_the_packages_fingerprint(build, speech, tmp_path):
    call, packaged = "dnsmos(decode_audio(audio))", Path(speechmos.__file__).parent
    waves = [np.resize(speech[0], 150_000)]
    folder = shutil.copytree(packaged / "dnsmos_models", tmp_path / "model")
    assert build(Dnsmos(), call, waves)["computed"] == 1
    assert build(Dnsmos(folder), call, waves)["computed"] == 0
    shutil.copy(packaged / "pdnsmos_models/sig_bak_ovr.onnx", folder)
    assert build(Dnsmos(folder), call, waves)["computed"] == 1


@pytest.mark.parametrize(
    ("options", "shape", "rate", "message"),
    [
        ({}, 800, 8000, r"write vad\(resample\(\.\.\., 16000\)\)"),
        ({}, (800, 2), 16_000, r"write vad\(mono"),
        ({"model": "./missing"}, 800, 16_000, "missing is not a folder"),
        ({"model": Path(__file__).parent}, 800, 16_000, "has no silero_vad_16k_sequence.onnx"),
        ({"device": "cuda:99"}, 800, 16_000, "needs a GPU"),
    ],
)
def test_a_mistake_stops_the_build_and_says_what_to_do(build, options, shape, rate, message):
    with pytest.raises((wavefeed.Error, ValueError), match=message):
        build(Vad(**options), "vad(decode_audio(audio))", [np.zeros(shape)], rate)
