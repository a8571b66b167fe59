"""NANSY, with a loader that perturbs with Praat. Like wavefeed, it perturbs only the crop."""

import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soxr
import torch
import torchaudio
import transformers
from librosa.filters import mel as slaney_filters
from torch import Tensor, nn

from bench.nansy import Change, draw_ratio
from bench.networks.nansy_layers import Nansy
from bench.networks.system import Batch, Items, Row, Samples, System, read

RATE, CROP, CROP_16K, FRAMES = 22_050, 34_816, 23_777, 128
CONTENT_LAYER, SPEAKER_LAYER = 12, 1


def crop(row: Row) -> Samples:
    spare = round(row["duration"] * RATE) - CROP
    return read(row["audio_filepath"], round(row["offset"] * RATE) + random.randrange(spare), CROP)


def at_16k(clip: Samples) -> Samples:
    return np.asarray(soxr.resample(clip, RATE, 16_000)[:CROP_16K])


def perturbed(clip: Samples, rate: int, change: Change) -> Samples:
    """Ten peak filters stand in for the original's eight peaks and two shelves."""
    x = torch.from_numpy(clip)
    for hertz in np.geomspace(60, 5995, 10):
        gain, quality = random.uniform(-12, 12), 2 * 2.5 ** random.random()
        x = torchaudio.functional.equalizer_biquad(x, rate, hertz, gain, quality)
    return np.resize(change.by_praat(x.numpy(), rate), len(clip))


class Voices(Items):
    def __getitem__(self, index: int) -> Row:
        own = other = self.rows[index]
        while other["speaker"] == own["speaker"]:
            other = random.choice(self.rows)
        clip, draws = crop(own), random.Random()
        low, ratios = at_16k(clip), [draw_ratio(most, draws) for most in (1.4, 2, 1.5)]
        return {
            "gt_audio_22k": clip[: FRAMES * 256],
            "gt_audio_16k": low,
            "gt_audio_16k_f": perturbed(low, 16_000, Change(*ratios)),
            "gt_audio_22k_g": perturbed(clip, RATE, Change(draw_ratio(1.4, draws))),
            "gt_audio_16k_negative": at_16k(crop(other)),
        }


def yingram(waves: Tensor) -> Tensor:
    frames = waves.unfold(1, 2048, 256)[:, :FRAMES]
    products = torch.fft.irfft(torch.fft.rfft(frames, 4096).abs().square())[..., 1:1024]
    energy = frames.square().cumsum(2)
    lags = torch.arange(1, 1024, device=waves.device)
    difference = energy[..., 2047 - lags] + energy[..., -1:] - energy[..., lags - 1] - 2 * products
    normalized = difference * lags / difference.cumsum(2).clamp(min=1e-12)
    periods = RATE / (440 * 2 ** ((torch.arange(24, 74, device=waves.device) - 69) / 12))
    below = periods.long()
    return torch.lerp(normalized[..., below - 1], normalized[..., below], periods.frac())


class NansySystem(System):
    batch_size = 32

    def __init__(self, encoder: Path) -> None:
        super().__init__()
        self.normalizes = transformers.Wav2Vec2FeatureExtractor.from_pretrained(
            encoder
        ).do_normalize
        self.content, self.voice = (
            transformers.Wav2Vec2Model.from_pretrained(
                encoder, num_hidden_layers=layers, dtype=torch.float32
            ).requires_grad_(False)
            for layers in (CONTENT_LAYER, SPEAKER_LAYER)
        )
        self.network = Nansy(self.content.config.hidden_size)
        self.filters = nn.Buffer(
            torch.from_numpy(slaney_filters(sr=RATE, n_fft=1024, n_mels=80, fmax=8000))
        )
        self.optimizer = torch.optim.Adam(self.network.parameters(), 1e-4, (0.5, 0.9))

    def items(self, rows: Sequence[Row]) -> Items:
        return Voices(rows)

    def finish(self, batch: Batch) -> Batch:
        padded = nn.functional.pad(batch["gt_audio_22k"], (384, 384), "reflect")
        window = torch.hann_window(1024, device=padded.device)
        spectra = torch.stft(padded, 1024, 256, window=window, center=False, return_complex=True)
        mel = (self.filters @ spectra.abs()).clamp(min=1e-5).log()
        return {**batch, "gt_mel_22k": mel.mT, "yingram": yingram(batch["gt_audio_22k_g"])}

    def hidden_state(self, encoder: nn.Module, waves: Tensor) -> Tensor:
        if self.normalizes:
            waves = nn.functional.layer_norm(waves, waves.shape[1:], eps=1e-7)
        return torch.transpose(encoder(waves, output_hidden_states=True).hidden_states[-1], 1, 2)

    def step(self, batch: Batch) -> None:
        network, mel = self.network, batch["gt_mel_22k"].mT
        voices = torch.cat([batch["gt_audio_16k"], batch["gt_audio_16k_negative"]])
        own, other = network.speaker(self.hidden_state(self.voice, voices)).chunk(2)
        content = self.hidden_state(self.content, batch["gt_audio_16k_f"])
        generated = network(content, batch["yingram"].mT, mel, own)
        of_fake = network.discriminator(generated, own, other)
        loss = (generated - mel).abs().mean() + (of_fake - 1).square().mean()
        self.descend(loss, network.speaker, network.filter, network.source)
        of_real, of_fake = (
            network.discriminator(x, own.detach(), other.detach())
            for x in (mel, generated.detach())
        )
        self.descend((of_real - 1).square().mean() + of_fake.square().mean(), network.discriminator)
