"""Builds, updates, feeds and queries the corpus of `bench.transcripts`, each as a whole process."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bench import command, disk
from bench.process import Finished
from bench.tables import Figure, Line
from bench.transcripts import Transcripts

# One or two frames of four bands, so that the rows are the work, and their payloads are not.
RECIPE = """
    SELECT id, speaker, text, quantize(log_mel(decode_audio(audio),
           n_fft => 256, hop => 256, n_mels => 4, center => false), 'f16') AS x
    FROM manifest"""
FEED = "SELECT x, text FROM clips"
# Long enough to write the row file.
FEED_SECONDS_A_ROW = 2.5e-6

# Each query's name, and its text. The results are small, so that printing takes no time.
QUERIES = {
    "group": ("`GROUP BY speaker`", "SELECT speaker, sum(seconds(x)) FROM clips GROUP BY 1"),
    "group-ids": ("`GROUP BY id`", "SELECT id FROM clips GROUP BY id HAVING count(*) > 1"),
    "sort": ("`ORDER BY text`", "SELECT id, text FROM clips ORDER BY text OFFSET {last}"),
}
STEPS = ["build", "rebuild", "update", "feed", *QUERIES, "stats", "report", "diff", "verify", "gc"]


@dataclass(frozen=True)
class Steps:
    """The dataset stays beside the manifest, so that a later run can take other steps."""

    manifest: Transcripts
    rows: int
    cores: int

    @property
    def dataset(self) -> Path:
        return self.manifest.folder / "dataset.lance"

    def run(self, step: str) -> Iterator[Line]:
        dataset = self.dataset
        if step != "build" and not dataset.exists():
            raise SystemExit(f"the step {step} needs the step build first")
        match step:
            case "build":
                disk.clear(dataset)
                yield self._build("Build", computes=self.rows, commits=True)
            case "rebuild":
                yield self._build("Build again, with nothing to do", computes=0, commits=False)
            case "update":
                self.manifest.edit_one()
                yield self._build("Update after one edited transcript", computes=0, commits=True)
            case "feed":
                options = ["--sql", FEED, "--batch-size", "128", "--seconds"]
                for name, seconds in {
                    "A feed's first batch": 0,
                    "A feed that goes on, and writes its row file": self.rows * FEED_SECONDS_A_ROW,
                    "A feed's first batch, at a later start": 0,
                }.items():
                    done = command.measure("bench", dataset, *options, str(seconds))
                    yield self._line(name, done)
            case _ if step in QUERIES:
                name, query = QUERIES[step]
                query = query.format(last=self.rows - 1)
                yield self._line(name, command.measure("sql", dataset, query))
            case _:
                page = str(self.manifest.folder / "report.html")
                more = {"report": ["-o", page, "--overwrite"], "gc": ["--keep", "1"]}.get(step, [])
                yield self._line(f"`wavefeed {step}`", command.measure(step, dataset, *more))

    def _build(self, name: str, computes: int, commits: bool) -> Line:
        before = disk.size(self.dataset)
        done = command.build(RECIPE, self.manifest.files, self.dataset, self.cores)
        found = [done.report[key] for key in ["rows", "computed", "committed"]]
        if found != [self.rows, computes, commits]:
            raise SystemExit(f"{name}: the build did other work than it should: {done.report}")
        grown = Figure((disk.size(self.dataset) - before) / 1e6, ",.1f")
        return self._line(name, done) | {"MB added": grown}

    def _line(self, name: str, done: Finished) -> Line:
        return {
            "Work": name,
            "Seconds": Figure(done.seconds, ",.2f"),
            "µs a row": Figure(done.seconds * 1e6 / self.rows, ",.2f"),
            "Peak MiB": Figure(done.peak_bytes / 2**20),
        }
