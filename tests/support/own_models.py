"""Models as users write them. Tests name them as `own_models:...`."""

from pathlib import Path

import torch
from torch import nn


class Regularised(nn.Sequential):
    """Has random numbers, running statistics, a lazy layer and tied weights."""

    def __init__(self, inputs, outputs):
        tied = nn.Linear(16, 16)
        super().__init__(
            nn.LazyLinear(16), nn.BatchNorm1d(16), nn.Dropout(0.05), tied, nn.Tanh(), tied, nn.Linear(16, outputs)
        )


class Constant(nn.Module):
    """Under this loss the best constant is the targets' upper quartile."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.value = nn.Parameter(torch.zeros(outputs))

    def forward(self, x):
        return self.value + 0 * x[:, :1]

    def loss(self, x, targets):
        error = targets - self(x)
        return torch.maximum(0.75 * error, -0.25 * error).mean()


class Squared(Constant):
    def loss(self, x, targets):
        return (self(x) - targets).square().mean()


class Masked(Constant):
    def loss(self, x, targets, mask):
        return ((self(x) - targets).square() * mask).sum() / mask.sum()


class Line(nn.Linear):
    pass


class Misshapen(nn.Linear):
    def forward(self, x):
        return super().forward(x).sum()


class Unreduced(nn.Linear):
    def loss(self, x, targets):
        return self(x) - targets


class Unregistered(nn.Linear):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self.frequencies = torch.randn(inputs)

    def forward(self, x):
        return super().forward(torch.sin(x * self.frequencies))


class Sampling(nn.Linear):
    def forward(self, x):
        return super().forward(x) + torch.randn(1)


class Pictured(nn.Module):
    def __init__(self, inputs, outputs, images):
        super().__init__()
        self.line = nn.Linear(inputs + sum(channels * width for channels, _, width in images.values()), outputs)

    def forward(self, x, images):
        return self.line(torch.cat([x, *(batch.mean(dim=2).flatten(1) for batch in images.values())], dim=1))


class Wide(nn.Sequential):
    def __init__(self, inputs, outputs, width=1, file=None):
        width = int(Path(file).read_text()) if file else width
        super().__init__(nn.Linear(inputs, width), nn.Tanh(), nn.Linear(width, outputs))


class Oldest(nn.Linear):
    takes_sequence = True

    def forward(self, x):
        return super().forward(x[:, 0])


class FilmedSequence(nn.Linear):
    takes_sequence = True
    shapes = None  # of one row of its latest arguments

    def __init__(self, inputs, outputs, images):
        super().__init__(inputs + images["pixels"][0], outputs)

    def forward(self, x, images):
        FilmedSequence.shapes = tuple(x.shape[1:]), tuple(images["pixels"].shape[1:])
        return super().forward(torch.cat([x, images["pixels"].mean(dim=(3, 4))], dim=2)).mean(dim=1)
