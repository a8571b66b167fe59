"""Several datasets as one, with a share of each epoch for each."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from wavefeed._address import Address, absolute, named_runs, named_tables
from wavefeed._dataset import Dataset
from wavefeed._functions import Functions, bind
from wavefeed._sources import Source

Member = str | os.PathLike[str] | Dataset


def mix(
    datasets: Mapping[str, Member],
    *,
    weights: Mapping[str, float] | None = None,
    temperature: float | None = None,
    by: Literal["seconds", "rows"] = "seconds",
    tables: Mapping[str, Source] | None = None,
    functions: Functions | None = None,
    models: Mapping[str, str | os.PathLike[str]] | None = None,
) -> Dataset:
    """Opens several datasets as one table `clips`, whose column `dataset` has their names.

    A feed takes each dataset's share in every epoch, and goes through all of a dataset's rows
    before it repeats one. With neither `weights` nor `temperature`, an epoch has every row once.

    Args:
        datasets: By name, a path for its newest version, or what `wavefeed.open` gave.
        weights: The share of each dataset. They need not add up to 1.
        temperature: Instead of `weights`, shares proportional to size ** (1 / temperature).
        by: Whether shares are of seconds or of rows.
        tables, functions, models: As in `wavefeed.open`.
    """
    if not isinstance(datasets, Mapping) or not isinstance(weights, Mapping | None):
        raise TypeError('datasets and weights go by name, as in {"books": "books.lance"}')
    if by not in ("seconds", "rows"):
        raise ValueError(f"by must be 'seconds' or 'rows', not {by!r}")
    shares = {
        "weights": None if weights is None else {it: _finite(weights[it]) for it in weights},
        "temperature": None if temperature is None else _finite(temperature),
        "by": by,
    }
    members = [_described(name, member) for name, member in datasets.items()]
    described = json.dumps({"datasets": members, "shares": shares})
    address = Address(
        path=Path(f"mix of {', '.join(datasets)}"),
        at=None,
        tables=named_tables(tables),
        functions=bind(functions),
        models=named_runs(models),
        root=None,
        manifest_format=None,
        columns=[],
        working_directory=Path.cwd(),
        mix=described,
    )
    return Dataset(address)


def _finite(number: float) -> float:
    if not math.isfinite(number):
        raise ValueError(f"a weight or a temperature must be a finite number, not {number}")
    return float(number)


def _described(name: str, member: Member) -> tuple[str, str, object]:
    if not isinstance(name, str):
        raise TypeError(f"a dataset's name must be text, not {name!r}")
    if not isinstance(member, Dataset):
        return name, str(absolute(Path(member).expanduser())), None
    if member.version is None:
        raise TypeError(f"{name} is a source or a mix; only built datasets can be mixed")
    return name, str(member._address.path), json.loads(member._native.identity)
