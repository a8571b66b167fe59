"""Times wavefeed's build and feed beside its peers and floors, and prints Markdown tables.

The command is the one that WAVEFEED names, the floor the one that FLOOR names, and the feed is the
installed Python package's. All should be release builds.
"""

import argparse
import importlib
import os
import statistics
import time
from collections import defaultdict
from pathlib import Path
from types import ModuleType

import numpy as np
import torch

from bench import chart, command, corpus, disk, floor, loaders, setting
from bench.setting import Setting, say
from bench.tables import Figure, Line, ratio
from bench.workloads import WORKLOADS, Batching, Workload

# Each module has `build` and `loaders`. Only those that are chosen are imported.
PEERS = {
    "script": "tuned_script",
    "Lhotse": "lhotse_job",
    "datasets": "huggingface_job",
    "WebDataset": "webdataset_job",
}
# About what bare reads move in a second, so that they run as long as a feed does.
READ_BYTES_PER_SECOND = 5e9

# Contender → speed.
Speeds = dict[str, float]


def parse_arguments() -> argparse.Namespace:
    parser = setting.parser("bench", __doc__, WORKLOADS)
    add = parser.add_argument
    add("--peer", action="append", choices=PEERS, help="a peer beside the script (default: all)")
    add("--runs", type=int, default=3, help="builds to take the median of (default: 3)")
    add("--peer-runs", type=int, help="fewer, for the peers other than the script")
    add("--feed-seconds", type=float, default=3, help="time for each feed; 0 for none (default: 3)")
    add("--chart", type=Path, metavar="FILE", help="draw the speeds as SVG")
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    bench = Setting.of(arguments)
    manifests = {name: bench.manifest(name) for name in arguments.only or WORKLOADS}
    if arguments.prepare:
        return
    torch.set_num_threads(1)
    chosen = ["script", *(arguments.peer or PEERS)]
    modules = {name: importlib.import_module(f"bench.{PEERS[name]}") for name in chosen}

    builds, feeds = {}, {}
    build_lines: list[Line] = []
    floor_lines: list[Line] = []
    feed_lines: list[Line] = []
    for name, manifest in manifests.items():
        workload, rows = WORKLOADS[name], corpus.read_manifest(manifest)
        audio_seconds = sum(row.duration for row in rows)
        # Lhotse has no extractor for the songs' magnitude spectra.
        peers = {peer: job for peer, job in modules.items() if (peer, name) != ("Lhotse", "songs")}
        with bench.scratch() as out:
            times = time_builds(workload, manifest, peers, out, arguments)
            difference = command.difference(out / "wavefeed", out / "script", rows)
            if not difference <= workload.tolerance:
                raise SystemExit(f"{name}: the features differ from the script's by {difference}")
            builds[name] = {who: audio_seconds / times[who] for who in ["wavefeed", *peers]}
            build_lines.append(
                {"Workload": name, **figures(builds[name])}
                | {"÷ script": ratio(times["script"] / times["wavefeed"])}
                | {"÷ best peer": over_best_peer(builds[name])}
            )
            floor_lines.append(
                {
                    "Workload": name,
                    "Rows": Figure(len(rows)),
                    "Hours": Figure(audio_seconds / 3600, ".1f"),
                    "Build": Figure(times["wavefeed"], ".2f"),
                    "Build's CPU": Figure(times["CPU"], ".2f"),
                    "Decode + FFT": Figure(times["transform"], ".2f"),
                    "Write + sync": Figure(times["write"], ".2f"),
                    "÷ longer floor": ratio(
                        times["wavefeed"] / max(times["transform"], times["write"])
                    ),
                    "Difference": Figure(difference, ".1e"),
                }
            )
            if workload.batching and arguments.feed_seconds:
                feeds[name], reads = time_feeds(workload.batching, peers, out, arguments)
                feed_lines.append(
                    {"Workload": name, **figures(feeds[name])}
                    | {"÷ best peer": over_best_peer(feeds[name]), "Bare reads": Figure(reads)}
                    | {"÷ bare reads": ratio(feeds[name]["wavefeed"] / reads)}
                )

    build_title = f"Build on {bench.cores} cores, in multiples of real time"
    feed_title = "Feed into Python, in items a second"
    bench.results.add(build_title, build_lines)
    bench.results.add("Build beside its floors, in seconds", floor_lines)
    bench.results.add(feed_title, feed_lines)
    if arguments.chart:
        drawn = chart.draw({build_title: builds, feed_title: feeds})
        arguments.chart.write_text(drawn, encoding="utf-8")


def time_builds(
    workload: Workload,
    manifest: Path,
    peers: dict[str, ModuleType],
    out: Path,
    arguments: argparse.Namespace,
) -> dict[str, float]:
    """Median seconds. Leaves each contender's output in the folder of its name under `out`."""
    cores, times = arguments.cores, defaultdict(list)
    inputs = {
        name: job.prepare(manifest) if name == "Lhotse" else manifest for name, job in peers.items()
    }
    disk.warm(corpus.files_of(manifest))
    # The contenders take turns, so that a busy spell on the machine falls on all alike.
    for run in range(arguments.runs):
        built = command.build(workload.recipe(), manifest, disk.clear(out / "wavefeed"), cores)
        times["wavefeed"].append(built.seconds)
        times["CPU"].append(built.cpu_seconds)
        times["transform"].append(floor.transform_seconds(workload, manifest, out, cores))
        times["write"].append(floor.write_seconds(built.report["bytes"], out))
        for name, job in peers.items():
            if name == "script" or run < (arguments.peer_runs or arguments.runs):
                folder, start = disk.clear(out / name), time.perf_counter()
                job.build(workload, inputs[name], folder, cores)
                times[name].append(time.perf_counter() - start)
        latest = (f"{name} {runs[run]:.2f} s" for name, runs in times.items() if run < len(runs))
        say(f"{workload.name}: {', '.join(latest)}")
    return {name: statistics.median(runs) for name, runs in times.items()}


def time_feeds(
    batching: Batching, peers: dict[str, ModuleType], out: Path, arguments: argparse.Namespace
) -> tuple[Speeds, float]:
    """Items a second from each contender, and from bare reads of as many bytes."""
    cores, seconds, dataset = arguments.cores, arguments.feed_seconds, out / "wavefeed"
    os.sync()
    disk.warm(disk.packs(dataset))
    batches = loaders.wavefeed_batches(dataset, batching.query, batching.size, cores)
    speeds = {"wavefeed": loaders.items_per_second(batches, seconds)}
    del batches  # Ends the feed's threads.

    item = np.load(next((out / "script").iterdir()))
    item_bytes = loaders.crop(item, batching.crop).nbytes
    count = round(seconds * READ_BYTES_PER_SECOND / item_bytes)
    reads = floor.reads_per_second(disk.packs(dataset), item_bytes, count, cores)

    for name, job in peers.items():
        disk.warm(path for path in (out / name).rglob("*") if path.is_file())
        speeds[name] = loaders.best_speed(job.loaders(out / name, batching, cores), seconds)
    say(", ".join(f"{name} {speed:,.0f} items/s" for name, speed in speeds.items()))
    return speeds, reads


def figures(speeds: Speeds) -> Line:
    return {name: Figure(speed) for name, speed in speeds.items()}


def over_best_peer(speeds: Speeds) -> Figure:
    return ratio(speeds["wavefeed"] / max(speeds[name] for name in speeds if name in PEERS))


if __name__ == "__main__":
    main()
