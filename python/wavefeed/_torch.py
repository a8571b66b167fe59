"""Batches as torch tensors, and their upload to a device. Only such feeds import this module."""

import copy
from collections.abc import Callable, MutableMapping
from functools import partial
from typing import Any

import numpy as np
import torch


def as_tensors(batch: dict[str, Any]) -> dict[str, Any]:
    """Turns each array into a tensor that shares its memory."""
    return {
        name: torch.from_numpy(value) if isinstance(value, np.ndarray) else value
        for name, value in batch.items()
    }


def inherit_device() -> Callable[[], None]:
    """Returns a thread initializer that selects this thread's CUDA device. A new thread starts on
    device 0, where a stream or pinned memory would make every rank create a CUDA context."""
    if not torch.cuda.is_initialized():
        return lambda: None
    return partial(torch.cuda.set_device, torch.cuda.current_device())


class Upload:
    """Moves batches to a device. On CUDA the copy overlaps compute, on a separate stream."""

    def __init__(self, device: torch.device | str | int) -> None:
        self._device = torch.device(device)
        self._stream: torch.cuda.Stream | None = None

    def open(self) -> Callable[[], None]:
        """Call this on the consumer's thread. Returns the initializer of the prefetch thread."""
        if self._device.type != "cuda":
            return inherit_device()
        if self._stream is None:
            # A bare "cuda" means the consumer's device, which may be chosen after the feed is made.
            self._stream = torch.cuda.Stream(self._device)
            self._device = self._stream.device
        return partial(torch.cuda.set_device, self._device)

    def start(self, batch: Any) -> Callable[[], Any]:
        """Starts the copy. Returns a function that gives the consumer's thread the moved batch."""
        if self._stream is None:
            moved = _map_tensors(batch, lambda tensor: tensor.to(self._device))
            return lambda: moved

        with torch.cuda.stream(self._stream):
            moved = _map_tensors(batch, self._copy_async)
        copied = self._stream.record_event()

        def finish() -> Any:
            stream = torch.cuda.current_stream(self._device)
            stream.wait_event(copied)
            # Otherwise the allocator could reuse this memory while the model still reads it.
            _map_tensors(moved, lambda tensor: tensor.record_stream(stream))
            return moved

        return finish

    def _copy_async(self, tensor: torch.Tensor) -> torch.Tensor:
        pinned = tensor.pin_memory() if tensor.is_cpu else tensor
        return pinned.to(self._device, non_blocking=True)


def _map_tensors(value: Any, function: Callable[[torch.Tensor], Any]) -> Any:
    """Applies the function to every tensor in nested mappings, lists and tuples."""
    if isinstance(value, torch.Tensor):
        return function(value)
    if isinstance(value, MutableMapping):
        mapped = copy.copy(value)
        mapped.update({key: _map_tensors(item, function) for key, item in value.items()})
        return mapped
    if isinstance(value, list | tuple):
        items = [_map_tensors(item, function) for item in value]
        return getattr(value, "_make", type(value))(items)
    return value
