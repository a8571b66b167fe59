"""What the GPU benchmark asks of a system in PyTorch, and what several systems share."""

import wave
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

Samples = NDArray[np.float32]
Row = dict[str, Any]
Batch = dict[str, Any]


class Items(torch.utils.data.Dataset[Row]):
    """What a DataLoader reads. An item has the keys and shapes of a row of the recipe's feed."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)


class System(nn.Module, ABC):
    """A network at its published size, with its optimiser."""

    batch_size: int
    optimizer: torch.optim.Optimizer

    @abstractmethod
    def items(self, rows: Sequence[Row]) -> Items:
        """Reads the manifest's rows without wavefeed. Any cache is written here, untimed."""

    def finish(self, batch: Batch) -> Batch:
        """Does the part of a DataLoader's preprocessing that runs on the device."""
        return batch

    @abstractmethod
    def step(self, batch: Batch) -> None: ...

    def descend(self, loss: Tensor, *parts: nn.Module) -> None:
        """Takes a step on `parts`, or on the whole network."""
        self.optimizer.zero_grad()
        weights = [each for part in parts or [self] for each in part.parameters()]
        torch.autograd.backward(loss, inputs=weights)
        self.optimizer.step()


def read(path: str, start: int = 0, count: int | None = None) -> Samples:
    """Some frames of a 16-bit WAV file, with their channels interleaved."""
    with wave.open(path) as file:
        file.setpos(start)
        pcm = np.frombuffer(file.readframes(count or file.getnframes()), "<i2")
    return pcm.astype(np.float32) / np.float32(32768)


def frames_in(path: str) -> int:
    with wave.open(path) as file:
        return int(file.getnframes())
