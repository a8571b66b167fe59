"""Times wavefeed's build and feed beside its peers, and prints the ratios as Markdown tables.

The command is the one that WAVEFEED names, and the feed is the installed Python package's.
Both should be release builds.
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from bench import command, corpus, loaders, tuned_script
from bench.workloads import WORKLOADS, Batching, Workload

# One line of a table: column → cell.
Line = dict[str, str]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    add = parser.add_argument
    add("speech", nargs="+", type=Path, metavar="FOLDER", help="audio to make the workloads from")
    add("--music", type=Path, metavar="FOLDER", help="other audio to make the songs from")
    add("--only", action="append", choices=WORKLOADS, help="a workload to run (default: all)")
    add("--scale", type=float, default=1, help="multiplies the number of files (default: 1)")
    add("--runs", type=int, default=3, help="builds to take the median of (default: 3)")
    add("--feed-seconds", type=float, default=3, help="time for each feed; 0 for none (default: 3)")
    add("--cores", type=int, default=len(os.sched_getaffinity(0)), help="default: all")
    add("--lhotse", action="store_true", help="time Lhotse too (pip install lhotse)")
    add("--work", type=Path, default=Path("target/bench"), help="default: target/bench")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    torch.set_num_threads(1)
    builds, feeds = [], []
    for name in arguments.only or WORKLOADS:
        workload = WORKLOADS[name]
        folders = [arguments.music] if arguments.music and name == "songs" else arguments.speech
        sources = corpus.find_audio(folders)
        if not sources:
            raise SystemExit(f"there is no audio under {', '.join(map(str, folders))}")
        print(f"{name}: making the audio", file=sys.stderr)
        manifest = corpus.make(workload, sources, arguments.scale, arguments.work)
        with tempfile.TemporaryDirectory(dir=arguments.work) as scratch:
            out = Path(scratch)
            builds.append(compare_builds(workload, manifest, out, arguments))
            if workload.batching and arguments.feed_seconds:
                feeds.append(compare_feeds(name, workload.batching, out, arguments))
    print_table(f"Build on {arguments.cores} cores, in multiples of real time", builds)
    print_table("Feed into Python, in items a second", feeds)


def compare_builds(
    workload: Workload, manifest: Path, out: Path, arguments: argparse.Namespace
) -> Line:
    """Leaves each contender's output in the folder of its name under `out`."""
    jobs = {
        "wavefeed": partial(command.build, workload, manifest),
        "script": partial(tuned_script.build, workload, manifest),
    }
    if arguments.lhotse and workload.features != "magnitude":
        from bench import lhotse_job

        jobs["Lhotse"] = partial(lhotse_job.build, workload, lhotse_job.prepare(manifest))

    for path in manifest.parent.iterdir():
        path.read_bytes()  # Warms the page cache.
    times: dict[str, list[float]] = {name: [] for name in jobs}
    # The contenders take turns, so that a busy spell on the machine falls on all alike.
    for _ in range(arguments.runs):
        for name, job in jobs.items():
            times[name].append(time_build(job, out / name, arguments.cores))
            print(f"{workload.name}: {name} built in {times[name][-1]:.2f} s", file=sys.stderr)

    rows = corpus.read_manifest(manifest)
    difference = command.difference(out / "wavefeed", out / "script", rows)
    if not difference <= workload.tolerance:
        raise SystemExit(f"{workload.name}: the features differ from the script's by {difference}")
    audio_seconds = sum(row.duration for row in rows)
    speeds = {name: audio_seconds / statistics.median(runs) for name, runs in times.items()}
    return {
        "Workload": workload.name,
        "Rows": f"{len(rows):,}",
        "Hours": f"{audio_seconds / 3600:.1f}",
        **with_ratios(speeds),
        "Difference": f"{difference:.1e}",
    }


def time_build(job: Callable[[Path, int], None], out: Path, cores: int) -> float:
    if out.exists():
        shutil.rmtree(out)
    os.sync()  # Nobody pays for the writes that the last contender left behind.
    start = time.perf_counter()
    job(out, cores)
    return time.perf_counter() - start


def compare_feeds(name: str, batching: Batching, out: Path, arguments: argparse.Namespace) -> Line:
    print(f"{name}: feeding", file=sys.stderr)
    os.sync()
    seconds = arguments.feed_seconds
    speeds = {
        "wavefeed": loaders.wavefeed_speed(out / "wavefeed", batching, seconds),
        "DataLoader": loaders.data_loader_speed(out / "script", batching, seconds, arguments.cores),
    }
    return {
        "Workload": name,
        "Batch": str(batching.size),
        "Crop": str(batching.crop or "whole"),
        **with_ratios(speeds),
    }


def with_ratios(speeds: dict[str, float]) -> Line:
    """Each contender's speed, then how many times faster than each peer wavefeed is."""
    peers = [name for name in speeds if name != "wavefeed"]
    return {name: f"{speed:,.0f}" for name, speed in speeds.items()} | {
        f"÷ {peer}": f"{speeds['wavefeed'] / speeds[peer]:.2f}" for peer in peers
    }


def print_table(title: str, lines: list[Line]) -> None:
    if not lines:
        return
    columns = max((list(line) for line in lines), key=len)
    rows = [columns, *([line.get(column, "") for column in columns] for line in lines)]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for row in rows:
        print("|", " | ".join(map(str.rjust, row, widths)), "|")


if __name__ == "__main__":
    main()
