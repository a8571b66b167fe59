"""Times wavefeed's feeds into Python against the peers' loaders.

The part `stored` reads stored features from the page cache, `cold` reads them from the disk, and
`computed` computes features for every batch. `augmented` does so for whole utterances, with every
usual augmentation. `waveforms` compares the ways to keep sound. WAVEFEED names the command, and the
feeds come from the installed Python package. Both should be release builds.
"""

import os
import statistics
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import torch

from bench import command, corpus, disk, live_loaders, loaders, peers, setting
from bench.flat_array import FlatArray
from bench.live_loaders import CROP_SECONDS, SAMPLES, SAMPLES_BEFORE_SPEED, SPEEDS
from bench.loaders import Batches
from bench.setting import Setting, say
from bench.tables import Figure, Line, by_workload, ratio
from bench.workloads import FRAMING, RATE, WORKLOADS, Batching, Workload

PARTS = ["stored", "cold", "computed", "augmented", "waveforms"]
BLOCK_SIZES = [16, 128]
COMPUTED_BATCH_SIZE = 32

WAVEFORMS = "SELECT id, quantize(decode_audio(audio), '{}') AS wave FROM manifest"
AUGMENTED = f"""
    SELECT log_mel(add_noise(crop(faster, {SAMPLES}, at => 'start'),
                             pick('clips', 'wave'), uniform(5, 20)), {FRAMING}) AS x
    FROM (SELECT id, speed(crop(wave, {SAMPLES_BEFORE_SPEED}), choice{SPEEDS}) AS faster
          FROM clips)"""
REFERENCES = "SELECT id, audio, duration FROM manifest"
SEGMENTS = f"""
    (SELECT id, segment(audio, uniform(0, 1) * greatest(duration - {CROP_SECONDS}, 0),
                        least(duration, {CROP_SECONDS})) AS part
     FROM clips)"""
DECODED = f"""
    SELECT log_mel(pad(resample(decode_audio(part), {RATE}), {SAMPLES}), {FRAMING}) AS x
    FROM {SEGMENTS}"""


def main() -> None:
    parser = setting.parser("bench.feeds", __doc__, PARTS, runs=5)
    parser.add_argument("--seconds", type=float, default=2, help="length of a run (default: 2)")
    arguments = parser.parse_args()
    bench, parts, seconds = Setting.of(arguments), arguments.only or PARTS, arguments.seconds
    torch.set_num_threads(1)
    if "stored" in parts:
        speeds = {
            name: stored(bench, workload, workload.batching, seconds)
            for name, workload in WORKLOADS.items()
            if workload.batching
        }
        against = {"best other loader": list(peers.MODULES), "flat array": ["flat array"]}
        title = "Feed into Python from the page cache, in items a second"
        bench.results.add(title, by_workload("Feed", speeds, against))
    if "cold" in parts:
        bench.results.add("One epoch of the segments", cold(bench))
    if "computed" in parts:
        title = f"Feeds that compute log-mel from crops of {CROP_SECONDS} s, in items a second"
        bench.results.add(title, computed(bench, seconds))
    if "augmented" in parts:
        title = "Feeds that augment whole utterances, in clips a second"
        bench.results.add(title, augmented(bench, seconds))
    if "waveforms" in parts:
        title = f"Waveforms: their size, and a feed of crops of {CROP_SECONDS} s"
        bench.results.add(title, waveforms(bench, seconds))


def stored(
    bench: Setting, workload: Workload, batching: Batching, seconds: float
) -> dict[str, float]:
    """Items a second from wavefeed, from the flat array and from each peer's fastest loader."""
    manifest, cores, modules = bench.manifest(workload.name), bench.cores, peers.of(workload)
    with bench.scratch() as out:
        dataset, runs = out / "wavefeed", defaultdict(list)
        command.build(workload.recipe(), manifest, dataset, cores)
        features = {name: peers.features(name, workload, manifest, cores) for name in modules}
        disk.warm(features["script"].iterdir())
        flat = FlatArray(features["script"], out / "flat", batching)
        os.sync()  # Writes that are still pending would slow the first runs.

        for _ in range(bench.runs):
            disk.warm([*disk.packs(dataset), out / "flat"])
            runs["wavefeed"].append(
                loaders.wavefeed_speed(dataset, batching.query, batching.size, cores, seconds)
            )
            runs["flat array"].append(flat.items_per_second(cores, seconds))
        for name, peer in modules.items():
            disk.warm(path for path in features[name].rglob("*") if path.is_file())
            speed = loaders.best_speed(peer.loaders(features[name], batching, cores), seconds)
            runs[name].append(speed)
    for name, each in runs.items():
        say(f"{workload.name}, {name}: {' '.join(f'{speed:,.0f}' for speed in each)} items/s")
    return {name: statistics.median(each) for name, each in runs.items()}


def cold(bench: Setting) -> list[Line]:
    """Times a single epoch, because a second epoch would find every row in the page cache."""
    cases = [
        ("From the page cache", disk.warm, None),
        ("From the disk", disk.evict, None),
        *((f"From the disk, `block_size={size}`", disk.evict, size) for size in BLOCK_SIZES),
    ]
    manifest, query, runs = bench.manifest("segments"), "SELECT x FROM clips", defaultdict(list)
    with bench.scratch() as out:
        dataset = out / "dataset"
        command.build(WORKLOADS["segments"].recipe(), manifest, dataset, bench.cores)
        for name, set_cache, block_size in cases * bench.runs:
            batches = loaders.wavefeed_batches(
                dataset, query, 128, bench.cores, epoch_size=None, block_size=block_size
            )
            set_cache(disk.packs(dataset))
            start = time.perf_counter()
            runs[name].append(sum(map(len, batches)) / (time.perf_counter() - start))
    return [
        {"Feed": name, "Items a second": Figure(statistics.median(each))}
        for name, each in runs.items()
    ]


def computed(bench: Setting, seconds: float) -> list[Line]:
    size, cores = COMPUTED_BATCH_SIZE, bench.cores

    def compare(name: str, dataset: Path, query: str, peer: Iterable[Batches]) -> Line:
        theirs = loaders.best_speed(peer, seconds)
        disk.warm(dataset.glob("_blobs/*"))
        ours = statistics.median(
            loaders.wavefeed_speed(dataset, query, size, cores, seconds) for _ in range(bench.runs)
        )
        figures = {"wavefeed": Figure(ours), "DataLoader": Figure(theirs)}
        return {"Feed": name, **figures, "Ratio": ratio(ours / theirs)}

    flac, mp3 = bench.manifest("utterances"), bench.manifest("mp3")
    with bench.scratch() as out:
        command.build(WAVEFORMS.format("i16"), flac, out / "waves", cores)
        peer = live_loaders.augmenting(flac, out, size, cores)
        lines = [compare("Stored waveforms, with speed and noise", out / "waves", AUGMENTED, peer)]
        for codec, manifest in {"FLAC": flac, "MP3": mp3}.items():
            disk.warm(corpus.files_of(manifest))
            command.build(REFERENCES, manifest, out / codec, cores)
            peer = live_loaders.decoding(manifest, size, cores)
            lines.append(compare(f"References to {codec} files", out / codec, DECODED, peer))
    return lines


def augmented(bench: Setting, seconds: float) -> list[Line]:
    from bench import augmented_utterances as job  # It imports Lhotse, which takes seconds.

    manifest, cores = bench.manifest("utterances"), bench.cores
    cases = {"At 44.1 and 48 kHz": job.RECORDED_RATES, "At the clips' rate": (RATE, RATE)}
    with bench.scratch() as out:
        folders = {name: out / str(rates[0]) for name, rates in cases.items()}
        for name, folder in folders.items():
            tables = job.write_sounds(folder, *cases[name])
            command.build(WAVEFORMS.format("i16"), manifest, folder / "waves", cores, *tables)
        # Lhotse gives only a few batches a second, so its runs are longer.
        peer = job.lhotse_loaders(manifest, out / str(RATE), out / "lhotse", cores)
        theirs = loaders.best_speed(peer, 4 * seconds)
        disk.warm(out.glob("*/waves/_blobs/*"))
        runs = defaultdict(list)
        for name, folder in [*folders.items()] * bench.runs:
            runs[name].append(loaders.items_per_second(job.feed(folder / "waves", cores), seconds))
    speeds = {name: statistics.median(each) for name, each in runs.items()}
    return [
        {
            "Noise and rooms": name,
            "wavefeed": Figure(ours),
            "Lhotse": Figure(theirs),
            "Ratio": ratio(ours / theirs),
        }
        for name, ours in speeds.items()
    ]


def waveforms(bench: Setting, seconds: float) -> list[Line]:
    """Stores the utterances in each way. The files are libFLAC's, at its default level."""
    manifest, size, cores = bench.manifest("utterances"), COMPUTED_BATCH_SIZE, bench.cores
    files, references = corpus.files_of(manifest), "References to FLAC files"
    crops = f"SELECT crop(wave, {SAMPLES}) AS x FROM clips"
    cases = {
        references: (REFERENCES, f"SELECT decode_audio(part) AS x FROM {SEGMENTS}"),
        "`flac`": (WAVEFORMS.format("flac"), crops),
        "`i16`": (WAVEFORMS.format("i16"), crops),
    }
    disk.warm(files)
    with bench.scratch() as out:
        datasets = {name: out / str(number) for number, name in enumerate(cases)}
        builds = {
            name: command.build(recipe, manifest, datasets[name], cores)
            for name, (recipe, _) in cases.items()
        }
        disk.warm(out.glob("*/_blobs/*"))
        runs = defaultdict(list)
        for name, (_, query) in [*cases.items()] * bench.runs:
            runs[name].append(loaders.wavefeed_speed(datasets[name], query, size, cores, seconds))
    speeds = {name: statistics.median(each) for name, each in runs.items()}
    sizes = {name: built.report["bytes"] for name, built in builds.items()}
    sizes[references] = sum(file.stat().st_size for file in files)
    return [
        {
            "Stored as": name,
            "MB": Figure(sizes[name] / 1e6),
            "Bytes ÷ files": ratio(sizes[name] / sizes[references]),
            "Build, seconds": Figure(builds[name].seconds, ".2f"),
            "Crops a second": Figure(speeds[name]),
            "Crops ÷ references": ratio(speeds[name] / speeds[references]),
        }
        for name in cases
    ]


if __name__ == "__main__":
    main()
