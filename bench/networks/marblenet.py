"""MarbleNet, with a loader that opens a file for each clip, as NeMo's does."""

from collections.abc import Sequence

import numpy as np
import torch
import torchaudio
from torch import Tensor, nn

from bench.networks.system import Batch, Items, Row, System, read

RATE, SEGMENT = 16_000, 10_080


def pointwise(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv1d(inputs, outputs, 1, bias=False), nn.BatchNorm1d(outputs, 1e-3))


def separable(inputs: int, outputs: int, taps: int, dilation: int = 1) -> nn.Module:
    depthwise = nn.Conv1d(inputs, inputs, taps, 1, "same", dilation, groups=inputs, bias=False)
    return nn.Sequential(depthwise, pointwise(inputs, outputs))


class Residual(nn.Module):
    def __init__(self, inputs: int, taps: int) -> None:
        super().__init__()
        self.body = nn.Sequential(separable(inputs, 64, taps), nn.ReLU(), separable(64, 64, taps))
        self.shortcut = pointwise(inputs, 64)

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.body(x) + self.shortcut(x))


def masked(features: Tensor) -> Tensor:
    """NeMo's masks for a whole batch at once: five rectangles, two bands and two time spans."""

    def stretches(most: int) -> Tensor:
        shape, device = (len(features), 7, 1), features.device
        start = torch.randint(64 - most + 1, shape, device=device)
        offset = torch.arange(64, device=device) - start
        return (offset >= 0) & (offset < torch.randint(most + 1, shape, device=device))

    bins, frames = stretches(15)[..., None], stretches(25)[:, :, None]
    mask = (bins[:, :5] & frames[:, :5]).any(1) | bins[:, 5:].any(1) | frames[:, 5:].any(1)
    return features.masked_fill(mask, 0)


class Segments(Items):
    def __getitem__(self, index: int) -> Row:
        row = self.rows[index]
        clip = read(row["audio_filepath"], round(row["offset"] * RATE), SEGMENT)
        samples = np.random.normal(0, 10 ** (np.random.randint(-90, -46) / 20), SEGMENT)
        shift = np.random.randint(-80, 81)
        samples[max(shift, 0) : SEGMENT + min(shift, 0)] += clip[
            max(-shift, 0) : SEGMENT - max(shift, 0)
        ]
        return {"wave": samples.astype(np.float32), "label": row["label"]}


class MarbleNet(System):
    batch_size = 128

    def __init__(self) -> None:
        super().__init__()
        self.network = nn.Sequential(
            *(separable(64, 128, 11), nn.ReLU()),
            *(Residual(128, 13), Residual(64, 15), Residual(64, 17)),
            *(separable(64, 128, 29, dilation=2), nn.ReLU(), pointwise(128, 128), nn.ReLU()),
            *(nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(128, 2)),
        )
        framing = {"n_fft": 512, "win_length": 400, "hop_length": 160, "n_mels": 64}
        self.mfcc = torchaudio.transforms.MFCC(RATE, 64, log_mels=True, melkwargs=framing)
        self.optimizer = torch.optim.SGD(self.parameters(), 0.01, momentum=0.9, weight_decay=1e-3)

    def items(self, rows: Sequence[Row]) -> Items:
        return Segments(rows)

    def finish(self, batch: Batch) -> Batch:
        return {**batch, "x": masked(self.mfcc(batch["wave"])).mT}

    def step(self, batch: Batch) -> None:
        self.descend(nn.functional.cross_entropy(self.network(batch["x"].mT), batch["label"]))
