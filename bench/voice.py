"""Compares `pitch`, `pitch_shift` and `formant_shift` with Praat, on a folder of English speech.

    python -m bench.voice FOLDER

WAVEFEED names the command. Transcribing downloads whisper-tiny.
"""

import argparse
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import parselmouth
import pyarrow as pa
import pyarrow.parquet as pq
import torch
import torchaudio.functional
import transformers
from numpy.typing import NDArray

from bench.command import run
from bench.nansy import RATE, Change, Samples, load_clips, ratio_sql, write_clips

HOP = 160
# Praat's first frame lies half a window from the start. This is wavefeed's frame at that time.
FIRST_FRAME = 2


def select(folder: Path, columns: str, inner: str = "decode_audio(audio) AS x") -> pa.Table:
    query = f"SELECT id, {columns} FROM (SELECT id, {inner} FROM manifest)"
    output = run("sql", folder, query, "--format", "parquet")
    return pq.read_table(pa.BufferReader(output)).sort_by("id")


def arrays(column: pa.ChunkedArray) -> list[Samples]:
    return [np.asarray(row.values, np.float32) for row in column]


def praat_pitch(clip: Samples, floor: float = 75) -> NDArray[np.float64]:
    track = parselmouth.Sound(clip.astype(np.float64), RATE).to_pitch(HOP / RATE, floor, 600)
    return np.asarray(track.selected_array["frequency"])


def compare_pitch(clips: list[Samples], folder: Path) -> None:
    tracks = [praat_pitch(clip) for clip in clips]
    found = select(folder, "to_list(pitch(x)) AS pitch")["pitch"].to_pylist()
    ours = np.concatenate(
        [
            np.ravel(row)[FIRST_FRAME:][: len(track)]
            for row, track in zip(found, tracks, strict=True)
        ]
    )
    theirs = np.concatenate(tracks)
    both = (ours > 0) & (theirs > 0)
    cents = np.abs(1200 * np.log2(ours[both] / theirs[both]))
    print(f"pitch against Praat, on {len(ours):,} frames of {len(clips)} clips")
    print(f"  the same decision on voicing: {np.mean((ours > 0) == (theirs > 0)):.1%}")
    print(f"  within 50 cents where both are voiced: {np.mean(cents < 50):.1%}")
    print(f"  median difference there: {np.median(cents):.1f} cents")


def measure(clip: Samples) -> NDArray[np.float64]:
    """Praat's pitch and second formant for each frame, with NaN for an unvoiced frame."""
    pitches = praat_pitch(clip, floor=60)
    formants = parselmouth.Sound(clip.astype(np.float64), RATE).to_formant_burg(0.01)
    second = [formants.get_value_at_time(2, 0.025 + 0.01 * frame) for frame in range(len(pitches))]
    return np.where(pitches > 0, np.stack([pitches, np.array(second)]), np.nan)


def compare_changes(clips: list[Samples], folder: Path) -> None:
    before = [measure(clip) for clip in clips]

    def ratios(changed: list[Samples]) -> str:
        # Praat's result may be a sample short.
        after = [measure(np.resize(b, len(a))) for a, b in zip(clips, changed, strict=True)]
        pitch, formant = np.nanmedian(np.hstack(after) / np.hstack(before), axis=1)
        return f"pitch × {pitch:.3f}, second formant × {formant:.3f}"

    print(f"Median effects that Praat measures, on {len(clips)} clips")
    for call, change in [
        ("pitch_shift(x, 4)", Change(pitch=2 ** (4 / 12))),
        ("formant_shift(x, 1.15)", Change(formant=1.15)),
    ]:
        print(f"  {call}: {ratios(arrays(select(folder, f'to_list({call}) AS y')['y']))}")
        print(f"    Praat's own: {ratios([change.by_praat(clip, RATE) for clip in clips])}")


def transcribe(clips: list[Samples]) -> list[list[str]]:
    name = "openai/whisper-tiny"
    model: Any = transformers.WhisperForConditionalGeneration.from_pretrained(name)
    processor: Any = transformers.WhisperProcessor.from_pretrained(name)
    features = processor(clips, sampling_rate=RATE, return_tensors="pt").input_features
    tokens = model.generate(features, language="en")
    texts = processor.batch_decode(tokens, skip_special_tokens=True)
    return [re.findall(r"[\w']+", text.lower()) for text in texts]


def compare_transcripts(clips: list[Samples], folder: Path) -> None:
    """Gives wavefeed and Praat the same equalized clips and the same random NANSY ratios."""
    rows = select(
        folder,
        "formant, pitch, pitch_range, to_list(x) AS equalized, "
        "to_list(pitch_shift(x, 12 * log2(pitch), pitch_range, formant)) AS changed",
        f"equalize(decode_audio(audio)) AS x, {ratio_sql(1.4)} AS formant, "
        f"{ratio_sql(2)} AS pitch, {ratio_sql(1.5)} AS pitch_range",
    )
    changes = [
        Change(**row) for row in rows.select(["formant", "pitch", "pitch_range"]).to_pylist()
    ]
    by_praat = [
        c.by_praat(x, RATE) for c, x in zip(changes, arrays(rows["equalized"]), strict=True)
    ]
    clean = transcribe(clips)
    words = sum(map(len, clean))
    print(f"whisper-tiny's word errors against its {words} words for {len(clips)} clean clips")
    for name, changed in [("wavefeed", arrays(rows["changed"])), ("Praat", by_praat)]:
        errors = sum(map(torchaudio.functional.edit_distance, clean, transcribe(changed)))
        print(f"  after NANSY's perturbations by {name}: {errors / words:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.voice", description=__doc__)
    parser.add_argument("folder", type=Path, help="searched for audio files, at any depth")
    parser.add_argument("--clips", type=int, default=50, help="clips to track (default: 50)")
    parser.add_argument("--changed", type=int, default=8, help="clips to change (default: 8)")
    parser.add_argument("--no-whisper", action="store_true", help="leave out the transcripts")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        # Praat centres its frames in the clip. At these lengths they line up with wavefeed's.
        clips = load_clips([arguments.folder], arguments.clips)
        clips = [clip[: (len(clip) - 1) // HOP * HOP + 1] for clip in clips]
        compare_pitch(clips, write_clips(clips, Path(scratch, "tracked")))
        clips = load_clips([arguments.folder], arguments.changed)
        folder = write_clips(clips, Path(scratch, "changed"))
        compare_changes(clips, folder)
        if not arguments.no_whisper:
            compare_transcripts(clips, folder)


if __name__ == "__main__":
    main()
