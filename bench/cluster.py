"""Times a build on one worker beside the local build, and finds what the driver costs."""

import math
import statistics
import subprocess
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import command, corpus, disk, hard_corpora, process, setting
from bench.process import Finished
from bench.setting import Setting, say
from bench.tables import Figure, Line, ratio, seconds
from bench.workloads import WORKLOADS

DRIVER_ROWS = (10_000, 200_000)


@dataclass(frozen=True)
class Cluster:
    url: str
    scheduler_pid: int


def main() -> None:
    parser = setting.parser("bench.cluster", __doc__, ["rate", "driver"])
    add = parser.add_argument
    add("--workload", action="append", choices=WORKLOADS, help="for rate (default: all)")
    add("--runs", type=int, default=3, help="builds to take the median of (default: 3)")
    arguments = parser.parse_args()
    bench = Setting.of(arguments)
    parts = arguments.only or ["rate", "driver"]
    names = (arguments.workload or WORKLOADS) if "rate" in parts else []
    manifests = {name: bench.manifest(name) for name in names}
    sizes = [1, *(math.ceil(rows * bench.scale) for rows in DRIVER_ROWS)]
    dense = [hard_corpora.dense(bench.manifest("segments"), rows) for rows in sizes]
    if arguments.prepare:
        return

    with start(bench) as cluster, bench.scratch() as out:
        build("segments", dense[0], out, bench, cluster)  # Waits for the worker to join.
        bench.results.add(
            f"One worker with {bench.cores} threads beside a local build",
            [
                rate(name, path, out, bench, cluster, arguments.runs)
                for name, path in manifests.items()
            ],
        )
        if "driver" in parts:
            driver(dense, out, bench, cluster)


@contextmanager
def start(bench: Setting) -> Iterator[Cluster]:
    """A scheduler and a worker on loopback."""
    with serve("scheduler", "--port", "0") as scheduler:
        url = scheduler.stdout.readline().strip() if scheduler.stdout else ""
        if not url.startswith("df://"):
            raise SystemExit(f"the scheduler printed {url!r}, not its URL")
        threads = ["--threads", str(bench.cores)]
        with serve("worker", "--scheduler", url, "--allow", str(bench.work), *threads):
            yield Cluster(url, scheduler.pid)


@contextmanager
def serve(*arguments: str) -> Iterator[subprocess.Popen[str]]:
    output = subprocess.PIPE if arguments[0] == "scheduler" else subprocess.DEVNULL
    with subprocess.Popen([command.program(), *arguments], stdout=output, text=True) as server:
        try:
            yield server
        finally:
            server.kill()


def build(
    name: str, manifest: Path, out: Path, bench: Setting, cluster: Cluster | None
) -> Finished:
    options = ["--cluster", cluster.url] if cluster else []
    # A new name each time, so that the worker can remember nothing of an earlier build.
    dataset = disk.clear(out / uuid.uuid4().hex)
    built = command.build(WORKLOADS[name].recipe(), manifest, dataset, bench.cores, *options)
    disk.clear(dataset)
    say(
        f"{manifest.parent.name}: {built.seconds:.2f} s {'on the worker' if cluster else 'locally'}"
    )
    return built


def rate(name: str, manifest: Path, out: Path, bench: Setting, cluster: Cluster, runs: int) -> Line:
    disk.warm(corpus.files_of(manifest))
    times = defaultdict(list)
    for where in [None, cluster] * runs:
        times[where].append(build(name, manifest, out, bench, where).seconds)
    local, remote = statistics.median(times[None]), statistics.median(times[cluster])
    return {
        "Workload": name,
        "Local seconds": seconds(local),
        "Cluster seconds": seconds(remote),
        "Share of the local rate": ratio(local / remote),
    }


def driver(manifests: list[Path], out: Path, bench: Setting, cluster: Cluster) -> None:
    """Three builds give three costs: of a build, of a row and of a shard."""
    disk.warm(corpus.files_of(bench.manifest("segments")))
    counts, costs = [], []
    for manifest in manifests:
        before = process.cpu_seconds(cluster.scheduler_pid)
        built = build("segments", manifest, out, bench, cluster)
        counts.append((1, built.report["rows"], built.report["shards"]))
        costs.append((built.cpu_seconds, process.cpu_seconds(cluster.scheduler_pid) - before))
    bench.results.add(
        "CPU seconds of builds on a cluster",
        [
            {
                "Rows": Figure(rows),
                "Shards": Figure(shards),
                "Driver": seconds(cost[0]),
                "Scheduler": seconds(cost[1]),
            }
            for (_, rows, shards), cost in zip(counts, costs, strict=True)
        ],
    )
    solved = np.linalg.lstsq(np.array(counts, dtype=float), np.array(costs))[0].T
    bench.results.add(
        "The costs that add up to those",
        [
            {
                "Process": name,
                "ms a build": Figure(1e3 * fixed),
                "µs a row": Figure(1e6 * row, ".1f"),
                "ms a shard": Figure(1e3 * shard, ".1f"),
            }
            for name, (fixed, row, shard) in zip(["Driver", "Scheduler"], solved, strict=True)
        ],
    )


if __name__ == "__main__":
    main()
