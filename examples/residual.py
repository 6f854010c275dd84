"""A model of your own: bcnoise train --env Pendulum-v1 --model examples.residual:Residual"""

from torch import Tensor, nn


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, 64)
        self.block = nn.Sequential(nn.LayerNorm(64), nn.Linear(64, 64), nn.GELU(), nn.Linear(64, 64))
        self.last = nn.Linear(64, outputs)

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        return self.last(x + self.block(x))

    def loss(self, x: Tensor, targets: Tensor) -> Tensor:
        return nn.functional.smooth_l1_loss(self(x), targets, beta=0.1)
