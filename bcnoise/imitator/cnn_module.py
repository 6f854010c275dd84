"""The built-in model for images: a small convolutional encoder for each camera, and then the MLP."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from bcnoise.imitator.convolutions import Convolution
from bcnoise.imitator.mlp_module import MLPModel

_CHANNELS = 32
_LAST_SIDE = 6
_LEAST_VARIANCE = 1e-3  # of the largest


class Encoder(nn.Module):
    """Strided convolutions, until the maps are small. `sample` is a batch of its input, with the channels first.

    Successive frames are nearly equal, and what moves between them is faint beside what does not. So the channels are
    first whitened by a fixed matrix, which is part of the first convolution and costs nothing.
    """

    mean: Tensor
    whitening: Tensor

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        _, channels, height, width = sample.shape
        pixels = sample.transpose(0, 1).reshape(channels, -1).double()
        variances, axes = torch.linalg.eigh(torch.atleast_2d(pixels.cov()))
        variances = variances.clamp(min=max(_LEAST_VARIANCE * float(variances[-1]), 1e-6))
        self.register_buffer("mean", pixels.mean(dim=1).float()[:, None, None])
        self.register_buffer("whitening", (axes * variances.rsqrt() @ axes.T).float())

        size = stride = 4
        self.convolutions: list[nn.Conv2d] = []
        while not self.convolutions or (max(height, width) > _LAST_SIDE and min(height, width) >= size):
            self.convolutions.append(nn.Conv2d(channels, _CHANNELS, size, stride))
            self.add_module(str(len(self.convolutions)), self.convolutions[-1])
            height = (height - size) // stride + 1
            width = (width - size) // stride + 1
            channels = _CHANNELS
            size = 3
            stride = 2
        self.features = math.prod((_CHANNELS, height, width))

    def forward(self, stacks: Tensor) -> Tensor:
        first, *later = self.convolutions
        maps = nn.functional.conv2d(stacks - self.mean, self._first_weights(), first.bias, first.stride).relu_()
        for convolution in later:
            maps = convolution(maps).relu_()
        return maps.permute(0, 2, 3, 1).flatten(1)

    def _first_weights(self) -> Tensor:
        return torch.einsum("oihw,ij->ojhw", self.convolutions[0].weight, self.whitening)

    @torch.no_grad()
    def layers(self) -> list[Convolution]:
        """Copies of the weights, for the NumPy policy."""
        weights = [self._first_weights(), *(one.weight for one in self.convolutions[1:])]
        biases = [torch.as_tensor(one.bias) for one in self.convolutions]
        biases[0] = biases[0] - (weights[0] * self.mean).sum(dim=(1, 2, 3))
        return [
            Convolution(w.permute(2, 3, 1, 0).numpy(force=True).copy(), b.numpy(force=True).copy(), one.stride[0])
            for w, b, one in zip(weights, biases, self.convolutions, strict=True)
        ]


class CNNModel(nn.Module):
    """The MLP is given each camera's features, and then the vectors."""

    def __init__(self, encoders: Mapping[str, Encoder], mlp: MLPModel) -> None:
        super().__init__()
        self.encoders = dict(encoders)
        self.mlp = mlp
        self.cameras = nn.ModuleList(encoders.values())  # a ModuleDict refuses a name with a dot

    def forward(self, x: Tensor, images: Mapping[str, Tensor]) -> Tensor:
        features = [encoder(images[name]) for name, encoder in self.encoders.items()]
        actions: Tensor = self.mlp(torch.hstack([*features, x]))
        return actions
