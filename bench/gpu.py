"""Times each built-in network in burn and in PyTorch, fed and on one batch that stays on the GPU.

PyTorch is fed twice: by wavefeed, and by a DataLoader. WAVEFEED names a release build with `tch`.
"""

import argparse
import itertools
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

import wavefeed
from bench.gpu_corpus import Corpus, command, decode
from bench.networks.deep_speaker import DeepSpeaker
from bench.networks.marblenet import MarbleNet
from bench.networks.nansy import NansySystem
from bench.networks.segan import Segan
from bench.networks.spleeter import Spleeter
from bench.networks.system import Batch, System

SYSTEMS: dict[str, Callable[[Path], System]] = {
    "marblenet": lambda _: MarbleNet(),
    "spleeter": lambda _: Spleeter(),
    "deep-speaker": lambda _: DeepSpeaker(),
    "segan": lambda _: Segan(),
    "nansy": NansySystem,
}
COLUMNS = ["Network", "In", "Parameters", "Batches", "Clips/s", "Share of resident", "Notes"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("audio", type=Path, metavar="FOLDER", help="recordings to make the corpora from")
    add("--only", action="append", choices=SYSTEMS, help="default: all")
    add("--framework", choices=["burn", "pytorch"], help="default: both")
    add(
        "--encoder", type=Path, metavar="FOLDER", help="a wav2vec 2.0; nansy is timed only with one"
    )
    add("--device", default="cuda", help="default: cuda")
    add("--seconds", type=float, default=30, help="time for each measurement (default: 30)")
    add("--files", type=int, default=400, help="speech files in a corpus (default: 400)")
    add("--batch-size", type=int, help="default: the published one")
    options = parser.parse_args()
    chosen = options.only or [name for name in SYSTEMS if name != "nansy" or options.encoder]
    if "nansy" in chosen and not options.encoder:
        parser.error("nansy needs --encoder")
    if options.files < 2:
        parser.error("--files must be at least 2, since each file is one speaker")
    # `wavefeed train` has this on too.
    torch.backends.cudnn.benchmark = True

    with tempfile.TemporaryDirectory() as scratch:
        corpus = Corpus(decode(options.audio), Path(scratch), options.files)
        print(f"| {' | '.join(COLUMNS)} |\n|{'---|' * len(COLUMNS)}")
        for network in chosen:
            if options.framework != "pytorch":
                time_burn(corpus, network, options)
            if options.framework != "burn":
                time_pytorch(corpus, network, options)
                torch.cuda.empty_cache()


def report(names: list[str], batches: str, rate: float, resident: float, note: str = "") -> None:
    cells = [*names, batches, f"{rate:,.1f}", f"{rate / resident:.1%}", note]
    print(f"| {' | '.join(cells)} |", flush=True)


def time_burn(corpus: Corpus, network: str, options: argparse.Namespace) -> None:
    fixed: list[str | Path | int] = [corpus.dataset(network), "--recipe", network]
    fixed += ["--device", options.device, "--json"]
    fixed += ["--encoder", options.encoder] if network == "nansy" else []
    fixed += ["--batch-size", options.batch_size] if options.batch_size else []

    def train(*more: str | Path | int) -> Any:
        return json.loads(command("train", *fixed, *more))

    trial = train("--dry-run")
    steps = max(5, round(options.seconds / trial["seconds_per_step"]))
    names = [network, "burn", f"{trial['parameters']:,}"]
    resident = train("--steps", steps, "--resident")["clips_per_second"]
    memory = f"{(trial['gpu_memory_bytes'] or 0) / 2**30:.1f} GiB of GPU memory"
    report(names, "resident", resident, resident, memory)
    fed = train("--steps", steps, "-o", corpus.folder / f"{network}-run")
    wait = f"data wait {fed['data_wait_fraction']:.1%}"
    report(names, "wavefeed", fed["clips_per_second"], resident, wait)


def time_pytorch(corpus: Corpus, network: str, options: argparse.Namespace) -> None:
    device = torch.device(options.device)
    system = SYSTEMS[network](options.encoder).to(device)
    size = options.batch_size or system.batch_size
    dataset = wavefeed.open(corpus.dataset(network))
    feed = dataset.feed(recipe=network, batch_size=size, framework="torch", device=str(device))
    workers = min(16, len(os.sched_getaffinity(0)))
    loader = torch.utils.data.DataLoader(
        system.items(corpus.manifests[network]),
        size,
        shuffle=True,
        num_workers=workers,
        persistent_workers=True,
        pin_memory=device.type == "cuda",
    )

    def from_files() -> Iterator[Batch]:
        for batch in loader:
            tensors = {key: x for key, x in batch.items() if isinstance(x, torch.Tensor)}
            moved = {key: x.to(device, non_blocking=True) for key, x in tensors.items()}
            yield system.finish(batch | moved)

    count = sum(each.numel() for each in system.parameters() if each.requires_grad)
    names, first = [network, "PyTorch", f"{count:,}"], next(iter(feed))
    resident = clips_per_second(system, lambda: [first], options.seconds)
    report(names, "resident", resident, resident)
    report(names, "wavefeed", clips_per_second(system, lambda: feed, options.seconds), resident)
    rate = clips_per_second(system, from_files, options.seconds)
    report(names, "DataLoader", rate, resident, f"{workers} workers")


def clips_per_second(system: System, epoch: Callable[[], Iterable[Batch]], seconds: float) -> float:
    """Warms up for a step and a quarter of `seconds`, and then times the training."""
    batches = itertools.chain.from_iterable(epoch() for _ in itertools.count())

    def train(limit: float) -> float:
        clips, started = 0, time.perf_counter()
        for batch in batches:
            system.step(batch)
            clips += len(next(iter(batch.values())))
            if time.perf_counter() - started > limit:
                break
        # Reading a weight waits until the device has finished its queued steps.
        next(system.parameters()).sum().item()
        return clips / (time.perf_counter() - started)

    train(0)
    train(seconds / 4)
    return train(seconds)


if __name__ == "__main__":
    main()
