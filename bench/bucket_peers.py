"""Other ways to read the segments from a bucket. Each function times one shuffled epoch."""

import asyncio
import os
import time
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import obstore
import torch
import webdataset

# LitData would otherwise ask PyPI for its newest version.
os.environ["LITDATA_DISABLE_VERSION_CHECK"] = "1"
import litdata

# It has no option for a server without TLS, and its slower fallback would be unfair to it.
litdata.streaming.downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True

RANGE_BYTES = 8 << 20
RANGES_IN_FLIGHT = 48
BUFFERED_ROWS = 2000


def download(store: Any, prefix: str) -> float:
    """Bytes a second of ranged requests for every object, whose bytes are dropped at once."""
    objects = obstore.list(store, prefix).collect()
    ranges = [
        (it["path"], start, min(start + RANGE_BYTES, it["size"]))
        for it in objects
        for start in range(0, it["size"], RANGE_BYTES)
    ]

    async def fetch_some() -> None:
        while ranges:
            path, start, end = ranges.pop()
            await obstore.get_range_async(store, path, start=start, end=end)

    async def fetch_all() -> None:
        await asyncio.gather(*(fetch_some() for _ in range(RANGES_IN_FLIGHT)))

    start = time.perf_counter()
    asyncio.run(fetch_all())
    return float(sum(it["size"] for it in objects) / (time.perf_counter() - start))


def webdataset_epoch(store: Any, prefix: str, size: int, workers: int) -> float:
    """Bytes a second. Signed URLs let curl stream each shard, with no S3 client to start."""
    paths = [it["path"] for it in obstore.list(store, prefix).collect()]
    urls = obstore.sign(store, "GET", paths, timedelta(hours=1))
    batches = (
        webdataset.WebDataset(list(urls), shardshuffle=len(paths))
        .shuffle(BUFFERED_ROWS)
        .decode()
        .to_tuple("npy")
        .batched(size)
    )
    loader = webdataset.WebLoader(batches, batch_size=None, num_workers=workers)
    return bytes_per_second(batch[0] for batch in loader)


def write_litdata(features: Path, out: Path) -> None:
    """Chunks of 16 MB, so that even this small corpus has several for each worker."""
    cache = litdata.streaming.Cache(str(out), chunk_bytes="16MB")
    for number, path in enumerate(sorted(features.iterdir())):
        cache[number] = np.load(path)
    cache.done()
    cache.merge()


def litdata_epoch(url: str, cache: Path, size: int, workers: int) -> float:
    """Bytes a second. `cache` must be new, or LitData would read its chunks from there."""
    rows = litdata.StreamingDataset(url, cache_dir=str(cache), shuffle=True, max_pre_download=4)
    return bytes_per_second(litdata.StreamingDataLoader(rows, batch_size=size, num_workers=workers))


def bytes_per_second(batches: Iterable[torch.Tensor]) -> float:
    """Counts each value as the two bytes that it is stored in, from the start of the loop."""
    start = time.perf_counter()
    values = sum(batch.float().numel() for batch in batches)
    return 2 * values / (time.perf_counter() - start)
