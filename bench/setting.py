"""The options, corpora and scratch folders that the benchmarks have in common."""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from bench import corpus
from bench.tables import Results
from bench.workloads import WORKLOADS


def parser(
    module: str, description: str | None, parts: Iterable[str], runs: int | None = None
) -> argparse.ArgumentParser:
    """`runs` is the default of `--runs`, for a benchmark that repeats its measurements."""
    made = argparse.ArgumentParser(f"python -m {module}", description=description)
    add = made.add_argument
    add("speech", nargs="+", type=Path, metavar="FOLDER", help="audio to make the workloads from")
    add("--music", type=Path, metavar="FOLDER", help="other audio to make the songs from")
    add("--only", action="append", choices=list(parts), help="a part to run (default: all)")
    add("--scale", type=float, default=1, help="multiplies the size of the work (default: 1)")
    add("--cores", type=count, default=len(os.sched_getaffinity(0)), help="default: all")
    add("--work", type=Path, default=Path("target/bench"), help="holds the corpora and the output")
    add("--json", type=Path, metavar="FILE", help="write the figures here too")
    if runs:
        add("--runs", type=count, default=runs, help=f"runs for each median (default: {runs})")
    return made


def count(text: str) -> int:
    """The type of an option that must be at least 1."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@dataclass
class Setting:
    """The parsed options of `parser`."""

    speech: list[Path]
    music: Path | None
    scale: float
    cores: int
    runs: int
    work: Path
    results: Results = field(repr=False)

    @classmethod
    def of(cls, arguments: argparse.Namespace) -> "Setting":
        if arguments.scale <= 0:
            raise SystemExit("--scale must be above 0")
        arguments.work.mkdir(parents=True, exist_ok=True)
        return cls(
            arguments.speech,
            arguments.music,
            arguments.scale,
            arguments.cores,
            getattr(arguments, "runs", 1),
            arguments.work.resolve(),
            Results(arguments.json),
        )

    def sources(self, music: bool = False) -> list[Path]:
        folders = [self.music] if music and self.music else self.speech
        found = corpus.find_audio(folders)
        if not found:
            raise SystemExit(f"there is no audio under {', '.join(map(str, folders))}")
        return found

    def manifest(self, workload: str) -> Path:
        """The workload's manifest. The first call writes the workload's audio files."""
        sources = self.sources(music=workload == "songs")
        return corpus.make(WORKLOADS[workload], sources, self.scale, self.work)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder for a benchmark's output."""
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=self.work) as folder:
            yield Path(folder)
