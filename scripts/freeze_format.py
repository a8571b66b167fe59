"""Stores a small dataset with everything that format 2 added, for every later release to open.

    python scripts/freeze_format.py tests/fixtures/format-2

Like freeze.py, it needs the command and the package installed, and works in /corpus.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import pyarrow
from freeze import WORK, run, write_saw

import wavefeed

LENGTHS = [100, 4200, 9000]

# The window function makes a stage whose cells are payloads.
RECIPE = """\
WITH waves AS (SELECT id, n, quantize(decode_audio(audio), 'flac') AS flac, audio FROM manifest)
SELECT id, n, flac, quantize(decode_audio(audio), 'i16') AS pcm,
       peak(lag(flac) OVER (ORDER BY n)) AS before, 'train' AS split
FROM waves
"""


def freeze_dataset() -> None:
    for n, length in enumerate(LENGTHS):
        write_saw(f"audio/c{n}.wav", n, channels=2 if n == 1 else 1, length=length)
    numbers = range(len(LENGTHS))
    rows = [{"id": f"c{n}", "audio_filepath": f"audio/c{n}.wav", "n": n} for n in numbers]
    Path("clips.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    run("build", "clips.jsonl", "clips.lance", "--sql", RECIPE, "--add", "peak(flac) AS level")
    scores = pyarrow.table({"id": [f"c{n}" for n in numbers], "score": [10 * n for n in numbers]})
    wavefeed.open("clips.lance").add_columns(scores)
    shutil.rmtree("clips.lance/_wavefeed/hashes", ignore_errors=True)


def main() -> None:
    fixture = Path(sys.argv[1]).resolve()
    WORK.mkdir()
    try:
        os.chdir(WORK)
        freeze_dataset()
        shutil.copytree(WORK, fixture)
    finally:
        shutil.rmtree(WORK)


if __name__ == "__main__":
    main()
