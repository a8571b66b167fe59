"""Stops a feed that another library's loader would divide or repeat. Nothing here imports one."""

from __future__ import annotations

import inspect
import sys

from wavefeed._wavefeed import FeedError

RIGHT_WAY = (
    "Loop over the feed itself, or give it to the Trainer, Seq2SeqTrainer or Accelerator of "
    "wavefeed.huggingface, which take the same arguments as Hugging Face's own"
)

NO_INDEX = (
    "a feed gives whole batches and has no index, so it cannot be the dataset of a DataLoader or "
    f"of transformers.Trainer. {RIGHT_WAY}. For single rows, index what wavefeed.open returns"
)

NO_DATASET = (
    "a feed has no attribute 'dataset', and resumes from its saved state instead of skipping "
    "batches. The Trainer, Seq2SeqTrainer and Accelerator of wavefeed.huggingface save and load "
    "that state with each checkpoint; elsewhere, call state_dict and load_state_dict"
)

# Accelerate's loaders, which give each rank a part of what they read.
DIVIDERS = {"DataLoaderDispatcher", "DataLoaderShard", "IterableDatasetShard"}


def check_reader(world_size: int, has_given_ranks: bool) -> None:
    """Call this when a loop starts. A feed gets no reference to what wraps it, so this looks at the
    call stack."""
    data = sys.modules.get("torch.utils.data")
    worker = data and data.get_worker_info()
    if worker and not has_given_ranks and worker.num_workers * world_size > 1:
        raise FeedError(
            "a feed makes batches on its own threads and divides rows among ranks, not among a "
            f"DataLoader's workers, where rows would be repeated or lost. {RIGHT_WAY}"
        )
    if world_size > 1 and "accelerate" in sys.modules and _is_divided_again():
        raise FeedError(
            f"this feed gives each of {world_size} ranks its own rows, and the loader from "
            f"accelerator.prepare would divide them again and lose some. {RIGHT_WAY}"
        )


def _is_divided_again() -> bool:
    frame = inspect.currentframe()
    while frame is not None:
        is_accelerate = frame.f_globals.get("__name__") == "accelerate.data_loader"
        if is_accelerate and type(frame.f_locals.get("self")).__name__ in DIVIDERS:
            return True
        frame = frame.f_back
    return False
