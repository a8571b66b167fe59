"""Building a dataset, and bringing one up to date."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, cast

from wavefeed import _wavefeed
from wavefeed._address import named_runs
from wavefeed._functions import Functions, prepare
from wavefeed._sources import Source, Sources, Table, column_roles, inputs, named_inputs


def build(
    source: Sources | None = None,
    dataset: str | os.PathLike[str] | None = None,
    *,
    recipe: str | os.PathLike[str] | None = None,
    sql: str | None = None,
    tables: Mapping[str, Source] | None = None,
    add: str | Table | Sequence[str] | None = None,
    drop: str | Sequence[str] = (),
    functions: Functions | None = None,
    models: Mapping[str, str | os.PathLike[str]] | None = None,
    seed: int | None = None,
    root: str | os.PathLike[str] | None = None,
    manifest_format: str | None = None,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    threads: int | None = None,
    max_rejects: int | str | None = None,
    allow_shrink: bool = False,
    allow_resplit: bool = False,
    cluster: str | None = None,
    shard: tuple[int, int] | None = None,
    dry_run: bool = False,
    progress: bool = True,
) -> dict[str, Any]:
    """Builds a dataset, or computes just what is missing from it.

    `build(dataset)` alone updates a dataset from its recorded sources and recipe.

    Args:
        source: A path or a table, a list of them, or a mapping from split names to sources.
        dataset: The dataset's folder, or its `s3://` URL.
        recipe: A built-in recipe's name, or the path of a `.sql` file or a recipe's folder.
        sql: Instead of `recipe`, one `SELECT` from `manifest`, with a unique `id`.
        tables: More tables for the recipe to join or `pick` from, by name.
        add: Columns to add after the recipe's, which later builds keep: SQL over the stored
            columns such as "rms_db(wave) AS level", or a table to join on `id`.
        drop: Added columns to remove.
        functions: Your own functions for the recipe to call; see `wavefeed.function`.
        models: Runs of `wavefeed train` to call as functions, by their names in SQL.
        seed: The seed of the recipe's random functions; by default the recorded seed, or 0.
        root: The folder that relative audio paths start from.
        manifest_format: The format of the sources, if it cannot be detected from their content.
        columns: The sources' column for each role that its name does not show, such as
            `{"path": "clip", "start": "t0:ms", "none": ["start_frame", "end_frame"]}`.
        threads: Worker threads; by default one for each core.
        max_rejects: How many rows may be rejected: a count, or a percentage such as "10%".
        allow_shrink: Commit even if the dataset loses over half its rows.
        allow_resplit: Commit even if audio that has moved to another path changes its split.
        cluster: The `df://HOST:PORT` of a scheduler, whose workers then do the computing.
        shard: `(k, n)` runs task k of a job array of n, counted from 0, and commits nothing.
            The same build without `shard` then commits the work of all tasks.
        dry_run: Say what would be computed and why, and write nothing.
        progress: Show progress on stderr.

    Returns:
        What `wavefeed build --json` prints: `version`, `rows`, `computed`, `rejected` and more.
    """
    if dataset is None:
        if not isinstance(source, str | os.PathLike):
            raise TypeError("give the dataset's folder, as in build(source, dataset, recipe=...)")
        dataset = source
        source = None
    sources = [] if source is None else list(inputs(source))
    if source is not None and not sources:
        raise ValueError("the list of sources is empty")
    if isinstance(add, str | list | tuple):
        expressions, table = [add] if isinstance(add, str) else list(add), None
    else:
        expressions, table = [], None if add is None else next(inputs(cast(Table, add)))
    prepared = prepare(functions)
    with ExitStack() as stack:
        for function in prepared:
            stack.enter_context(function.calling)
        report = _wavefeed.build(
            dataset=Path(dataset).expanduser(),
            sources=sources,
            tables=named_inputs(tables),
            recipe=recipe,
            sql=sql,
            add=expressions,
            add_columns=table,
            drop=[drop] if isinstance(drop, str) else list(drop),
            functions=prepared,
            models=named_runs(models),
            seed=seed,
            root=None if root is None else Path(root).expanduser(),
            manifest_format=manifest_format,
            columns=column_roles(columns),
            threads=threads,
            max_rejects=None if max_rejects is None else str(max_rejects),
            allow_shrink=allow_shrink,
            allow_resplit=allow_resplit,
            cluster=cluster,
            shard=None if shard is None else f"{shard[0]}/{shard[1]}",
            dry_run=dry_run,
            progress=progress,
        )
    return cast(dict[str, Any], json.loads(report))
