"""Measures the time and the memory of large and awkward work.

The part `rows` builds and queries millions of rows. The part `transcripts` does so for tens of
millions with text, and runs each step once. The part `builds` computes log-mel on one core, from a
cold cache, on a cluster of one worker, from tiny files and from one very long recording.
WAVEFEED names the command, which should be a release build.
"""

import math
import statistics
import subprocess
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from bench import command, corpus, disk, hard_corpora, process, setting
from bench.process import Finished
from bench.setting import Setting, say
from bench.tables import Figure, Line
from bench.transcript_steps import STEPS, Steps
from bench.transcripts import Transcripts
from bench.workloads import FRAMING, WORKLOADS

PARTS = ["rows", "transcripts", "builds"]
# The size of a public training set for voice activity detection.
ROWS = 2_164_876
TRANSCRIPT_ROWS = 20_000_000
SMALL_FILES = 100_000
LONG_SECONDS = 10 * 3600

GROUP_BY = "SELECT label, sum(seconds(x)) FROM clips GROUP BY 1"
LOG_MEL = WORKLOADS["utterances"].recipe()
IN_WINDOWS = f"""
    SELECT id || '@' || w.index AS id,
           quantize(log_mel(decode_audio(w.audio), {FRAMING}), 'f16') AS x
    FROM (SELECT id, unnest(windows(audio, 10)) AS w FROM manifest)"""


def main() -> None:
    parser = setting.parser("bench.scale", __doc__, PARTS, runs=3)
    add = parser.add_argument_group("the part `transcripts`").add_argument
    add("--rows", type=setting.count, metavar="N", help=f"default: {TRANSCRIPT_ROWS:,}")
    add("--steps", nargs="*", choices=STEPS, default=STEPS, help="none only makes the manifest")
    add("--parquet", action="store_true", help="make the manifest in Parquet, to save disk space")
    arguments = parser.parse_args()
    bench, parts = Setting.of(arguments), arguments.only or PARTS
    if "rows" in parts:
        rows = math.ceil(ROWS * bench.scale)
        bench.results.add(f"At {rows:,} rows", many_rows(bench, rows))
    if "transcripts" in parts:
        rows = arguments.rows or math.ceil(TRANSCRIPT_ROWS * bench.scale)
        manifest = Transcripts.of(bench.manifest("segments"), rows, arguments.parquet)
        if lines := transcript_steps(bench, Steps(manifest, rows, bench.cores), arguments.steps):
            bench.results.add(f"At {rows:,} rows with transcripts", lines)
    if "builds" in parts:
        bench.results.add("Other builds of log-mel", awkward_builds(bench))


def many_rows(bench: Setting, rows: int) -> list[Line]:
    manifest = hard_corpora.dense(bench.manifest("segments"), rows)
    # `u8` needs half the disk space of `f16`, and only the first build touches every payload.
    recipe = WORKLOADS["segments"].recipe("u8", "id, label")
    disk.warm([manifest, *corpus.files_of(bench.manifest("segments"))])
    with bench.scratch() as out:
        dataset = disk.clear(out / "dataset")
        lines = [median("Build", lambda: command.build(recipe, manifest, dataset, bench.cores), 1)]
        feed = ["--sql", "SELECT x, label FROM clips", "--batch-size", "128", "--seconds", "0"]
        steps = {
            "Build again, with nothing to do": partial(rebuild, bench, recipe, manifest, dataset),
            "`GROUP BY`": partial(command.measure, "sql", dataset, GROUP_BY),
            "A feed's first batch": partial(command.measure, "bench", dataset, *feed),
        }
        lines += [median(name, step, bench.runs) for name, step in steps.items()]
        report = partial(command.measure, "report", dataset, "-o", out / "report.html")
        return [*lines, median("`wavefeed report`", report, 1)]


def transcript_steps(bench: Setting, steps: Steps, names: list[str]) -> list[Line]:
    disk.warm(corpus.files_of(bench.manifest("segments")))
    lines = []
    for name in names:
        for line in steps.run(name):
            # A step takes minutes, so its figures are shown before a later one can fail.
            say(", ".join(f"{column}: {value}" for column, value in line.items()))
            lines.append(line)
    return lines


def awkward_builds(bench: Setting) -> list[Line]:
    files, length = (math.ceil(size * bench.scale) for size in (SMALL_FILES, LONG_SECONDS))
    utterances = bench.manifest("utterances")
    small = hard_corpora.small_files(bench.sources(), files, bench.work)
    long = hard_corpora.long_recording(bench.sources(), length, bench.work)
    with bench.scratch() as out:

        def build(
            manifest: Path,
            *options: str,
            recipe: str = LOG_MEL,
            cores: int = bench.cores,
            set_cache: Callable[[Iterable[Path]], None] = disk.warm,
        ) -> Finished:
            # Every dataset has a new name, so that a cluster's worker can reuse nothing.
            dataset = disk.clear(out / "built") / uuid.uuid4().hex
            dataset.parent.mkdir()
            set_cache(corpus.files_of(manifest))
            # `--threads` alone would leave planning, syncing and the commit on every core.
            with process.on_cores(cores):
                return command.build(recipe, manifest, dataset, cores, *options)

        recording = f"One recording of {length / 3600:.3g} h"
        builds = {
            f"{files:,} files of 0.125 s": partial(build, small),
            f"{recording}, whole": partial(build, long),
            f"{recording}, in windows of 10 s": partial(build, long, recipe=IN_WINDOWS),
            "utterances": partial(build, utterances),
            "utterances, on one core": partial(build, utterances, cores=1),
            "utterances, read from the disk": partial(build, utterances, set_cache=disk.evict),
        }
        lines = [median(name, run, bench.runs) for name, run in builds.items()]
        with cluster(bench) as url:
            remote = partial(build, utterances, "--cluster", url)
            remote()  # The first build waits for the worker to join.
            line = median("utterances, on a cluster of one worker", remote, bench.runs)
    # The measured process is the driver, whose memory says nothing about the worker's.
    return [*lines, line | {"Peak MiB": ""}]


def rebuild(bench: Setting, recipe: str, manifest: Path, dataset: Path) -> Finished:
    again = command.build(recipe, manifest, dataset, bench.cores)
    if again.report["computed"] or again.report["committed"]:
        raise SystemExit("a build of an unchanged corpus computed or committed something")
    return again


def median(name: str, run: Callable[[], Finished], runs: int) -> Line:
    """A line of a table: the median time of the runs, and the highest peak of memory."""
    done = [run() for _ in range(runs)]
    say(f"{name}: {' '.join(f'{each.seconds:.2f}' for each in done)} s")
    return {
        "Work": name,
        "Seconds": Figure(statistics.median(each.seconds for each in done), ",.2f"),
        "Peak MiB": Figure(max(each.peak_bytes for each in done) / 2**20),
    }


@contextmanager
def cluster(bench: Setting) -> Iterator[str]:
    """Starts a scheduler and a worker on loopback, and gives the scheduler's URL."""
    with serve("scheduler", "--port", "0") as scheduler:
        url = scheduler.stdout.readline().strip() if scheduler.stdout else ""
        if not url.startswith("df://"):
            raise SystemExit(f"the scheduler printed {url!r}, not its URL")
        threads = ["--threads", str(bench.cores)]
        with serve("worker", "--scheduler", url, "--allow", str(bench.work), *threads):
            yield url


@contextmanager
def serve(*arguments: str) -> Iterator[subprocess.Popen[str]]:
    output = subprocess.PIPE if arguments[0] == "scheduler" else subprocess.DEVNULL
    with subprocess.Popen([command.program(), *arguments], stdout=output, text=True) as server:
        try:
            yield server
        finally:
            server.kill()


if __name__ == "__main__":
    main()
