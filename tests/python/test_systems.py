"""Each system's recipe gives the features of its original, rendered here in NumPy."""

import json

import numpy as np
import pytest
import soundfile
import soxr
from numpy.lib.stride_tricks import sliding_window_view

import wavefeed


@pytest.fixture
def speech(clips, tmp_path):
    """Writes some of the clips end to end as 16-bit WAV, and gives the path and the samples."""

    def write(name, rate, first, count, channels=1):
        joined = np.concatenate(
            [soundfile.read(clip["audio_filepath"])[0] for clip in clips[first : first + count]]
        )
        samples = 0.5 * soxr.resample(joined, 22_050, rate)
        # Recordings are never digitally silent.
        samples += np.random.default_rng(first).normal(0, 1e-3, len(samples))
        if channels == 2:
            samples = np.stack([samples, samples[::-1]], axis=1)
        path = tmp_path / f"{name}.wav"
        soundfile.write(path, samples, rate, "PCM_16")
        return str(path), soundfile.read(path)[0]

    return write


@pytest.fixture
def build(command, tmp_path):
    """Builds a recipe from rows, and gives the dataset and the bytes of its payloads."""

    def build(recipe, rows):
        manifest, dataset = tmp_path / "manifest.jsonl", tmp_path / "data.lance"
        manifest.write_text("".join(json.dumps(row) + "\n" for row in rows))
        command("build", manifest, dataset, "--recipe", recipe, "--max-rejects", 0)
        return wavefeed.open(dataset), sum(pack.stat().st_size for pack in dataset.rglob("*.blob"))

    return build


def first_batch(dataset, recipe, split="valid"):
    return next(iter(dataset.feed(recipe=recipe, split=split)))


def hann(length):
    return np.hanning(length + 1)[:-1]


def spectra(samples, window, hop, n_fft=None):
    return np.abs(np.fft.rfft(sliding_window_view(samples, len(window))[::hop] * window, n_fft))


def triangles(corners, at):
    low, peak, high = (corners[nth : len(corners) - 2 + nth, None] for nth in range(3))
    with np.errstate(divide="ignore", invalid="ignore"):
        sides = np.where(at < peak, (at - low) / (peak - low), (high - at) / (high - peak))
    return np.where((at >= low) & (at < high), sides, 0)


def htk_corners(count, top):
    return 700 * (10 ** (np.linspace(0, np.log10(1 + top / 700), count + 2)) - 1)


def centre(x, length):
    start = (len(x) - length) // 2
    return x[start : start + length]


def test_marblenet(speech, build):
    path, samples = speech("long", 16_000, 3, 2)
    row = {"audio_filepath": path, "offset": 0.2, "duration": 0.63, "label": "x", "split": "valid"}
    dataset, _ = build("marblenet", [row])

    padded = np.pad(samples[3200 : 3200 + 10_080], 256, "reflect")
    power = spectra(padded, np.pad(hann(400), 56), 160) ** 2
    mel = np.log(power @ triangles(htk_corners(64, 8000), np.linspace(0, 8000, 257)).T + 1e-6)
    dct = np.cos(np.pi / 64 * np.outer(np.arange(64) + 0.5, np.arange(64))) / np.sqrt(32)
    dct[:, 0] /= np.sqrt(2)
    np.testing.assert_allclose(first_batch(dataset, "marblenet")["x"][0], mel @ dct, atol=5e-3)


def test_spleeter(speech, build):
    stems = {
        name: speech(name, 44_100, first, 15, channels=2)
        for name, first in [("mix", 0), ("vocals", 0)]
    }
    row = {f"{name}_path": path for name, (path, _) in stems.items()}
    dataset, stored = build("spleeter", [{**row, "split": "valid"}])

    batch = first_batch(dataset, "spleeter")
    for name, (_, samples) in stems.items():
        whole = np.stack([spectra(side, hann(4096), 1024)[:, :1024] for side in samples.T], axis=-1)
        expected = centre(whole, 512)
        audible = expected > whole.max() * 10 ** (-99 / 20)
        # The original's bytes read up to a whole step of 0.39 dB low.
        assert np.abs(20 * np.log10(batch[name][0][audible] / expected[audible])).max() < 0.25
        assert audible.mean() > 0.9
    assert stored < 1.001 * len(stems) * whole.size


def test_deep_speaker(speech, build):
    path, samples = speech("voice", 16_000, 2, 3)
    dataset, stored = build("deep-speaker", [{"path": path, "speaker": 7, "split": "valid"}])

    loud = np.flatnonzero(np.abs(samples) > np.percentile(np.abs(samples), 95))
    kept = samples[loud[0] : loud[-1]]
    emphasised = np.append(kept[0], kept[1:] - 0.97 * kept[:-1])
    power = (
        spectra(np.pad(emphasised, (0, -(len(kept) - 400) % 160)), np.ones(400), 160, 512) ** 2
        / 512
    )
    bands = power @ triangles(np.floor(513 * htk_corners(64, 8000) / 16_000), np.arange(257)).T
    whole = (bands - bands.mean(1, keepdims=True)) / bands.std(1, keepdims=True)

    assert dataset.sql("SELECT frames(fbank) FROM clips")[0].to_pylist() == [len(whole)]
    np.testing.assert_allclose(
        first_batch(dataset, "deep-speaker")["x"][0], centre(whole, 160), atol=5e-3
    )
    assert stored < 0.51 * whole.astype(np.float32).nbytes


def test_segan(speech, build):
    pair = {"clean": speech("clean", 16_000, 2, 3), "noisy": speech("noisy", 16_000, 2, 3)}
    dataset, stored = build("segan", [{f"{name}_path": path for name, (path, _) in pair.items()}])

    batch = next(iter(dataset.feed(recipe="segan", shuffle=False)))
    for name, (_, samples) in pair.items():
        windows = sliding_window_view((2 * 32_768 * samples + 1) / 65_535, 16_384)[::8192]
        expected = np.hstack([windows[:, :1], windows[:, 1:] - 0.95 * windows[:, :-1]])
        np.testing.assert_allclose(batch[name], expected, atol=1e-4)
    assert stored < 0.4 * 2 * windows.astype(np.int32).nbytes


def test_nansy(speech, build):
    voices = {f"s{nth}": speech(f"s{nth}", 22_050, 3 + 5 * nth, 2) for nth in range(3)}
    rows = [{"id": name, "path": path, "speaker": name} for name, (path, _) in voices.items()]
    batch = first_batch(build("nansy", rows)[0], "nansy", "train")

    def start_in(name, crop):
        """The sample of that voice at which the crop starts, or -1 if it is from another."""
        return voices[name][1].astype(np.float32).tobytes().find(crop.tobytes()) // 4

    # Slaney's scale is linear up to 1 kHz, which is its 15th mel.
    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), 82)
    corners = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    filters = (
        triangles(corners, np.linspace(0, 11_025, 513))
        * (2 / (corners[2:] - corners[:-2]))[:, None]
    )
    for row, name in enumerate(batch["id"]):
        samples, start = voices[name][1], start_in(name, batch["gt_audio_22k"][row])
        assert start % 256 == 0
        magnitude = np.sqrt(spectra(np.pad(samples, 384, "reflect"), hann(1024), 256) ** 2 + 1e-9)
        mel = np.log(np.maximum(magnitude @ filters.T, 1e-5))
        np.testing.assert_allclose(batch["gt_mel_22k"][row], mel[start // 256 :][:128], atol=1e-2)
        at_16k = soxr.resample(samples, 22_050, 16_000)[round(start * 16_000 / 22_050) :]
        assert np.corrcoef(batch["gt_audio_16k"][row], at_16k[:23_777])[0, 1] > 0.99
        assert not np.allclose(batch["gt_audio_16k_f"][row], batch["gt_audio_16k"][row], atol=0.01)
        sources = [
            other for other in voices if start_in(other, batch["gt_audio_22k_negative"][row]) >= 0
        ]
        assert len(sources) == 1
        assert name not in sources

    lengths = {"16k": 23_777, "16k_f": 23_777, "16k_negative": 23_777}
    lengths |= {"22k": 32_768, "22k_g": 34_816, "22k_negative": 32_768}
    assert {key: batch[f"gt_audio_{key}"].shape for key in lengths} == {
        key: (3, length) for key, length in lengths.items()
    }


def test_nansy_refuses_a_single_speaker(speech, build):
    rows = [
        {"path": speech(f"clip{nth}", 22_050, nth, 1)[0], "speaker": "only"} for nth in range(3)
    ]
    dataset, _ = build("nansy", rows)
    with pytest.raises(wavefeed.Error, match="negatives from other speakers"):
        dataset.feed(recipe="nansy")
