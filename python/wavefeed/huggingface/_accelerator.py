"""Accelerate's `Accelerator`, for feeds."""

from __future__ import annotations

import warnings
from typing import Any

import accelerate

from wavefeed._feed import Feed
from wavefeed._loaders import NO_INDEX
from wavefeed.huggingface._loader import Loader, uneven_training


class Accelerator(accelerate.Accelerator):  # type: ignore[misc]
    """An `accelerate.Accelerator` whose `prepare` also takes feeds.

    A prepared feed gives batches on the device, and its `epoch` is that of its next batch.
    `save_state` and `load_state` keep its position, and `gather_for_metrics` gives each of its rows
    once.
    """

    _has_feed = False

    def prepare(self, *objects: Any, device_placement: Any = None) -> Any:
        loaders = [self._load(it) if isinstance(it, Feed) else it for it in objects]
        # Accelerate returns what it does not know as it is.
        prepared = super().prepare(*loaders, device_placement=device_placement)
        self._warn_of_short_schedules()
        return prepared

    def prepare_data_loader(self, data_loader: Any, *arguments: Any, **named: Any) -> Any:
        if isinstance(data_loader, Feed):
            return self._load(data_loader)
        if isinstance(getattr(data_loader, "dataset", None), Feed):
            raise TypeError(NO_INDEX)
        return super().prepare_data_loader(data_loader, *arguments, **named)

    def gather_for_metrics(self, input_data: Any, use_gather_object: bool = False) -> Any:
        loader = self.gradient_state.active_dataloader
        if not isinstance(loader, Loader):
            return super().gather_for_metrics(input_data, use_gather_object)
        return loader.gather(input_data)

    def backward(self, loss: Any, **named: Any) -> None:
        loader = self.gradient_state.active_dataloader
        if isinstance(loader, Loader) and loader.is_uneven:
            raise uneven_training()
        super().backward(loss, **named)

    def _load(self, feed: Feed[Any]) -> Loader:
        loader = Loader(feed, self)
        self.register_for_checkpointing(loader)
        self._has_feed = True
        return loader

    def _warn_of_short_schedules(self) -> None:
        """Nothing shows how a scheduler's steps were counted, so this cannot be an error."""
        is_hasty = any(it.step_with_optimizer and not it.split_batches for it in self._schedulers)
        if is_hasty and self._has_feed and self.num_processes > 1:
            warnings.warn(
                f"a prepared scheduler takes a step for each of {self.num_processes} ranks, but "
                "len(feed) counts one rank's batches even before prepare; a schedule ends early "
                "unless its steps are multiplied by accelerator.num_processes",
                stacklevel=3,
            )
