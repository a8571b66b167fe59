"""Turns audio into a versioned training set that you query with SQL and stream to a GPU.

import wavefeed

wavefeed.build("train.jsonl", "speech.lance", recipe="kaldi-fbank")
for batch in wavefeed.open("speech.lance").feed("SELECT mel, text FROM clips", batch_size=32):
    batch["mel"], batch["mel_lengths"], batch["text"]
"""

from wavefeed._build import build
from wavefeed._dataset import Dataset, open
from wavefeed._feed import Batch, Feed
from wavefeed._functions import Function, function
from wavefeed._mix import mix
from wavefeed._sources import Source
from wavefeed._types import Tensor
from wavefeed._wavefeed import VERSION as _VERSION
from wavefeed._wavefeed import (
    BuildError,
    DatasetError,
    Error,
    ExportError,
    FeedError,
    ForkError,
    QueryError,
    Reject,
    SourceError,
)

__version__ = _VERSION

__all__ = [
    "Batch",
    "BuildError",
    "Dataset",
    "DatasetError",
    "Error",
    "ExportError",
    "Feed",
    "FeedError",
    "ForkError",
    "Function",
    "QueryError",
    "Reject",
    "Source",
    "SourceError",
    "Tensor",
    "__version__",
    "build",
    "function",
    "mix",
    "open",
]
