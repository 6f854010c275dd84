"""The built-in model: an encoder of hidden layers, then a linear head."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from bcnoise.core.seeds import generator
from bcnoise.imitator.mlp import Layer

ACTIVATIONS: dict[str, type[nn.Module]] = {
    "tanh": nn.Tanh,
    "relu": nn.ReLU,
    "silu": nn.SiLU,
    "gelu": nn.GELU,
    "elu": nn.ELU,
}

_WIDE = 192


class MLPModel(nn.Module):
    """Maps standardised observations to standardised actions. It starts from `layers`."""

    def __init__(self, layers: Sequence[Layer], activation: str) -> None:
        super().__init__()
        *hidden, last = (_linear(*layer) for layer in layers)
        self.encoder = nn.Sequential()
        for linear in hidden:
            self.encoder.extend([linear, nn.ReLU(inplace=True) if activation == "relu" else ACTIVATIONS[activation]()])
        self.head = last

    def forward(self, observations: Tensor) -> Tensor:
        actions: Tensor = self.head(self.encoder(observations))
        return actions

    def layers(self) -> list[Layer]:
        """Copies of the weights, for the NumPy policy."""
        linears = [module for module in self.modules() if isinstance(module, nn.Linear)]
        return [(one.weight.numpy(force=True).T.copy(), one.bias.numpy(force=True).copy()) for one in linears]


def initial_layers(widths: Sequence[int], seed: int) -> list[Layer]:
    """torch's default law for a Linear, drawn without its global generator."""
    rng = generator(seed, "weights")

    def draw(inputs: int, *shape: int) -> np.ndarray:
        return (rng.uniform(-1, 1, shape) / math.sqrt(inputs)).astype(np.float32)

    return [(draw(n, n, m), draw(n, m)) for n, m in itertools.pairwise(widths)]


def _linear(weights: np.ndarray, biases: np.ndarray) -> nn.Linear:
    kind = _OneDNNLinear if min(weights.shape) >= _WIDE and _onednn_is_faster() else nn.Linear
    linear = kind(len(weights), len(biases), device="meta")  # which draws no random numbers
    linear.weight = nn.Parameter(torch.tensor(weights.T.copy()))
    linear.bias = nn.Parameter(torch.tensor(biases))
    return linear


class _OneDNNLinear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        suits = x.is_cpu and self.training and not torch.is_autocast_enabled("cpu")
        return super().forward(x.to_mkldnn()).to_dense() if suits else super().forward(x)


def _onednn_is_faster() -> bool:
    """On AMD's processors, torch's default library takes twice as long over a wide layer."""
    name = str(torch.cpu.get_capabilities().get("cpu_name", ""))
    return "AMD" in name and bool(torch.backends.mkldnn.is_available())
