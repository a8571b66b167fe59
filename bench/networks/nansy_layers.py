"""NANSY's trainable networks, with the tensor names of a run's `model.safetensors`."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional

DILATIONS = [1, 3, 9, 27, 1, 3, 9, 27, 1, 3]


def conv(inputs: int, outputs: int, taps: int = 1, dilation: int = 1) -> nn.Conv1d:
    return nn.Conv1d(inputs, outputs, taps, padding="same", dilation=dilation)


class Unit(nn.Module):
    def __init__(self, inputs: int, outputs: int, taps: int = 1, dilation: int = 1) -> None:
        super().__init__()
        self.conv, self.norm = conv(inputs, outputs, taps, dilation), nn.BatchNorm1d(outputs)

    def forward(self, x: Tensor, relu: bool = True) -> Tensor:
        x = self.conv(x)
        normal: Tensor = self.norm(x.relu() if relu else x)
        return normal


class Res2Block(nn.Module):
    def __init__(self, size: int, dilation: int) -> None:
        super().__init__()
        self.first, self.norm, self.last = Unit(size, size), nn.BatchNorm1d(size), Unit(size, size)
        self.slices = nn.ModuleList(Unit(size // 8, size // 8, 3, dilation) for _ in range(7))
        self.squeeze, self.excite = nn.Linear(size, size), nn.Linear(size, size)

    def forward(self, x: Tensor) -> Tensor:
        kept, *rest = self.first(x).chunk(8, 1)
        done: list[Tensor] = []
        for unit, part in zip(self.slices, rest, strict=True):
            done.append(unit(part + done[-1] if done else part, relu=False))
        y = self.last(self.norm(torch.cat([kept, *done], 1).relu()))
        return torch.addcmul(x, y, self.excite(self.squeeze(y.mean(2)).relu()).sigmoid()[..., None])


class Speaker(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        size, embedding = 4 * width, 3 * width // 2
        self.entry = Unit(inputs, size, 5)
        self.blocks = nn.ModuleList(Res2Block(size, dilation) for dilation in (2, 3, 4))
        self.groups = nn.ModuleList(conv(size, size) for _ in range(3))
        self.attention_in, self.attention_out = conv(3 * size, width), conv(width, 3 * size)
        self.pooled_norm, self.embed = nn.BatchNorm1d(6 * size), nn.Linear(6 * size, embedding)
        self.embedding_norm = nn.BatchNorm1d(embedding)

    def forward(self, x: Tensor) -> Tensor:
        outputs = [self.entry(x)]
        for block in self.blocks:
            before = sum(outputs)
            outputs.append(block(before) + before)
        x = torch.cat([group(y) for group, y in zip(self.groups, outputs[1:], strict=True)], 1)
        weights = self.attention_out(self.attention_in(x).tanh()).softmax(2)
        mean = (weights * x).sum(2)
        deviation = ((weights * x.square()).sum(2) - mean.square()).clamp(min=1e-9).sqrt()
        pooled = self.pooled_norm(torch.cat([mean, deviation], 1))
        return functional.normalize(self.embedding_norm(self.embed(pooled)))


class Conditioned(nn.Module):
    def __init__(self, size: int, dilation: int, embedding: int) -> None:
        super().__init__()
        self.conv = conv(size, 2 * size, 3, dilation)
        self.scale, self.bias = nn.Linear(embedding, 1), nn.Linear(embedding, 1)

    def forward(self, x: Tensor, dropped: Tensor, speaker: Tensor) -> Tensor:
        x = x + functional.glu(self.conv(dropped), 1)
        x = (x - x.mean(2, keepdim=True)) / x.var(2, keepdim=True)
        return torch.addcmul(self.bias(speaker)[..., None], x, self.scale(speaker)[..., None])


class Generator(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        sizes, embedding = [inputs, 4 * width, 4 * width, width], 3 * width // 2
        self.entry = nn.ModuleList(conv(*pair) for pair in itertools.pairwise(sizes))
        self.plain = nn.ModuleList(conv(width, 2 * width, 3, each) for each in DILATIONS)
        self.join, self.output = conv(width + 1, width + 1), conv(width + 1, 80)
        self.conditioned = nn.ModuleList(
            Conditioned(width + 1, each, embedding) for each in DILATIONS
        )
        self.dropout = nn.Dropout(0.5)

    def forward(self, x: Tensor, energy: Tensor, speaker: Tensor) -> Tensor:
        for nth, layer in enumerate(self.entry):
            x = layer(self.dropout(functional.leaky_relu(x)) if nth else x)
        for layer in self.plain:
            x = x + functional.glu(layer(self.dropout(x)), 1)
        x = torch.cat([functional.interpolate(x, energy.shape[2]), energy], 1)
        x = self.join(functional.leaky_relu(x))
        for layer in self.conditioned:
            x = layer(x, self.dropout(x), speaker)
        mel: Tensor = self.output(x)
        return mel


class Residual(nn.Module):
    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = conv(width, width, 3, 3), conv(width, outputs, 3, 3)
        self.shortcut = conv(width, outputs)

    def forward(self, x: Tensor) -> Tensor:
        inner = functional.leaky_relu(self.first(functional.leaky_relu(x)))
        return torch.add(self.second(inner), self.shortcut(x))


class Discriminator(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.entry, self.head = conv(80, width, 3), conv(width, 1, 3)
        self.blocks = nn.Sequential(*(Residual(width, width) for _ in range(5)))
        self.voice = Residual(width, 3 * width // 2)

    def forward(self, mel: Tensor, own: Tensor, other: Tensor) -> Tensor:
        x = self.blocks(self.entry(mel))
        return torch.baddbmm(self.head(x), (own - other)[:, None], self.voice(x))


class Nansy(nn.Module):
    """Takes and gives `[rows, channels, frames]`."""

    def __init__(self, hidden_size: int, width: int = 128) -> None:
        super().__init__()
        self.speaker, self.discriminator = Speaker(hidden_size, width), Discriminator(width)
        self.filter, self.source = Generator(hidden_size, width), Generator(50, width)

    def forward(self, content: Tensor, yingram: Tensor, mel: Tensor, speaker: Tensor) -> Tensor:
        energy = mel.mean(1, keepdim=True)
        return torch.add(
            self.filter(content, energy, speaker), self.source(yingram, energy, speaker)
        )
