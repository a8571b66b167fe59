"""Times feeds from a local S3 server behind a delay, and tests how well large reads shuffle.

The part `reads` counts the requests and the bytes of an epoch of the segments, beside plain
downloads, WebDataset and LitData. The part `shuffle` trains MarbleNet on the Free Spoken Digit
Dataset, sorted by label, in each order. WEED names SeaweedFS's command, and WAVEFEED wavefeed's.
"""

import json
import os
import statistics
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import torch
from obstore.store import S3Store

import wavefeed
from bench import bucket_peers, command, peers, setting
from bench.delay import Relay
from bench.setting import Setting, say
from bench.tables import Figure, Line, ratio
from bench.workloads import WORKLOADS
from tests.python import seaweed

PARTS = ["reads", "shuffle"]
DELAY_SECONDS = 0.03
BATCH_SIZE = 128
RANKS = 8
DATASET = "s3://store/wavefeed"
RECIPE = Path(__file__).parent.parent / "recipes/marblenet/train.toml"
EPOCHS = 15


def main() -> None:
    parser = setting.parser("bench.bucket", __doc__, PARTS, runs=3)
    parser.add_argument(
        "--digits", type=Path, metavar="FOLDER", help="the spoken digits' WAV files"
    )
    arguments = parser.parse_args()
    bench, parts = Setting.of(arguments), arguments.only or PARTS
    torch.set_num_threads(1)
    if "reads" in parts:
        with bench.scratch() as out, seaweed.serve(out) as (port, _):
            reads(bench, out, port)
    if "shuffle" in parts and arguments.digits:
        title = f"MarbleNet's accuracy after {EPOCHS} epochs of a manifest sorted by label"
        bench.results.add(title, shuffle(bench, arguments.digits))
    elif "shuffle" in parts:
        say("the part `shuffle` needs --digits")


def reads(bench: Setting, out: Path, port: int) -> None:
    workload, manifest = WORKLOADS["segments"], bench.manifest("segments")
    built = command.build(workload.recipe(), manifest, out / "wavefeed", bench.cores).report
    features = partial(peers.features, workload=workload, manifest=manifest, cores=bench.cores)
    bucket_peers.write_litdata(features("script"), out / "litdata")
    folders = [out / "wavefeed", out / "litdata", features("WebDataset")]
    direct = store_at(port)
    for prefix, folder in zip(["wavefeed", "litdata", "tars"], folders, strict=True):
        for file in filter(Path.is_file, folder.rglob("*")):
            direct.put(f"{prefix}/{file.relative_to(folder)}", file)

    with Relay(port, DELAY_SECONDS).running() as relay:
        os.environ.update(seaweed.environment(relay.port))
        store, caches = store_at(relay.port), (out / f"cache-{number}" for number in count())
        setups: dict[str, list[Callable[[], float]]] = {
            "Plain ranged downloads": [partial(bucket_peers.download, store, "wavefeed/_blobs")],
            "wavefeed": [partial(epoch, bench.cores)],
            "WebDataset": [
                partial(bucket_peers.webdataset_epoch, store, "tars", BATCH_SIZE, workers)
                for workers in (bench.cores, 2 * bench.cores)
            ],
            "LitData": [partial(litdata_epoch, caches, workers) for workers in (0, bench.cores)],
        }
        # The peers come first, since their workers fork.
        runs = defaultdict(list)
        for name in ["LitData", "WebDataset", *["Plain ranged downloads", "wavefeed"] * bench.runs]:
            before = relay.traffic()
            speed = max(setup() for setup in setups[name])
            requests = (relay.traffic() - before).requests / len(setups[name])
            runs[name].append((speed, requests))
            say(f"{name}: {speed / 1e6:.0f} MB/s")
        speeds = {name: statistics.median(it[0] for it in runs[name]) for name in setups}
        lines: list[Line] = [
            {
                "Reader": name,
                "MB a second": Figure(speed / 1e6),
                "÷ downloads": ratio(speed / speeds["Plain ranged downloads"]),
                "Rows a request": Figure(built["rows"] / runs[name][-1][1]),
            }
            for name, speed in speeds.items()
        ]
        bench.results.add(f"An epoch of the segments through {DELAY_SECONDS * 1000:.0f} ms", lines)
        bench.results.add(f"The same epoch on {RANKS} ranks", ranks(bench, relay, built))


def store_at(port: int) -> Any:
    return S3Store(
        "store",
        endpoint=f"http://127.0.0.1:{port}",
        access_key_id=seaweed.KEY,
        secret_access_key=seaweed.SECRET,
        region="us-east-1",
        client_options={"allow_http": True},
    )


def epoch(cores: int, **options: Any) -> float:
    feed = wavefeed.open(DATASET).feed(
        "SELECT x FROM clips", batch_size=BATCH_SIZE, threads=cores, framework="torch", **options
    )
    return bucket_peers.bytes_per_second(batch["x"] for batch in feed)


def litdata_epoch(caches: Any, workers: int) -> float:
    return bucket_peers.litdata_epoch("s3://store/litdata", next(caches), BATCH_SIZE, workers)


def ranks(bench: Setting, relay: Relay, built: dict[str, Any]) -> list[Line]:
    """The ranks run in turn. Each one is also charged for reading the table of rows."""
    each = []
    for rank in range(RANKS):
        before = relay.traffic()
        epoch(bench.cores, rank=rank, world_size=RANKS)
        each.append(relay.traffic() - before)
    return [
        {
            "Most bytes ÷ a rank's share": ratio(
                max(it.bytes for it in each) * RANKS / built["bytes"]
            ),
            "Rows a request": Figure(built["rows"] / sum(it.requests for it in each)),
        }
    ]


def shuffle(bench: Setting, digits: Path) -> list[Line]:
    """Recordings 0 to 4 of each digit and speaker are the dataset's own test set."""
    with bench.scratch() as out:
        with (out / "digits.jsonl").open("w") as manifest:
            for path in sorted(digits.resolve().glob("*.wav")):
                label, _, index = path.stem.split("_")
                split = "valid" if int(index) < 5 else "train"
                row = {"audio_filepath": str(path), "label": label, "split": split}
                manifest.write(json.dumps(row) + "\n")
        command.run("build", out / "digits.jsonl", out / "digits.lance", "--recipe", "marblenet")

        def accuracy(large_reads: bool, seed: int) -> float:
            options = f"seed = {seed}\nlarge_reads = {json.dumps(large_reads)}\n"
            recipe = RECIPE.read_text().replace("[feeds.train]\n", f"[feeds.train]\n{options}")
            (out / "train.toml").write_text(recipe)
            train = ["--recipe", str(out / "train.toml"), "--epochs", str(EPOCHS), "--json"]
            run = out / f"run-{large_reads}-{seed}"
            done = command.measure("train", out / "digits.lance", "-o", run, *train)
            return float(done.report["metrics"]["accuracy"])

        lines: list[Line] = []
        for name, large_reads in {"Full shuffle": False, "Large reads": True}.items():
            found = [100 * accuracy(large_reads, seed) for seed in range(bench.runs)]
            each = ", ".join(f"{it:.1f}" for it in found)
            lines.append(
                {"Order": name, "Mean, %": Figure(statistics.mean(found), ".1f"), "Seeds": each}
            )
    return lines


if __name__ == "__main__":
    main()
