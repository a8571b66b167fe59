"""Measures the shapes of work that hurt: tiny files, huge files, a cold cache and busy feeds."""

import argparse
import math
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch

from bench import command, corpus, disk, floor, hard_corpora, live_loaders, loaders, setting
from bench.live_loaders import CROP_SECONDS, SAMPLES, SAMPLES_BEFORE_SPEED, SPEEDS
from bench.loaders import Batches
from bench.setting import Setting, say
from bench.tables import Figure, Line, mebibytes, ratio, seconds
from bench.workloads import FRAMING, RATE, WORKLOADS

SMALL_FILES = 450_000
LONG_SECONDS = 10 * 3600
HUGE_FILES, HUGE_SECONDS = 3, 3600
BATCH_SIZE = 32

LOG_MEL = WORKLOADS["utterances"].recipe()
IN_WINDOWS = f"""
    SELECT id || '@' || w.index AS id,
           quantize(log_mel(decode_audio(w.audio), {FRAMING}), 'f16') AS x
    FROM (SELECT id, unnest(windows(audio, 10)) AS w FROM manifest)"""
WAVEFORMS = "SELECT id, quantize(decode_audio(audio), 'i16') AS wave FROM manifest"
AUGMENTED = f"""
    SELECT log_mel(add_noise(crop(faster, {SAMPLES}, at => 'start'),
                             pick('clips', 'wave'), uniform(5, 20)), {FRAMING}) AS x
    FROM (SELECT id, speed(crop(wave, {SAMPLES_BEFORE_SPEED}), choice{SPEEDS}) AS faster
          FROM clips)"""
REFERENCES = "SELECT id, audio, duration FROM manifest"
DECODED = f"""
    SELECT log_mel(pad(resample(decode_audio(part), {RATE}), {SAMPLES}), {FRAMING}) AS x
    FROM (SELECT id, segment(audio, uniform(0, 1) * greatest(duration - {CROP_SECONDS}, 0),
                             least(duration, {CROP_SECONDS})) AS part
          FROM clips)"""

# Takes a scratch folder, and gives lines of a table.
Measure = Callable[[Path], list[Line]]


class Shapes:
    """Each part makes its audio, and returns what measures it."""

    def __init__(self, bench: Setting, arguments: argparse.Namespace) -> None:
        self.bench = bench
        self.feed_seconds: float = arguments.feed_seconds
        self.block_sizes: list[int] = arguments.block_size

    def files(self) -> Measure:
        count = self._scaled(SMALL_FILES)
        manifest = hard_corpora.small_files(self.bench.sources(), count, self.bench.work)

        def measure(out: Path) -> list[Line]:
            first = self._build(f"{count:,} files of 0.125 s", LOG_MEL, manifest, out)
            return [first, self._timed("The same again, unchanged", LOG_MEL, manifest, out)]

        return measure

    def recording(self) -> Measure:
        length = self._scaled(LONG_SECONDS)
        manifest = hard_corpora.long_recording(self.bench.sources(), length, self.bench.work)
        name = f"One recording of {length / 3600:.3g} h"
        return lambda out: [
            self._build(f"{name}, in windows of 10 s", IN_WINDOWS, manifest, out),
            self._build(f"{name}, whole", LOG_MEL, manifest, out),
        ]

    def huge(self) -> Measure:
        small, length = self.bench.manifest("utterances"), self._scaled(HUGE_SECONDS)
        manifest = hard_corpora.with_huge_files(small, self.bench.sources(), HUGE_FILES, length)
        name = f"utterances, then {HUGE_FILES} files of {length / 3600:.3g} h"
        return lambda out: [self._build(name, LOG_MEL, manifest, out)]

    def cold(self) -> Measure:
        manifest = self.bench.manifest("utterances")
        return lambda out: [
            self._build("utterances, warm cache", LOG_MEL, manifest, out),
            self._build("utterances, cold cache", LOG_MEL, manifest, out, disk.evict),
        ]

    def cold_feed(self) -> Measure:
        manifest, cores = self.bench.manifest("segments"), self.bench.cores

        def measure(out: Path) -> list[Line]:
            dataset = out / "dataset"
            built = command.build(WORKLOADS["segments"].recipe(), manifest, dataset, cores).report
            packs, rows = disk.packs(dataset), built["rows"]
            disk.evict(packs)
            bare = floor.reads_per_second(packs, built["bytes"] // rows, rows, cores)
            speeds = {}
            for block_size in [None, *self.block_sizes]:
                disk.evict(packs)
                name = f"Cold, block_size={block_size}" if block_size else "Cold"
                speeds[name] = self._epoch_speed(dataset, block_size=block_size)
            speeds["Warm"] = self._epoch_speed(dataset)
            speeds["Cold, bare reads, one at a time on each core"] = bare
            return [
                {"Feed": name, "Items/s": Figure(speed), "÷ cold": ratio(speed / speeds["Cold"])}
                for name, speed in speeds.items()
            ]

        return measure

    def augment(self) -> Measure:
        manifest, cores = self.bench.manifest("utterances"), self.bench.cores

        def measure(out: Path) -> list[Line]:
            command.build(WAVEFORMS, manifest, out / "dataset", cores)
            peer = live_loaders.augmenting(manifest, out, BATCH_SIZE, cores)
            return [self._feed("Speed and noise, from waveforms", out / "dataset", AUGMENTED, peer)]

        return measure

    def references(self) -> Measure:
        manifests = {"FLAC": self.bench.manifest("utterances"), "MP3": self.bench.manifest("mp3")}

        def measure(out: Path) -> list[Line]:
            lines = []
            for codec, manifest in manifests.items():
                disk.warm(corpus.files_of(manifest))
                command.build(REFERENCES, manifest, out / codec, self.bench.cores)
                peer = live_loaders.decoding(manifest, BATCH_SIZE, self.bench.cores)
                lines.append(self._feed(f"From references to {codec}", out / codec, DECODED, peer))
            return lines

        return measure

    def _scaled(self, size: int) -> int:
        return math.ceil(size * self.bench.scale)

    def _build(
        self,
        name: str,
        recipe: str,
        manifest: Path,
        out: Path,
        set_cache: Callable[[list[Path]], None] = disk.warm,
    ) -> Line:
        disk.clear(out / "dataset")
        set_cache(corpus.files_of(manifest))
        return self._timed(name, recipe, manifest, out)

    def _timed(self, name: str, recipe: str, manifest: Path, out: Path) -> Line:
        built = command.build(recipe, manifest, out / "dataset", self.bench.cores)
        say(f"{name}: {built.seconds:.1f} s")
        return {
            "Build": name,
            "Rows": Figure(built.report["rows"]),
            "Seconds": seconds(built.seconds),
            "× real time": Figure(built.report["audio_seconds"] / built.seconds),
            "Peak MiB": mebibytes(built.peak_bytes),
            "Cores busy": ratio(built.cores_used()),
            "In the last fifth": ratio(built.cores_used(last=0.2)),
        }

    def _epoch_speed(self, dataset: Path, **options: Any) -> float:
        """One epoch and no more, since a second would find every row in the cache."""
        batches = loaders.wavefeed_batches(
            dataset, "SELECT x FROM clips", 128, self.bench.cores, epoch_size=None, **options
        )
        start = time.perf_counter()
        return sum(map(len, batches)) / (time.perf_counter() - start)

    def _feed(self, name: str, dataset: Path, query: str, peer: Iterable[Batches]) -> Line:
        theirs = loaders.best_speed(peer, self.feed_seconds)
        batches = loaders.wavefeed_batches(dataset, query, BATCH_SIZE, self.bench.cores)
        ours = loaders.items_per_second(batches, self.feed_seconds)
        return {
            "Feed": name,
            "wavefeed": Figure(ours),
            "DataLoader": Figure(theirs),
            "÷ DataLoader": ratio(ours / theirs),
        }


TABLES = {
    "Builds of awkward corpora": {
        "files": Shapes.files,
        "recording": Shapes.recording,
        "huge": Shapes.huge,
        "cold": Shapes.cold,
    },
    "One epoch of the segments": {"cold-feed": Shapes.cold_feed},
    f"Feeds that compute log-mel from crops of {CROP_SECONDS} s, in items a second": {
        "augment": Shapes.augment,
        "references": Shapes.references,
    },
}


def main() -> None:
    names = [name for parts in TABLES.values() for name in parts]
    parser = setting.parser("bench.shapes", __doc__, names)
    add = parser.add_argument
    add("--feed-seconds", type=float, default=3, help="time for each feed (default: 3)")
    add("--block-size", type=int, nargs="*", default=[16, 128], help="for cold-feed")
    arguments = parser.parse_args()
    bench = Setting.of(arguments)
    shapes = Shapes(bench, arguments)
    torch.set_num_threads(1)
    for title, parts in TABLES.items():
        chosen = [part(shapes) for name, part in parts.items() if name in (arguments.only or names)]
        lines = []
        for measure in [] if arguments.prepare else chosen:
            with bench.scratch() as out:
                lines += measure(out)
        bench.results.add(title, lines)


if __name__ == "__main__":
    main()
