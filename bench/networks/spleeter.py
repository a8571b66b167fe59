"""Spleeter, with a loader that crops cached spectrograms of a byte a value, like the original."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from bench.networks.system import Batch, Items, Row, System, read

STEMS, FRAMES, BINS = ["vocals", "accompaniment"], 512, 1024
LEVELS = [16, 32, 64, 128, 256, 512]
# The 256 values of a byte cover -40 to 60 dB.
MAGNITUDES = np.geomspace(0.01, 1000, 256, dtype=np.float32)


class UNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Conv2d(inputs, outputs, 5, 2, 2)
            for inputs, outputs in zip([2, *LEVELS], LEVELS, strict=False)
        )
        self.after = nn.ModuleList(
            nn.Sequential(nn.BatchNorm2d(size, 1e-3), nn.LeakyReLU(0.2)) for size in LEVELS[:-1]
        )
        sizes = zip([512, 512, 256, 128, 64, 32], [256, 128, 64, 32, 16, 1], strict=True)
        self.up = nn.ModuleList(
            nn.Sequential(
                *(nn.ConvTranspose2d(inputs, outputs, 5, 2, 2, 1), nn.ReLU()),
                *(nn.BatchNorm2d(outputs, 1e-3), nn.Dropout(0.5 if outputs >= 64 else 0)),
            )
            for inputs, outputs in sizes
        )
        self.head = nn.Conv2d(1, 2, 4, padding=3, dilation=2)

    def forward(self, mix: Tensor) -> Tensor:
        x, skips = mix, []
        for conv, after in zip(self.down, self.after, strict=False):
            skips.append(conv(x))
            x = after(skips[-1])
        x = self.down[-1](x)
        for stage in self.up:
            x = torch.cat([skips.pop(), stage(x)], 1) if skips else stage(x)
        return mix * torch.sigmoid(self.head(x))


def cache(path: str) -> int:
    """Saves the spectrogram beside the file, and gives its frames."""
    channels = torch.from_numpy(read(path).reshape(-1, 2).T)
    window = torch.hann_window(4096)
    spectra = torch.stft(channels, 4096, 1024, window=window, center=False, return_complex=True)
    levels = torch.bucketize(
        spectra[:, :BINS].abs().permute(2, 1, 0).contiguous(), torch.from_numpy(MAGNITUDES)
    )
    np.save(f"{path}.npy", levels.clamp(max=255).byte().numpy())
    return len(levels)


class Crops(Items):
    def __getitem__(self, index: int) -> Row:
        paths = {name: self.rows[index][f"{name}_path"] for name in ["mix", *STEMS]}
        stored = {name: np.load(f"{path}.npy", mmap_mode="r") for name, path in paths.items()}
        start = np.random.randint(len(stored["mix"]) - FRAMES + 1)
        return {name: np.array(x[start : start + FRAMES]) for name, x in stored.items()}


class Spleeter(System):
    batch_size = 4

    def __init__(self) -> None:
        super().__init__()
        self.stems = nn.ModuleDict({name: UNet() for name in STEMS})
        self.magnitudes = nn.Buffer(torch.from_numpy(MAGNITUDES))
        self.optimizer = torch.optim.Adam(self.parameters(), 1e-4)

    def items(self, rows: Sequence[Row]) -> Items:
        frames = [min(cache(row[f"{name}_path"]) for name in ["mix", *STEMS]) for row in rows]
        return Crops(
            [row for row, n in zip(rows, frames, strict=True) for _ in range(0, n, FRAMES)]
        )

    def finish(self, batch: Batch) -> Batch:
        return {name: self.magnitudes[levels.int()] for name, levels in batch.items()}

    def step(self, batch: Batch) -> None:
        images = {name: batch[name].permute(0, 3, 1, 2) for name in ["mix", *STEMS]}
        errors = [
            (net(images["mix"]) - images[name]).abs().mean() for name, net in self.stems.items()
        ]
        self.descend(torch.stack(errors).sum())
