"""Times wavefeed's build of each workload against the peers' builds.

WAVEFEED names the command, which should be a release build.
"""

import statistics
from collections import defaultdict

import torch

from bench import command, corpus, disk, peers, setting
from bench.setting import Setting, say
from bench.tables import by_workload
from bench.workloads import WORKLOADS, Workload


def main() -> None:
    parser = setting.parser("bench.builds", __doc__, WORKLOADS, runs=3)
    parser.add_argument(
        "--peer-runs",
        type=setting.count,
        default=1,
        help="runs of the peers other than the script, up to --runs (default: 1)",
    )
    arguments = parser.parse_args()
    bench = Setting.of(arguments)
    torch.set_num_threads(1)
    speeds = {
        name: build_speeds(bench, WORKLOADS[name], arguments.peer_runs)
        for name in arguments.only or WORKLOADS
    }
    lines = by_workload("Build", speeds, {"script": ["script"], "best peer": list(peers.MODULES)})
    bench.results.add(f"Build on {bench.cores} cores, in multiples of real time", lines)


def build_speeds(bench: Setting, workload: Workload, peer_runs: int) -> dict[str, float]:
    """Each contender's median speed, in multiples of real time."""
    manifest, times = bench.manifest(workload.name), defaultdict(list)
    rows = corpus.read_manifest(manifest)
    with bench.scratch() as out:
        # The contenders take turns, so that a slow period of the machine affects all of them.
        for run in range(bench.runs):
            disk.warm(corpus.files_of(manifest))
            dataset = disk.clear(out / "wavefeed")
            built = command.build(workload.recipe(), manifest, dataset, bench.cores)
            times["wavefeed"].append(built.seconds)
            for name in peers.of(workload):
                if name == "script" or run < peer_runs:
                    times[name].append(peers.build(name, workload, manifest, bench.cores))
            latest = (f"{name} {each[run]:.2f} s" for name, each in times.items() if each[run:])
            say(f"{workload.name}: {', '.join(latest)}")
        expected = peers.features("script", workload, manifest, bench.cores)
        difference = command.difference(dataset, expected, rows)
    if not difference <= workload.tolerance:
        raise SystemExit(f"{workload.name}: the features differ from the script's by {difference}")
    audio_seconds = sum(row.duration for row in rows)
    say(f"{len(rows):,} rows, {audio_seconds / 3600:.1f} h, a difference of {difference:.1e}")
    return {name: audio_seconds / statistics.median(each) for name, each in times.items()}


if __name__ == "__main__":
    main()
