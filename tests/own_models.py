"""Models as users write them. Tests name them as `own_models:...`."""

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
