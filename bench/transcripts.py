"""A manifest of many millions of very short segments, each with a transcript of its own.

It is made with Arrow's kernels, because a Python loop would take longer than the build.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import soundfile

from bench.corpus import files_of
from bench.setting import say
from bench.workloads import RATE

TEXT_BYTES = 130
SHORTEST_SAMPLES, LONGEST_SAMPLES = 400, 720
ROWS_PER_SPEAKER = 1000
# The rows that are made at once, which is also the size of a Parquet file.
CHUNK_ROWS = 500_000
# A word is drawn as one of this many slots, of which common words fill many.
WORD_SLOTS = 2**16
# Each letter about as often as English has it.
LETTERS = 10 * "et" + 7 * "aoinshr" + 4 * "dl" + 2 * "cumwfgyp" + "bvk"


@dataclass(frozen=True)
class Transcripts:
    """One JSONL file, or Parquet files, which need a quarter of the disk space."""

    folder: Path

    @classmethod
    def of(cls, corpus: Path, rows: int, parquet: bool) -> "Transcripts":
        """Writes `rows` segments of the files in the manifest `corpus`, unless it has before."""
        kind = "parquet" if parquet else "jsonl"
        folder = corpus.parent.with_name(f"{corpus.parent.name}-transcripts-{rows}-{kind}")
        if not folder.exists():
            say(f"making {folder}")
            draft = folder.with_suffix(".draft")
            draft.mkdir(exist_ok=True)
            if not (draft / "a").is_symlink():
                (draft / "a").symlink_to(Path("..", corpus.parent.name))
            (_write_parquet if parquet else _write_jsonl)(_chunks(corpus, rows), draft)
            draft.rename(folder)
        return cls(folder)

    @property
    def files(self) -> list[Path]:
        return sorted(self.folder.glob("rows*"))

    def edit_one(self) -> None:
        """Changes the letter case in one transcript in the middle."""
        path = self.files[len(self.files) // 2]
        if path.suffix == ".parquet":
            table = pq.read_table(path)
            text = table["text"].combine_chunks()
            edited = pa.concat_arrays([pc.ascii_swapcase(text[:1]), text[1:]])
            _save(table.set_column(table.column_names.index("text"), "text", edited), path)
            return
        with path.open("r+b") as file:
            file.seek(path.stat().st_size // 2)
            file.readline()
            line, mark = file.readline(), b'"text":"'
            letter = line.index(mark) + len(mark)
            file.seek(letter - len(line), os.SEEK_CUR)
            file.write(line[letter : letter + 1].swapcase())


def _chunks(corpus: Path, rows: int) -> Iterator[pa.Table]:
    """The segments all differ, and are spread evenly over the files."""
    files = files_of(corpus)
    starts = np.array([soundfile.info(file).frames - LONGEST_SAMPLES + 1 for file in files])
    if rows > starts.sum():
        raise SystemExit(f"{corpus.parent} has too little audio for {rows:,} segments")
    ends, paths = np.cumsum(starts), pa.array([f"a/{file.name}" for file in files])
    random = np.random.default_rng(0)
    words = _words(random)
    for first in range(0, rows, CHUNK_ROWS):
        numbers = np.arange(first, min(rows, first + CHUNK_ROWS))
        positions = numbers * ends[-1] // rows
        file = np.searchsorted(ends, positions, side="right")
        samples = random.integers(SHORTEST_SAMPLES, LONGEST_SAMPLES + 1, len(numbers))
        speaker = _join("s", _padded(numbers // ROWS_PER_SPEAKER, 6))
        yield pa.table(
            {
                "id": _join(speaker, "-", _padded(numbers, 9)),
                "audio_filepath": paths.take(file),
                "offset": (positions - (ends - starts)[file]) / RATE,
                "duration": samples / RATE,
                "speaker": speaker,
                "text": _texts(words, len(numbers), random),
            }
        )


def _words(random: np.random.Generator) -> pa.Array:
    """Made-up words, each with a space. They follow Zipf's law, and the common ones are short."""
    ranks = np.floor(50_000 ** random.random(WORD_SLOTS)).astype(int).tolist()
    spelled = {
        rank: "".join(random.choice(list(LETTERS), 2 + round(np.log(rank) / 2.1))) + " "
        for rank in sorted(set(ranks))
    }
    return pa.array([spelled[rank] for rank in ranks])


def _texts(words: pa.Array, rows: int, random: np.random.Generator) -> pa.Array:
    """Sentences from a few words to some eighty, of `TEXT_BYTES` on average."""
    mean_words = (TEXT_BYTES + 1) / pc.mean(pc.binary_length(words)).as_py()
    counts = np.ceil(random.gamma(5, (mean_words - 0.5) / 5, rows)).astype(np.int64)
    drawn = words.take(random.integers(0, WORD_SLOTS, counts.sum(), dtype=np.uint16))
    _, offsets, letters = drawn.buffers()
    bounds = np.frombuffer(offsets, np.int32)[np.concatenate([[0], np.cumsum(counts)])]
    return pc.ascii_rtrim(pa.StringArray.from_buffers(rows, pa.py_buffer(bounds), letters), " ")


def _write_jsonl(chunks: Iterator[pa.Table], folder: Path) -> None:
    with (folder / "rows.jsonl").open("wb") as file:
        for table in chunks:
            parts: list[str | pa.Array] = []
            for name, column in zip(table.column_names, table.columns, strict=True):
                # No value has a character that JSON would escape.
                quote = '"' if pa.types.is_string(column.type) else ""
                values = column.combine_chunks().cast(pa.string())
                parts += [("," if parts else "{") + f'"{name}":{quote}', values, quote]
            _, offsets, lines = _join(*parts, "}\n").buffers()
            file.write(lines[: int(np.frombuffer(offsets, np.int32)[len(table)])])


def _write_parquet(chunks: Iterator[pa.Table], folder: Path) -> None:
    for number, table in enumerate(chunks):
        _save(table, folder / f"rows{number:05}.parquet")


def _save(table: pa.Table, path: Path) -> None:
    repeating = ["audio_filepath", "speaker", "duration"]
    pq.write_table(
        table, path, row_group_size=100_000, compression="zstd", use_dictionary=repeating
    )


def _padded(numbers: np.ndarray, digits: int) -> pa.Array:
    return pc.ascii_lpad(pa.array(numbers).cast(pa.string()), digits, "0")


def _join(*parts: str | pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")
