"""Measures how wavefeed scales: to millions of rows, to more audio, and to more threads."""

import json
import math
import statistics
import time
from collections import defaultdict
from pathlib import Path

from bench import command, corpus, disk, floor, hard_corpora, loaders, process, setting
from bench.process import Finished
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
    add("--runs", type=int, default=3, help="runs to take the median of (default: 3)")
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
            lines = [
                growth(bench, name, large[name], arguments.times, arguments.runs) for name in names
            ]
            bench.results.add(f"Build of one and of {arguments.times} times a workload", lines)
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
    for name, median in medians.items():
        lines.append({"Step": name, "Seconds": seconds(median), "÷ parse": ratio(median / parse)})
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
    smaller, builds = bench.manifest(name), defaultdict(list)
    for manifest in [smaller, larger] * runs:
        disk.warm(corpus.files_of(manifest))
        with bench.scratch() as out:
            dataset = disk.clear(out / "dataset")
            built = command.build(WORKLOADS[name].recipe(), manifest, dataset, bench.cores)
        builds[manifest].append(built)
        say(f"{manifest.parent.name}: built in {built.seconds:.1f} s")
    small, large = middle(builds[smaller]), middle(builds[larger])
    if large.report["bytes_written"] != times * small.report["bytes_written"]:
        raise SystemExit(f"{name}: the larger build did not write {times} times the bytes")
    return {
        "Workload": name,
        "Seconds": seconds(small.seconds),
        f"Seconds at {times}×": seconds(large.seconds),
        "Growth of time": ratio(large.seconds / small.seconds),
        "Of CPU": ratio(large.cpu_seconds / small.cpu_seconds),
        "Peak MiB": mebibytes(small.peak_bytes),
        f"Peak MiB at {times}×": mebibytes(large.peak_bytes),
        "Growth of memory": ratio(large.peak_bytes / small.peak_bytes),
        f"Main thread at {times}×": main_thread_share(large),
    }


def threads(bench: Setting, name: str, manifest: Path, runs: int) -> Line:
    workload, builds, floors = WORKLOADS[name], defaultdict(list), defaultdict(list)
    disk.warm(corpus.files_of(manifest))
    with bench.scratch() as out:
        for count in [1, bench.cores] * runs:
            dataset = disk.clear(out / "dataset")
            # `--threads` alone would leave planning, syncing and the commit on every core.
            with process.on_cores(count):
                builds[count].append(command.build(workload.recipe(), manifest, dataset, count))
                floors[count].append(floor.transform_seconds(workload, manifest, out, count))
    one, many = middle(builds[1]), middle(builds[bench.cores])
    say(f"{name}: built in {one.seconds:.1f} s and {many.seconds:.1f} s")
    times = {count: [run.seconds for run in each] for count, each in builds.items()}
    return {
        "Workload": name,
        "Seconds on one": seconds(one.seconds),
        f"Seconds on {bench.cores}": seconds(many.seconds),
        "Gain": gain(times[1], times[bench.cores]),
        "Gain of decode + FFT": gain(floors[1], floors[bench.cores]),
        "Cores busy": ratio(many.cores_used()),
        "Main thread": main_thread_share(many),
    }


def gain(before: list[float], after: list[float]) -> Figure:
    """The median over pairs of runs, since a machine's speed drifts less within a pair."""
    return ratio(statistics.median(a / b for a, b in zip(before, after, strict=True)))


def middle(runs: list[Finished]) -> Finished:
    """The run of median time."""
    return sorted(runs, key=lambda run: run.seconds)[(len(runs) - 1) // 2]


def main_thread_share(build: Finished) -> Figure:
    """The main thread's share of a build's CPU time: a lower bound on its serial work."""
    return Figure(build.main_thread_seconds / build.cpu_seconds, ".1%")


if __name__ == "__main__":
    main()
