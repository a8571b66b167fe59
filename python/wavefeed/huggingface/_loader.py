"""A feed in the place of one of Accelerate's prepared loaders."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from typing import Any, NoReturn

import torch
from accelerate import Accelerator
from accelerate.data_loader import DataLoaderStateMixin
from accelerate.utils import broadcast_object_list, gather, gather_object, send_to_device

from wavefeed._feed import Feed
from wavefeed._loaders import NO_DATASET
from wavefeed._torch import as_tensors
from wavefeed._wavefeed import FeedError


class Loader(DataLoaderStateMixin):  # type: ignore[misc]
    """Gives a feed's batches as tensors on the accelerator's device, and tells the accelerator
    when an epoch ends.

    Every rank takes the same number of steps, since each may wait for the others. With
    `tail="keep"`, a rank that has no batch for the last step gets a copy of the first rank's as a
    *filler*, which `gather` leaves out.
    """

    def __init__(
        self,
        feed: Feed[Any],
        accelerator: Accelerator,
        select: Callable[[Any], Any] = lambda batch: batch,
    ) -> None:
        self.feed = feed
        self.gradient_state = accelerator.gradient_state
        self._device = accelerator.device
        self._select = select
        self._ranks = accelerator.num_processes
        self._is_filler = False
        _check_ranks(feed, accelerator)

    def __len__(self) -> int:
        return len(self.feed)

    def __iter__(self) -> Iterator[Any]:
        self.begin()
        try:
            for batch in self._with_filler() if self.is_uneven else self._batches():
                batch = as_tensors(dict(batch)) if isinstance(batch, Mapping) else batch
                yield send_to_device(self._select(batch), self._device)
        finally:
            self._is_filler = False
            self.end()

    @property
    def dataset(self) -> NoReturn:
        raise AttributeError(NO_DATASET)

    @property
    def is_uneven(self) -> bool:
        """Whether ranks may have different numbers of batches."""
        return self._ranks > 1 and self.feed._native.tail == "keep"

    @property
    def epoch(self) -> int:
        """The epoch of the next batch, from 0."""
        return int(self.feed.state_dict()["epoch"])

    def set_epoch(self, epoch: int) -> None:
        self.feed.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        return self.feed.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.feed.load_state_dict(state)

    def gather(self, value: Any) -> Any:
        """Joins the ranks' values for this step, which may have different numbers of rows."""
        if self._ranks == 1 or value is None:
            return value
        if isinstance(value, torch.Tensor):
            rows = torch.atleast_1d(value).to(self._device)
            return _gather_rows(rows[:0] if self._is_filler else rows)
        if isinstance(value, Mapping):
            return {name: self.gather(item) for name, item in value.items()}
        if isinstance(value, tuple) or any(isinstance(item, torch.Tensor) for item in value):
            return getattr(value, "_make", type(value))([self.gather(item) for item in value])
        return gather_object([] if self._is_filler else list(value))

    def _batches(self) -> Iterator[Any]:
        with closing(self.feed._loop()) as batches:
            for batch in batches:
                if self.feed._steps_left == 0:
                    self.end_of_dataloader = True
                    # This ends the epoch, so that a state saved at this step is the next epoch's.
                    next(batches, None)
                yield batch

    def _with_filler(self) -> Iterator[Any]:
        with closing(self.feed._loop()) as batches:
            batch = next(batches, None)
            own = 0 if batch is None else self.feed._steps_left + 1
            # The first rank has the most steps, and the others at most one fewer.
            steps = gather_object([own])
            for _ in range(steps[0] - 1):
                yield batch
                batch = next(batches, None)
            if steps[0] == 0:
                return
            next(batches, None)
            self.end_of_dataloader, self._is_filler = True, own < steps[0]
            if min(steps) < steps[0]:
                (first,) = broadcast_object_list([send_to_device(batch, "cpu")])
                batch = first if self._is_filler else batch
            yield batch


def _gather_rows(rows: torch.Tensor) -> torch.Tensor:
    counts = gather(torch.tensor([len(rows)], device=rows.device)).tolist()
    padded = rows.new_zeros((max(counts), *rows.shape[1:]))
    padded[: len(rows)] = rows
    parts = gather(padded).unflatten(0, (len(counts), max(counts)))
    return torch.cat([part[:count] for part, count in zip(parts, counts, strict=True)])


def _check_ranks(feed: Feed[Any], accelerator: Accelerator) -> None:
    parallelism = accelerator.parallelism_config
    if parallelism is not None and parallelism.non_data_parallel_size > 1:
        raise not_data_parallel()
    own, theirs = feed._rank_and_size(), (accelerator.process_index, accelerator.num_processes)
    if own != theirs:
        raise FeedError(
            f"the feed is rank {own[0]} of {own[1]}, but Accelerate has this process as rank "
            f"{theirs[0]} of {theirs[1]}; make the feed without rank and world_size, and on CPUs "
            "pass use_cpu=True to TrainingArguments or cpu=True to Accelerator"
        )


def not_data_parallel() -> FeedError:
    return FeedError(
        "wavefeed.huggingface gives every rank its own rows, which is wrong for tensor, context or "
        "sequence parallelism; loop over a feed whose process_group is the data-parallel group"
    )


def uneven_training() -> FeedError:
    return FeedError(
        "with tail='keep' some ranks have no batch for the last step, and training needs one on "
        "every rank; train on a feed with another tail"
    )
