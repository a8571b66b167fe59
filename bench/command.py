"""Runs the `wavefeed` command: the one that `WAVEFEED` names, or else the one on the path."""

import json
import os
from pathlib import Path

import numpy as np

from bench import process
from bench.corpus import Row
from bench.process import Finished

CHECKED_ROWS = 8
CHECKED_FRAMES = 64


def build(
    recipe: str, manifest: Path | list[Path], dataset: Path, cores: int, *options: str
) -> Finished:
    """Times the whole process of a build, which includes hashing, syncing and the commit."""
    fixed = ["--threads", str(cores), "--max-rejects", "0", "--json"]
    sources = manifest if isinstance(manifest, list) else [manifest]
    return measure("build", *sources, dataset, "--sql", recipe, *fixed, *options)


def difference(dataset: Path, script_output: Path, rows: list[Row]) -> float:
    """Compares the dataset with the tuned script's files, on rows from all over the manifest.

    Returns the worst row's RMS error, divided by the standard deviation of that row's values.
    """
    chosen = rows[:: max(1, len(rows) // CHECKED_ROWS)]
    ids = ", ".join(f"'{row.id}'" for row in chosen)
    query = (
        f"SELECT id, frames(x) AS frames, to_list(crop(x, {CHECKED_FRAMES}, at => 0)) AS head "
        f"FROM clips WHERE id IN ({ids})"
    )
    lines = run("sql", dataset, query, "--format", "jsonl").splitlines()
    built = {found["id"]: found for found in map(json.loads, lines)}
    errors = []
    for row in chosen:
        expected = np.load(script_output / f"{row.id}.npy")
        if built[row.id]["frames"] != len(expected):
            raise SystemExit(
                f"{row.id} has {built[row.id]['frames']} frames, and the script's {len(expected)}"
            )
        head = expected[:CHECKED_FRAMES].astype(np.float64)
        error = np.array(built[row.id]["head"])[: len(head)] - head
        errors.append(np.sqrt(np.mean(error**2)) / expected.std(dtype=np.float64))
    return float(np.max(errors))


def run(*arguments: str | Path) -> bytes:
    """Returns the command's output. If the command fails, the benchmark exits."""
    return measure(*arguments).output


def measure(*arguments: str | Path) -> Finished:
    return process.run(program(), *arguments)


def program() -> str:
    return os.environ.get("WAVEFEED", "wavefeed")
