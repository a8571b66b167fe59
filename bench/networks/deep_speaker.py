"""Deep Speaker, with a loader that crops a cached filterbank for each clip, like the original."""

from collections.abc import Sequence

import numpy as np
import python_speech_features
import torch
from torch import Tensor, nn

from bench.networks.system import Batch, Items, Row, System, read

RATE, FRAMES, MARGIN = 16_000, 160, 0.1


def unit(inputs: int, outputs: int, taps: int = 3, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, taps, stride, taps // 2)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs, 1e-3), nn.Hardtanh(0, 20))


class Residual(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.body = nn.Sequential(unit(size, size), unit(size, size))

    def forward(self, x: Tensor) -> Tensor:
        return torch.clamp(self.body(x) + x, max=20)


class Crops(Items):
    def __getitem__(self, index: int) -> Row:
        fbank = np.load(self.rows[index]["cache"])
        start = np.random.randint(len(fbank) - FRAMES + 1)
        return {"x": fbank[start : start + FRAMES], "label": str(self.rows[index]["speaker"])}


def cached(row: Row) -> Row:
    path, start = row["audio_filepath"], round(row["offset"] * RATE)
    fbank, _ = python_speech_features.fbank(
        read(path, start, round(row["duration"] * RATE)), nfilt=64
    )
    fbank = (fbank - fbank.mean(1, keepdims=True)) / fbank.std(1, keepdims=True).clip(1e-12)
    np.save(f"{path}-{start}.npy", fbank.astype(np.float32))
    return {**row, "cache": f"{path}-{start}.npy"}


class DeepSpeaker(System):
    batch_size = 96

    def __init__(self) -> None:
        super().__init__()
        self.stages = nn.Sequential()
        for inputs, size in [(1, 64), (64, 128), (128, 256), (256, 512)]:
            self.stages.append(
                nn.Sequential(unit(inputs, size, 5, 2), *(Residual(size) for _ in range(3)))
            )
        self.affine = nn.Linear(2048, 512)
        self.optimizer = torch.optim.Adam(self.parameters(), 1e-4)

    def items(self, rows: Sequence[Row]) -> Items:
        """Batches are not grouped by speaker, which changes neither their cost nor a step's."""
        return Crops([cached(row) for row in rows])

    def step(self, batch: Batch) -> None:
        pooled = self.stages(batch["x"][:, None]).mean(2).flatten(1)
        embeddings = nn.functional.normalize(self.affine(pooled))
        # A speaker's name is text in the dataset, so the labels are not on the device.
        speakers = torch.tensor([int(name) for name in batch["label"]]).to(
            pooled.device, non_blocking=True
        )
        cosines, same = embeddings @ embeddings.T, speakers[:, None] == speakers
        triplets = same.clone().fill_diagonal_(False)[:, :, None] & ~same[:, None]
        excess = (cosines[:, None] - cosines[:, :, None] + MARGIN).relu()
        self.descend((excess * triplets).sum() / triplets.sum().clamp(min=1))
