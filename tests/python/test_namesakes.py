"""Features agree with the libraries that they are named after, in shape and in value."""

import json
from functools import cache, partial
from pathlib import Path

import librosa
import numpy as np
import pyloudnorm
import pytest
import python_speech_features
import soundfile
import torch
import transformers

from bench import namesakes
from bench.accuracy import differences, write_clips
from bench.namesakes import NAMESAKES, Namesake


def deep_speaker(x, rate):
    bands = python_speech_features.fbank(x, rate, nfilt=64)[0]
    return (bands - bands.mean(axis=1, keepdims=True)) / bands.std(axis=1, keepdims=True)


OVERRIDES = [
    Namesake(
        "log_mel(x, fmax => 3800, n_fft => 301, window => 'hamming', window_length => 250, "
        "hop => 75, power => 1.5, n_mels => 23, fmin => 60)",
        "torchaudio",
        partial(
            namesakes.torchaudio_log_mel,
            n_fft=301,
            win_length=250,
            hop_length=75,
            window_fn=torch.hamming_window,
            power=1.5,
            n_mels=23,
            f_min=60,
            f_max=3800,
        ),
        rate=8000,
        bound=5e-3,
    ),
    Namesake(
        "log_mel(x, n_fft => 512, window_length => 400, window => 'blackman', center => false)",
        "torchaudio",
        partial(
            namesakes.torchaudio_log_mel,
            n_fft=512,
            win_length=400,
            window_fn=torch.blackman_window,
            center=False,
        ),
        bound=5e-3,
    ),
    Namesake("mfcc(x, n_mfcc => 40)", "torchaudio", namesakes.torchaudio_mfcc, 11025, 5e-3),
    Namesake("log_mel(x, 'kaldi')", "torchaudio", namesakes.kaldi_fbank, rate=8000),
    Namesake(
        "log_mel(x, preset => 'kaldi', center => true, window => 'hamming', fmax => 7600)",
        "torchaudio",
        partial(namesakes.kaldi_fbank, snip_edges=False, window_type="hamming", high_freq=7600),
    ),
    Namesake(
        "log_mel(x, preset => 'whisper', n_mels => 128)",
        "transformers",
        partial(namesakes.whisper_log_mel, n_mels=128),
    ),
    Namesake(
        "log_mel(x, preset => 'librosa', n_fft => 400, hop => 160, n_mels => 80)",
        "librosa",
        partial(namesakes.librosa_log_mel, n_fft=400, hop_length=160, n_mels=80),
    ),
    Namesake(
        "log_mel(x, preset => 'python_speech_features', n_fft => 1024)",
        "python_speech_features",
        partial(python_speech_features.logfbank, nfft=1024),
        rate=22050,
    ),
    Namesake(
        "cmvn(spectrogram(x, preset => 'python_speech_features', n_mels => 64), 'bins')",
        "python_speech_features",
        deep_speaker,
    ),
    Namesake(
        "loudness(mono(x))",
        "pyloudnorm",
        lambda x, rate: pyloudnorm.Meter(rate).integrated_loudness(x),
        rate=8000,
        bound=0.1,
    ),
    Namesake(
        "preemphasis(x)",
        "librosa",
        lambda x, rate: librosa.effects.preemphasis(x, zi=0),
        bound=1e-6,
    ),
]


@pytest.fixture(scope="module")
def speech(clips, tmp_path_factory):
    """From a rate to a folder of speech at that rate.

    Faint noise stands in for a room. Without it, the synthesiser's pauses are exact zeros, whose
    standardised values the references leave undefined.
    """
    root = tmp_path_factory.mktemp("namesakes")
    random = np.random.default_rng(0)
    sources = [root / Path(clip["audio_filepath"]).name for clip in clips[2:10]]
    for clip, source in zip(clips[2:10], sources, strict=True):
        samples, rate = soundfile.read(clip["audio_filepath"])
        soundfile.write(source, 0.7 * samples + random.normal(0, 3e-4, len(samples)), rate)
    return cache(lambda rate: write_clips(sources, rate, root / str(rate)))


@pytest.mark.parametrize("namesake", NAMESAKES + OVERRIDES, ids=lambda namesake: namesake.sql)
def test_speech_gives_the_same_frames_and_values(binary, speech, namesake):
    assert differences(binary, speech(namesake.rate), namesake).max() < namesake.bound


@pytest.mark.parametrize(
    "namesake", [n for n in NAMESAKES if n.sql.startswith("log_mel")], ids=lambda n: n.sql
)
def test_edges_and_digital_silence_are_the_same(binary, tmp_path, namesake):
    """Loud ends show the padding, and lengths around a hop's multiples and halves the count."""
    random = np.random.default_rng(1)
    for extra in [-1, 0, 1, 79, 80, 81, 255, 256]:
        samples = random.uniform(-0.5, 0.5, 7680 + extra)
        samples[2500:5500] = 0
        soundfile.write(tmp_path / f"{len(samples)}.wav", samples, namesake.rate)
    assert differences(binary, tmp_path, namesake).max() < namesake.bound


def test_the_whisper_recipe_pads_as_whisper_does(command, tmp_path):
    folder, dataset = tmp_path / "audio", tmp_path / "whisper.lance"
    folder.mkdir()
    random = np.random.default_rng(2)
    for length in [4000, 4121, 479_900]:
        soundfile.write(folder / f"{length}.wav", random.uniform(-0.5, 0.5, length), 16000)
    command("build", folder, dataset, "--recipe", "whisper")

    query = "SELECT id, to_list(pad(mel, 3000)) AS mel FROM clips"
    rows = command("sql", dataset, query, "--format", "jsonl").stdout.splitlines()
    assert len(rows) == 3
    extract = transformers.WhisperFeatureExtractor()
    for row in map(json.loads, rows):
        theirs = extract(soundfile.read(folder / row["id"])[0], sampling_rate=16000)
        # Half precision is the difference.
        np.testing.assert_allclose(row["mel"], theirs["input_features"][0].T, atol=1e-3)
