"""Measures the bytes and the error of each encoding of features, and of lilcom."""

from pathlib import Path

import lilcom
import numpy as np
from numpy.typing import NDArray

import wavefeed
from bench import command, corpus, setting
from bench.setting import Setting
from bench.tables import Figure, Line
from bench.workloads import WORKLOADS

FEATURES = {"utterances": "80 log-mel", "segments": "64 MFCC"}
# Lhotse's setting for lilcom, which rounds values to multiples of 1/32.
TICK_POWER = -5

Values = list[NDArray[np.float32]]


def main() -> None:
    arguments = setting.parser("bench.size", __doc__, FEATURES).parse_args()
    bench = Setting.of(arguments)
    lines = [line for name in arguments.only or FEATURES for line in compare(bench, name)]
    bench.results.add("Size and error", lines)


def compare(bench: Setting, name: str) -> list[Line]:
    manifest = bench.manifest(name)
    # The later files of a workload repeat these recordings at other gains.
    distinct = corpus.files_of(manifest)[: len(bench.sources())]
    where = f"WHERE split_part(id, '-', 1) <= '{distinct[-1].stem}'"
    stored = {}
    with bench.scratch() as out:
        for encoding in ("f32", "f16", "u8"):
            recipe = f"{WORKLOADS[name].recipe(encoding)} {where}"
            built = command.build(recipe, manifest, out / encoding, bench.cores)
            stored[encoding] = built.report["bytes"], read(out / encoding)
    _, exact = stored.pop("f32")
    packed = [lilcom.compress(values.copy(), tick_power=TICK_POWER) for values in exact]
    stored["lilcom"] = sum(map(len, packed)), list(map(lilcom.decompress, packed))

    lines: list[Line] = []
    for encoding, (size, values) in stored.items():
        error = np.concatenate(values).astype(np.float64) - np.concatenate(exact)
        lines.append(
            {
                "Features": FEATURES[name],
                "Stored as": encoding,
                "Bytes a value": Figure(size / error.size, ".2f"),
                "RMS error": Figure(float(np.sqrt(np.mean(error**2))), ".4f"),
                "Largest error": Figure(float(np.abs(error).max()), ".4f"),
            }
        )
    return lines


def read(dataset: Path) -> Values:
    """Every row's values as a feed returns them, in the order of the ids."""
    feed = wavefeed.open(dataset).feed("SELECT id, x FROM clips", batch_size=1, shuffle=False)
    rows = {batch["id"][0]: batch["x"][0].copy() for batch in feed}
    return [rows[key] for key in sorted(rows)]


if __name__ == "__main__":
    main()
