"""Measures how wavefeed scales: to millions of rows, to more audio, and to more threads."""

import json
import math
import statistics
import time
from collections import defaultdict
from pathlib import Path

from bench import command, corpus, disk, floor, hard_corpora, loaders, process, setting
from bench.process import Finished
from bench.ratios import interval, median, quotients
from bench.setting import Setting, say
from bench.tables import Figure, Line, mebibytes, ratio, seconds
from bench.workloads import WORKLOADS

# The size of a public training set for voice activity detection.
ROWS = 2_164_876
GROUP_BY = "SELECT label, sum(seconds(x)) FROM clips GROUP BY 1"


def main() -> None:
    parser = setting.parser("bench.scale", __doc__, ["rows", "growth", "threads"])
    add = parser.add_argument
    add("--workload", action="append", choices=WORKLOADS, help="for growth and threads")
    add("--times", type=int, default=10, help="how far a workload grows (default: 10)")
    add("--runs", type=int, default=3, help="for each median; 6 give an interval (default: 3)")
    arguments = parser.parse_args()
    bench = Setting.of(arguments)
    parts = arguments.only or ["rows", "growth", "threads"]
    names = arguments.workload or list(WORKLOADS)

    if "rows" in parts:
        manifest = hard_corpora.dense(bench.manifest("segments"), math.ceil(ROWS * bench.scale))
        if not arguments.prepare:
            many_rows(bench, manifest, arguments.runs)
    if "growth" in parts:
        large = {
            name: hard_corpora.repeated(bench.manifest(name), arguments.times) for name in names
        }
        if not arguments.prepare:
            times = arguments.times
            lines = [growth(bench, name, large[name], times, arguments.runs) for name in names]
            bench.results.add(f"Build of one and of {times} times a workload", lines)
    if "threads" in parts:
        small = {name: bench.manifest(name) for name in names}
        if not arguments.prepare:
            lines = [threads(bench, name, small[name], arguments.runs) for name in names]
            bench.results.add(f"From one thread to {bench.cores}", lines)


def many_rows(bench: Setting, manifest: Path, runs: int) -> None:
    import wavefeed  # noqa: F401  (An import is no part of opening a dataset.)

    # One byte a value halves the disk that this takes, and no figure but the first reads payloads.
    recipe = WORKLOADS["segments"].recipe("u8", "id, label")
    disk.warm([manifest, *corpus.files_of(bench.manifest("segments"))])
    with bench.scratch() as out:
        dataset = disk.clear(out / "dataset")
        built = command.build(recipe, manifest, dataset, bench.cores)
        say(f"built in {built.seconds:.1f} s")
        times, peaks = defaultdict(list), {"Build": built.peak_bytes}
        times["Build"].append(built.seconds)
        for _ in range(runs):
            times["Python parses the manifest"].append(parse_seconds(manifest))
            again = command.build(recipe, manifest, dataset, bench.cores)
            if again.report["computed"] or again.report["committed"]:
                raise SystemExit("a rebuild that had nothing to do did something")
            query = command.measure("sql", dataset, GROUP_BY)
            for name, done in {"Rebuild with nothing to do": again, "GROUP BY": query}.items():
                times[name].append(done.seconds)
                peaks[name] = max(peaks.get(name, 0), done.peak_bytes)
            times["From opening to the first batch"].append(first_batch_seconds(dataset, bench))

    medians = {name: statistics.median(each) for name, each in times.items()}
    parse = medians["Python parses the manifest"]
    lines: list[Line] = []
    for name, taken in medians.items():
        lines.append({"Step": name, "Seconds": seconds(taken), "÷ parse": ratio(taken / parse)})
        if name in peaks:
            lines[-1]["Peak MiB"] = mebibytes(peaks[name])
    bench.results.add(f"At {built.report['rows']:,} rows", lines)


def parse_seconds(manifest: Path) -> float:
    start = time.perf_counter()
    with manifest.open(encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    elapsed = time.perf_counter() - start
    del rows  # Only now, since freeing them is no part of parsing.
    return elapsed


def first_batch_seconds(dataset: Path, bench: Setting) -> float:
    query = "SELECT x, label FROM clips"
    start = time.perf_counter()
    batches = iter(loaders.wavefeed_batches(dataset, query, 128, bench.cores, epoch_size=None))
    next(batches)
    return time.perf_counter() - start


def growth(bench: Setting, name: str, larger: Path, times: int, runs: int) -> Line:
    """Sets each large build against `times` small ones, half before it and half after."""
    smaller, recipe = bench.manifest(name), WORKLOADS[name].recipe()

    def builds(manifest: Path, count: int) -> list[Finished]:
        disk.warm(corpus.files_of(manifest))
        with bench.scratch() as out:
            datasets = (disk.clear(out / "dataset") for _ in range(count))
            return [command.build(recipe, manifest, dataset, bench.cores) for dataset in datasets]

    smalls, larges, typical, totals = [], [], [], []
    for _ in range(runs):
        before = builds(smaller, times // 2)
        larges += builds(larger, 1)
        around = before + builds(smaller, times - len(before))
        smalls += around
        typical.append(statistics.median(build.seconds for build in around))
        totals.append(sum(build.seconds for build in around))
        say(f"{name}: built in {typical[-1]:.2f} s and {larges[-1].seconds:.2f} s")
    small, large = middle(smalls), middle(larges)
    if large.report["bytes_written"] != times * small.report["bytes_written"]:
        raise SystemExit(f"{name}: the larger build did not write {times} times the bytes")
    taken = [build.seconds for build in larges]
    growths = quotients(taken, typical)
    return {
        "Workload": name,
        "Seconds": seconds(small.seconds),
        f"Seconds at {times}×": seconds(large.seconds),
        "Growth of time": median(growths),
        **interval(growths),
        "Of CPU": ratio(large.cpu_seconds / small.cpu_seconds),
        f"÷ {times} builds": median(quotients(taken, totals)),
        "Peak MiB": mebibytes(small.peak_bytes),
        f"Peak MiB at {times}×": mebibytes(large.peak_bytes),
        "Growth of memory": ratio(large.peak_bytes / small.peak_bytes),
        f"Main thread at {times}×": main_thread_share(large),
    }


def threads(bench: Setting, name: str, manifest: Path, runs: int) -> Line:
    workload, builds, floors = WORKLOADS[name], defaultdict(list), defaultdict(list)
    floors_beside_writes = defaultdict(list)
    disk.warm(corpus.files_of(manifest))
    with bench.scratch() as out:
        for run in range(runs):
            for count in (bench.cores, 1) if run % 2 else (1, bench.cores):
                dataset = disk.clear(out / "dataset")
                # `--threads` alone would leave planning, syncing and the commit on every core.
                with process.on_cores(count):
                    builds[count].append(command.build(workload.recipe(), manifest, dataset, count))
                    floors[count].append(floor.transform_seconds(workload, manifest, out, count))
                    size = builds[count][-1].report["bytes"]
                    floors_beside_writes[count].append(
                        floor.transform_beside_write_seconds(workload, manifest, size, out, count)
                    )
    one, many = middle(builds[1]), middle(builds[bench.cores])
    say(f"{name}: built in {one.seconds:.1f} s and {many.seconds:.1f} s")
    times = {count: [run.seconds for run in each] for count, each in builds.items()}
    gains, floor_gains, gains_beside_writes = (
        quotients(each[1], each[bench.cores]) for each in (times, floors, floors_beside_writes)
    )
    shares = quotients(gains, floor_gains)
    return {
        "Workload": name,
        "Seconds on one": seconds(one.seconds),
        f"Seconds on {bench.cores}": seconds(many.seconds),
        "Gain": median(gains),
        "Gain of decode + FFT": median(floor_gains),
        "÷ floor's": median(shares),
        **interval(shares),
        "Floor's beside writes": median(gains_beside_writes),
        "Cores busy": median([build.cores_used() for build in builds[bench.cores]]),
        "Stolen": stolen_share(builds[bench.cores], bench.cores),
        "Main thread": main_thread_share(many),
    }


def middle(runs: list[Finished]) -> Finished:
    """The run of median time."""
    return sorted(runs, key=lambda run: run.seconds)[(len(runs) - 1) // 2]


def main_thread_share(build: Finished) -> Figure:
    """The main thread's share of a build's CPU time: a lower bound on its serial work."""
    return Figure(build.main_thread_seconds / build.cpu_seconds, ".1%")


def stolen_share(builds: list[Finished], cores: int) -> Figure:
    """The share of the cores' time that a virtual machine's host withheld."""
    stolen = sum(build.stolen_seconds for build in builds)
    return Figure(stolen / (cores * sum(build.seconds for build in builds)), ".1%")


if __name__ == "__main__":
    main()
