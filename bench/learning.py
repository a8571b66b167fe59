"""Trains narrow networks on real audio, and prints their held-out figures beside baselines.

WAVEFEED names the command. The default is the `wavefeed` on the path.
"""

import argparse
import json
import resource
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import command
from bench import learning_corpora as corpora
from bench.learning_corpora import Row, Samples, Speech

RECIPES = Path(__file__).parent.parent / "recipes"
# With a learning rate of 0, these steps only gather the statistics of batch normalisation.
UNTRAINED_STEPS = 5

Figures = dict[str, float]


@dataclass(frozen=True)
class Plan:
    """How a built-in recipe is scaled down to minutes of one core."""

    recipe: str
    model: str
    steps: int
    learning_rate: float
    feed_edits: dict[str, str]

    def toml(self, learning_rate: float) -> str:
        text = (RECIPES / self.recipe / "train.toml").read_text(encoding="utf-8")
        feeds = text[text.index("[feeds.train]") :]
        for old, new in self.feed_edits.items():
            if old not in feeds:
                raise SystemExit(f"the feeds of the recipe {self.recipe} have no {old!r}")
            feeds = feeds.replace(old, new)
        return (
            f'[model]\nnetwork = "{self.recipe}"\n{self.model}\n'
            f'[training]\noptimizer = {{ name = "adam" }}\nlearning_rate = {learning_rate}\n'
            f"warmup = 0.05\nhold = 0.25\nfinal_learning_rate = {learning_rate / 100}\n{feeds}"
        )


SEGAN = Plan(
    "segan",
    "width = 4\npreemphasis = 0.0",
    steps=1800,
    learning_rate=1e-3,
    feed_edits={
        "train]\nbatch_size = 100": "train]\nbatch_size = 8",
        "preemphasis(": "",
        ", 0.95)": "",
        "16384": "2048",
        "16383": "2047",
        "8192": "2048",
    },
)
# The other two plans also draw more crops from a clip, so that validation runs once, at the end.
SPLEETER = Plan(
    "spleeter",
    "width = 4",
    steps=80,
    learning_rate=5e-3,
    feed_edits={"size = 4": "size = 2", "512)) AS turn": "1)) AS turn", "512": "64"},
)
DEEP_SPEAKER = Plan(
    "deep-speaker",
    "width = 4",
    steps=150,
    learning_rate=3e-3,
    feed_edits={
        "size = 96": "size = 24",
        "FROM clips WHERE split ILIKE 'train%'": (
            "FROM (SELECT *, unnest(range(256)) AS turn FROM clips WHERE split ILIKE 'train%')"
        ),
    },
)


class Experiment:
    """A dataset, and runs of one plan on it."""

    def __init__(self, plan: Plan, rows: Iterable[Row], folder: Path, device: str) -> None:
        self.plan, self.rows, self.folder, self.device = plan, list(rows), folder, device
        manifest = folder / "manifest.jsonl"
        manifest.write_text("".join(json.dumps(row) + "\n" for row in self.rows), encoding="utf-8")
        options = ["--recipe", plan.recipe, "--max-rejects", "0"]
        command.run("build", manifest, folder / "data.lance", *options)

    def run(self, name: str, steps: int, learning_rate: float, *options: str | Path) -> Figures:
        """The validation figures of a run, and its `minutes` of CPU time."""
        recipe = self.folder / f"{name}.toml"
        recipe.write_text(self.plan.toml(learning_rate), encoding="utf-8")
        options += ("--recipe", recipe, "--steps", str(steps), "--device", self.device, "--json")
        before = cpu_minutes()
        output = command.run(
            "train", self.folder / "data.lance", "-o", self.folder / name, *options
        )
        return {**json.loads(output)["metrics"], "minutes": cpu_minutes() - before}

    def untrained(self) -> Figures:
        return self.run("untrained", UNTRAINED_STEPS, 0)

    def trained(self, scale: float) -> Figures:
        return self.run("trained", max(1, round(self.plan.steps * scale)), self.plan.learning_rate)


def cpu_minutes() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) / 60


def table_row(
    title: str, figure: str, trained: Figures, untrained: Figures, baselines: Figures
) -> str:
    others = "; ".join(f"{name} {value:.3g}" for name, value in baselines.items())
    figures = f"{trained[figure]:.3g} | {untrained[figure]:.3g}"
    return f"| {title} | `{figure}` | {figures} | {others} | {trained['minutes']:.1f} |"


def new_folder(parent: Path, name: str) -> Path:
    folder = parent / name
    folder.mkdir(parents=True)
    return folder


def segan(given: argparse.Namespace, speech: Speech, scratch: Path) -> Iterator[str]:
    def rows(held_out: str, trained: Figures, untrained: Figures) -> Iterator[str]:
        for figure in ["segmental_snr", "l1"]:
            baseline = {"noisy input": trained[f"noisy_{figure}"]}
            yield table_row(f"SEGAN | {held_out}", figure, trained, untrained, baseline)

    folder = new_folder(scratch, "segan")
    mixed = Experiment(
        SEGAN, corpora.noisy_speech(speech, given.noise, folder), folder, given.device
    )
    trained = mixed.trained(given.scale)
    yield from rows("Speakers and noises", trained, mixed.untrained())
    if given.pairs:
        # A run needs a row to train on, though a learning rate of 0 leaves its weights alone.
        pairs = [mixed.rows[0], *corpora.recorded_pairs(given.pairs)]
        other = Experiment(SEGAN, pairs, new_folder(scratch, "pairs"), given.device)
        found = other.run("trained", 1, 0, "--weights", folder / "trained/model.safetensors")
        found["minutes"] = trained["minutes"]
        yield from rows("Another corpus", found, other.untrained())


def spleeter(given: argparse.Namespace, speech: Speech, scratch: Path) -> Iterator[str]:
    one, many = new_folder(scratch, "song"), new_folder(scratch, "music")
    for held_out, folder, rows in [
        ("A passage", one, corpora.song_passages(given.song, one)),
        (
            "Speakers and song",
            many,
            corpora.speech_over_music(speech, given.music, given.song, many),
        ),
    ]:
        experiment = Experiment(SPLEETER, rows, folder, given.device)
        trained = experiment.trained(given.scale)
        baselines = {"mix": trained["passthrough_l1"], "fixed mask": fixed_mask(experiment.rows)}
        yield table_row(f"Spleeter | {held_out}", "l1", trained, experiment.untrained(), baselines)


def fixed_mask(rows: list[Row]) -> float:
    """The held-out `l1` of the one gain for each bin and stem that suits the training rows best."""

    def magnitudes(signal: str, split: str) -> Samples:
        paths = (Path(row[f"{signal}_path"]) for row in rows if row["split"] == split)
        waves = (corpora.read(path, corpora.MUSIC_RATE) for path in paths)
        frames = [np.lib.stride_tricks.sliding_window_view(x, 4096)[::1024] for x in waves]
        return np.abs(np.fft.rfft(np.concatenate(frames) * np.hanning(4097)[:-1])[:, :1024])

    mix, held_out_mix = magnitudes("mix", "train"), magnitudes("mix", "valid")
    error = 0.0
    for stem in ["vocals", "accompaniment"]:
        ratios = magnitudes(stem, "train") / (mix + 1e-12)
        gains = np.quantile(ratios, 0.5, axis=0, weights=mix, method="inverted_cdf")
        error += np.abs(gains * held_out_mix - magnitudes(stem, "valid")).mean()
    return error


def deep_speaker(given: argparse.Namespace, speech: Speech, scratch: Path) -> Iterator[str]:
    folder = new_folder(scratch, "deep-speaker")
    experiment = Experiment(DEEP_SPEAKER, corpora.speakers(speech), folder, given.device)
    trained, untrained = experiment.trained(given.scale), experiment.untrained()
    baseline = {"mean spectrum": trained["spectrum_equal_error_rate"]}
    yield table_row("Deep Speaker | Speakers", "equal_error_rate", trained, untrained, baseline)


# Each network, and the folders that it needs besides speech.
NETWORKS = {
    "segan": (segan, ["noise"]),
    "spleeter": (spleeter, ["song", "music"]),
    "deep-speaker": (deep_speaker, []),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("training", type=Path, help="speech to train on, in files named SPEAKER-*")
    add("held_out", type=Path, help="speech of other speakers, several files of each")
    add("--noise", type=Path, help="noises, for SEGAN")
    add("--pairs", type=Path, help="clean/ and noisy/ of another corpus, for SEGAN; optional")
    add("--song", type=Path, help="the stems of a song, one named *vocals, for Spleeter")
    add("--music", type=Path, help="other music without vocals, for Spleeter")
    add("--only", action="append", choices=NETWORKS, help="default: all")
    add("--scale", type=float, default=1, help="multiplies the steps of each run (default: 1)")
    add("--device", default="flex", help="default: flex")
    add("--keep", type=Path, metavar="FOLDER", help="a new folder for the corpora and the runs")
    given = parser.parse_args()
    chosen = {name: NETWORKS[name] for name in given.only or NETWORKS}
    for name, (_, needs) in chosen.items():
        if missing := [f"--{need}" for need in needs if not getattr(given, need)]:
            parser.error(f"{name} needs {' and '.join(missing)}")
    if given.keep and given.keep.exists():
        parser.error(f"{given.keep} exists; give --keep a new folder")
    speech = Speech(corpora.audio_files(given.training), corpora.audio_files(given.held_out))

    print("| Network | Held out | Figure | Trained | Untrained | Baselines | CPU-minutes |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for measure, _ in chosen.values():
            for row in measure(given, speech, Path(given.keep or scratch).absolute()):
                print(row, flush=True)


if __name__ == "__main__":
    main()
