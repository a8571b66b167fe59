"""SEGAN, with a loader that reads each window from its two files."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from bench.networks.system import Batch, Items, Row, System, frames_in, read

WINDOW = 16_384
LEVELS = [16, 32, 32, 64, 64, 128, 128, 256, 256, 512, 1024]


def halving(first: int) -> nn.ModuleList:
    pairs = itertools.pairwise([first, *LEVELS])
    return nn.ModuleList(nn.Conv1d(inputs, outputs, 31, 2, 15) for inputs, outputs in pairs)


class Generator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.down = halving(1)
        self.after = nn.ModuleList(nn.PReLU(size, 0) for size in LEVELS)
        self.up = nn.ModuleList(
            nn.Sequential(
                nn.ConvTranspose1d(2 * inputs, outputs, 31, 2, 15, 1),
                nn.PReLU(outputs, 0) if outputs > 1 else nn.Tanh(),
            )
            for inputs, outputs in itertools.pairwise([*LEVELS[::-1], 1])
        )

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for conv, after in zip(self.down, self.after, strict=True):
            skips.append(conv(x))
            x = after(skips[-1])
        for stage, skip in zip(self.up, [torch.randn_like(x), *skips[-2::-1]], strict=True):
            x = stage(torch.cat([x, skip], 1))
        return x


class Discriminator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.convs = halving(2)
        self.gains = nn.ParameterList(torch.ones(size, 1) for size in LEVELS)
        self.shifts = nn.ParameterList(torch.zeros(size, 1) for size in LEVELS)
        self.head = nn.Sequential(nn.Conv1d(LEVELS[-1], 1, 1, bias=False), nn.Linear(8, 1))

    def forward(self, real: Tensor, fake: Tensor) -> list[Tensor]:
        """Virtual batch normalisation takes the real batch as its reference."""
        pair = [real, fake]
        for conv, gain, shift in zip(self.convs, self.gains, self.shifts, strict=True):
            pair = [conv(x) for x in pair]
            reference, own = (torch.stack([x.mean((0, 2)), x.square().mean((0, 2))]) for x in pair)
            for nth, moments in enumerate([reference, reference.lerp(own, 1 / (len(real) + 1))]):
                mean, square = moments[..., None]
                scale = gain * ((square - mean.square()).clamp(min=0) + 1e-5).rsqrt()
                pair[nth] = nn.functional.leaky_relu(
                    pair[nth] * scale + (shift - mean * scale), 0.3
                )
        return [self.head(x) for x in pair]


class Windows(Items):
    def __getitem__(self, index: int) -> Row:
        row = self.rows[index]
        pair = {
            name: read(row[f"{name}_path"], row["start"], WINDOW) for name in ["clean", "noisy"]
        }
        return {name: np.concatenate([x[:1], x[1:] - 0.95 * x[:-1]]) for name, x in pair.items()}


class Segan(System):
    batch_size = 100

    def __init__(self) -> None:
        super().__init__()
        self.generator, self.discriminator = Generator(), Discriminator()
        self.optimizer = torch.optim.RMSprop(self.parameters(), 2e-4, alpha=0.9)

    def items(self, rows: Sequence[Row]) -> Items:
        return Windows(
            [
                {**row, "start": start}
                for row in rows
                for start in range(0, frames_in(row["clean_path"]) - WINDOW + 1, WINDOW // 2)
            ]
        )

    def step(self, batch: Batch) -> None:
        clean, noisy = batch["clean"][:, None], batch["noisy"][:, None]
        enhanced = self.generator(noisy)
        real, fake = torch.cat([clean, noisy], 1), torch.cat([enhanced, noisy], 1)
        of_real, of_fake = self.discriminator(real, fake.detach())
        self.descend((of_real - 1).square().mean() + of_fake.square().mean(), self.discriminator)
        _, of_fake = self.discriminator(real, fake)
        loss = (of_fake - 1).square().mean() + 100 * (enhanced - clean).abs().mean()
        self.descend(loss, self.generator)
