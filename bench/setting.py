"""What the benchmarks of speed and size share: their options, audio and scratch folders."""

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


def parser(module: str, description: str | None, parts: Iterable[str]) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(f"python -m {module}", description=description)
    add = made.add_argument
    add("speech", nargs="+", type=Path, metavar="FOLDER", help="audio to make the workloads from")
    add("--music", type=Path, metavar="FOLDER", help="other audio to make the songs from")
    add("--only", action="append", choices=list(parts), help="a part to run (default: all)")
    add("--scale", type=float, default=1, help="multiplies the size of the work (default: 1)")
    add("--cores", type=int, default=len(os.sched_getaffinity(0)), help="default: all")
    add("--work", type=Path, default=Path("target/bench"), help="keeps the audio that is made")
    add("--scratch", type=Path, metavar="FOLDER", help="takes what is built (default: --work)")
    add("--prepare", action="store_true", help="make the audio, and measure nothing")
    add("--json", type=Path, metavar="FILE", help="write the figures here too")
    return made


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@dataclass
class Setting:
    """The options of `parser`."""

    speech: list[Path]
    music: Path | None
    scale: float
    cores: int
    work: Path
    scratch_root: Path
    results: Results = field(repr=False)

    @classmethod
    def of(cls, arguments: argparse.Namespace) -> "Setting":
        if arguments.scale <= 0 or arguments.cores < 1:
            raise SystemExit("--scale and --cores must be above 0")
        arguments.work.mkdir(parents=True, exist_ok=True)
        return cls(
            arguments.speech,
            arguments.music,
            arguments.scale,
            arguments.cores,
            arguments.work.resolve(),
            (arguments.scratch or arguments.work).resolve(),
            Results(arguments.json),
        )

    def sources(self, music: bool = False) -> list[Path]:
        folders = [self.music] if music and self.music else self.speech
        found = corpus.find_audio(folders)
        if not found:
            raise SystemExit(f"there is no audio under {', '.join(map(str, folders))}")
        return found

    def manifest(self, workload: str) -> Path:
        """The workload's manifest. Its audio is made at the first use."""
        sources = self.sources(music=workload == "songs")
        return corpus.make(WORKLOADS[workload], sources, self.scale, self.work)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for output."""
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=self.scratch_root) as folder:
            yield Path(folder)
