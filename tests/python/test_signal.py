"""Codecs, clipping, time warps and a corpus's statistics, against libsndfile and NumPy."""

import io

import numpy as np
import pytest
import soundfile

import wavefeed


def rows(dataset, **calls):
    """Each clip's values of these calls, without padding."""
    columns = ", ".join(f"{call} AS {name}" for name, call in calls.items())
    feed = dataset.feed(f"SELECT {columns} FROM clips ORDER BY id", batch_size=1, shuffle=False)
    return [[batch[name][0] for name in calls] for batch in feed]


@pytest.mark.parametrize(("law", "subtype"), [("mulaw", "ULAW"), ("alaw", "ALAW")])
def test_a_law_equals_libsndfiles_for_every_sample(law, subtype, tmp_path):
    samples = np.arange(-32_767, 32_768, dtype=np.int16)
    soundfile.write(tmp_path / "all.wav", samples, 8000)
    soundfile.write(coded := io.BytesIO(), samples, 8000, subtype, format="WAV")
    expected, _ = soundfile.read(io.BytesIO(coded.getvalue()), dtype="float32")
    recipe = f"SELECT id, codec(decode_audio(audio), '{law}') AS x FROM manifest"
    wavefeed.build(tmp_path / "all.wav", tmp_path / "d", sql=recipe)
    ((found,),) = rows(wavefeed.open(tmp_path / "d"), x="x")
    np.testing.assert_array_equal(found, expected)


def test_speech_stays_in_step_and_more_bits_distort_it_less(dataset):
    calls = ["'opus', 8", "'opus', kbps => 16", "'opus', 64", "'alaw', rate => 8000"]
    coded = ", ".join(f"codec(wave, {call}) AS c{n}" for n, call in enumerate(calls))
    feed = wavefeed.open(dataset).feed(f"SELECT wave, {coded} FROM clips LIMIT 4", batch_size=4)
    batch, errors = next(iter(feed)), []
    for number in range(len(calls)):
        found, wave = batch[f"c{number}"], batch["wave"]
        assert batch[f"c{number}_lengths"].tolist() == batch["wave_lengths"].tolist()
        lag = max(range(-200, 201), key=lambda lag: np.vdot(found, np.roll(wave, lag, axis=1)))
        assert abs(lag) <= 1
        errors.append(np.linalg.norm(found - wave) / np.linalg.norm(wave))
    assert 1 > errors[0] > errors[1] > errors[2] > 0
    power = np.abs(np.fft.rfft(batch["c3"])) ** 2
    assert power[:, power.shape[1] // 2 :].sum() < 1e-6 * power.sum()


def test_clipping_by_threshold_and_by_fraction(dataset):
    calls = {"x": "wave", "a": "clip(wave, 0.1)", "b": "clip(pad(wave, 99999), fraction => 0.2)"}
    for wave, by_threshold, by_fraction in rows(wavefeed.open(dataset), **calls):
        np.testing.assert_array_equal(by_threshold, wave.clip(-0.1, 0.1))
        level = np.abs(by_fraction).max()
        np.testing.assert_array_equal(by_fraction[: len(wave)], wave.clip(-level, level))
        assert np.mean(np.abs(wave) > level) == pytest.approx(0.2, abs=1e-3)


def test_a_time_warp_moves_frames_and_leaves_padding(dataset):
    ramp = "pad(to_tensor(CAST(range(40) AS DOUBLE[]), 100, 1), 60, value => -5)"
    call = f"spec_augment({ramp}, freq_masks => 0, time_masks => 0, time_warp => 5)"
    warped = np.array(rows(wavefeed.open(dataset), x=call))[:, 0]
    assert (warped[:, 40:] == -5).all()
    assert (warped[:, 39] == 39).all()
    shifts = warped[:, :40] - np.arange(40)
    assert (shifts.min(), shifts.max()) == (-5, 5)


def test_bin_stats_are_numpys_over_all_frames(dataset):
    data = wavefeed.open(dataset)
    mels = [mel.astype(np.float64) for (mel,) in rows(data, x="mel")]
    even = "FROM clips WHERE number % 2 = 0"
    for query, frames in [
        ("SELECT bin_stats(mel) AS s FROM clips", mels),
        ("SELECT bin_stats(pad(mel, 999)) AS s FROM clips", mels),
        ("SELECT bin_stats(mel) FILTER (WHERE number % 2 = 0) AS s FROM clips", mels[::2]),
        (
            "SELECT bin_stats(mel) AS s FROM clips GROUP BY number % 3 ORDER BY number % 3",
            mels[::3],
        ),
        (
            "SELECT bin_stats(mel) OVER (PARTITION BY speaker) AS s FROM clips ORDER BY id",
            mels[::4],
        ),
        (
            f"SELECT bin_stats(mel) AS s FROM (SELECT * {even} UNION ALL FROM clips)",
            mels[::2] + mels,
        ),
    ]:
        found, frames = data.sql(query)["s"][0].as_py(), np.concatenate(frames)
        assert found["frames"] == len(frames)
        np.testing.assert_allclose(found["mean"], frames.mean(axis=0), rtol=1e-7)
        np.testing.assert_allclose(found["std"], frames.std(axis=0), rtol=1e-7)


def test_a_feed_normalises_by_the_statistics_of_other_rows(dataset):
    stats = wavefeed.open(dataset).sql("SELECT bin_stats(mel) AS s FROM clips WHERE number < 30")
    data = wavefeed.open(dataset, tables={"norm": stats})
    pairs = rows(data, x="mel", y="cmvn(mel, stats => (SELECT s FROM norm))")
    training = np.concatenate([mel for mel, _ in pairs[:30]], dtype=np.float64)
    for mel, found in pairs:
        expected = (mel - training.mean(axis=0)) / training.std(axis=0)
        np.testing.assert_allclose(found, expected, atol=1e-5)
