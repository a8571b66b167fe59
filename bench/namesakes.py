"""Pairs each preset of wavefeed with its namesake: the library call that it must agree with."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import lhotse
import librosa
import numpy as np
import pyloudnorm
import python_speech_features
import torch
import torchaudio
import transformers
from librosa.filters import mel as slaney_filters
from numpy.typing import NDArray
from torchaudio.compliance import kaldi

Samples = NDArray[np.float32]


@dataclass(frozen=True)
class Namesake:
    """A SQL expression over the waveform `x`, and the same computation in another library."""

    sql: str
    library: str
    reference: Callable[[Samples, int], Any]
    """Takes samples and their rate, and returns an array whose first axis is time."""
    rate: int = 16000
    bound: float = 1e-2


def torchaudio_log_mel(x: Samples, rate: int, **options: Any) -> Any:
    options = {"hop_length": 160, "n_mels": 80} | options
    mel = torchaudio.transforms.MelSpectrogram(rate, **options)(torch.from_numpy(x))
    return torch.log(mel + 1e-6).T


def torchaudio_mfcc(x: Samples, rate: int, n_mfcc: int = 40, **options: Any) -> Any:
    options = {"hop_length": 160, "n_mels": 80} | options
    mfcc = torchaudio.transforms.MFCC(rate, n_mfcc, log_mels=True, melkwargs=options)
    return mfcc(torch.from_numpy(x)).T


def torchaudio_magnitudes(x: Samples, rate: int) -> Any:
    stft = torchaudio.transforms.Spectrogram(4096, hop_length=1024, power=1, center=False)
    return stft(torch.from_numpy(x))[:1024].T


def kaldi_fbank(x: Samples, rate: int, **options: Any) -> Any:
    samples = torch.from_numpy(x)[None] * 32768
    return kaldi.fbank(samples, sample_frequency=rate, num_mel_bins=80, **options)


def kaldi_mfcc(x: Samples, rate: int) -> Any:
    return kaldi.mfcc(torch.from_numpy(x)[None] * 32768, sample_frequency=rate)


def whisper_log_mel(x: Samples, rate: int, n_mels: int = 80) -> Any:
    extract = transformers.WhisperFeatureExtractor(feature_size=n_mels)
    batch = extract(x, sampling_rate=rate, padding="longest", truncation=False)
    return batch["input_features"][0].T


def nemo_log_mel(x: Samples, rate: int) -> Any:
    """The port of NeMo's preprocessor in transformers, without the frames that are padding."""
    batch = transformers.ParakeetFeatureExtractor()(x, sampling_rate=rate, return_tensors="pt")
    return batch["input_features"][0][batch["attention_mask"][0].bool()]


def librosa_log_mel(x: Samples, rate: int, **options: Any) -> Any:
    return librosa.power_to_db(librosa.feature.melspectrogram(y=x, sr=rate, **options)).T


def hifigan_log_mel(x: Samples, rate: int) -> Any:
    """HiFi-GAN has no package, so this function follows its published steps and settings."""
    padded = torch.from_numpy(np.pad(x, 384, "reflect"))
    window = torch.hann_window(1024)
    bins = torch.stft(padded, 1024, 256, window=window, center=False, return_complex=True)
    filters = torch.from_numpy(slaney_filters(sr=rate, n_fft=1024, n_mels=80, fmax=8000))
    return (filters @ (bins.abs() ** 2 + 1e-9).sqrt()).clamp(min=1e-5).log().T


MARBLENET = {"n_mfcc": 64, "n_fft": 512, "win_length": 400, "n_mels": 64}

NAMESAKES = [
    Namesake("log_mel(x)", "torchaudio", torchaudio_log_mel, bound=5e-3),
    Namesake("mfcc(x)", "torchaudio", torchaudio_mfcc, bound=5e-3),
    Namesake(
        "spectrogram(x, n_fft => 4096, hop => 1024, center => false, power => 1, bins => 1024)",
        "torchaudio",
        torchaudio_magnitudes,
        bound=5e-3,
    ),
    Namesake("log_mel(x, preset => 'kaldi')", "torchaudio", kaldi_fbank),
    Namesake("mfcc(x, preset => 'kaldi')", "torchaudio", kaldi_mfcc),
    Namesake("log_mel(x, preset => 'lhotse')", "lhotse", lhotse.Fbank().extract),
    Namesake("mfcc(x, preset => 'lhotse')", "lhotse", lhotse.Mfcc().extract),
    Namesake("log_mel(x, preset => 'whisper')", "transformers", whisper_log_mel),
    Namesake("log_mel(x, preset => 'nemo')", "transformers", nemo_log_mel),
    Namesake(
        "mfcc(x, preset => 'nemo')",
        "torchaudio",
        lambda x, rate: torchaudio_mfcc(x, rate, **MARBLENET),
    ),
    Namesake("log_mel(x, preset => 'librosa')", "librosa", librosa_log_mel, rate=22050),
    Namesake(
        "mfcc(x, preset => 'librosa')",
        "librosa",
        lambda x, rate: librosa.feature.mfcc(y=x, sr=rate).T,
        rate=22050,
    ),
    Namesake("log_mel(x, preset => 'hifigan')", "torch", hifigan_log_mel, rate=22050),
    Namesake(
        "log_mel(x, preset => 'python_speech_features')",
        "python_speech_features",
        python_speech_features.logfbank,
    ),
    Namesake(
        "mfcc(x, preset => 'python_speech_features')",
        "python_speech_features",
        python_speech_features.mfcc,
    ),
    Namesake(
        "loudness(x)",
        "pyloudnorm",
        lambda x, rate: pyloudnorm.Meter(rate).integrated_loudness(x),
        bound=0.1,
    ),
]
