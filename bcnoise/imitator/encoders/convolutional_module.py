"""Only training and the ONNX export need these torch modules of the convolutional encoder."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from bcnoise.imitator.encoders.convolutional import Convolution

_CHANNELS = 32
_LAST_SIDE = 6
_LEAST_VARIANCE = 1e-3  # of the largest


class WhitenedCamera(nn.Module):
    """A whitened camera applies strided convolutions until the maps are small. `sample` is a batch of its input.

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
        """Copy the weights for the NumPy policy, with the whitening folded into them."""
        weights = [self._first_weights(), *(one.weight for one in self.convolutions[1:])]
        biases = [torch.as_tensor(one.bias) for one in self.convolutions]
        biases[0] = biases[0] - (weights[0] * self.mean).sum(dim=(1, 2, 3))
        layers = []
        for convolution, kernel, bias in zip(self.convolutions, weights, biases, strict=True):
            outputs_last = kernel.permute(2, 3, 1, 0).numpy(force=True).copy()
            layers.append(Convolution(outputs_last, bias.numpy(force=True).copy(), convolution.stride[0]))
        return layers

    @torch.no_grad()
    def take(self, layers: Sequence[Convolution]) -> None:
        """Undo `layers`, for this camera's own whitening."""
        trained = TrainedCamera(layers)
        first, *later = trained.weights
        weights = [torch.einsum("oihw,ij->ojhw", first, torch.linalg.inv(self.whitening)), *later]
        biases = [trained.biases[0] + (first * self.mean).sum(dim=(1, 2, 3)), *list(trained.biases)[1:]]
        for convolution, kernel, bias in zip(self.convolutions, weights, biases, strict=True):
            convolution.load_state_dict({"weight": kernel, "bias": bias})


class TrainedCamera(nn.Module):
    """A trained camera computes in torch what the NumPy policy's convolutions do."""

    def __init__(self, layers: Sequence[Convolution]) -> None:
        super().__init__()
        self.weights = nn.ParameterList(torch.tensor(one.weights.transpose(3, 2, 0, 1).copy()) for one in layers)
        self.biases = nn.ParameterList(torch.tensor(one.biases) for one in layers)
        self.strides = [one.stride for one in layers]

    def forward(self, maps: Tensor) -> Tensor:
        for weights, biases, stride in zip(self.weights, self.biases, self.strides, strict=True):
            maps = nn.functional.conv2d(maps, weights, biases, stride).relu()
        return maps.permute(0, 2, 3, 1).flatten(1)


class CNN(nn.Module):
    """The CNN gives its MLP each camera's features, and then the vectors."""

    def __init__(self, cameras: Mapping[str, nn.Module], mlp: nn.Module) -> None:
        super().__init__()
        self.by_name = dict(cameras)
        self.mlp = mlp
        self.cameras = nn.ModuleList(cameras.values())  # a ModuleDict refuses a name with a dot

    def forward(self, x: Tensor, images: Mapping[str, Tensor]) -> Tensor:
        features = [camera(images[name]) for name, camera in self.by_name.items()]
        outputs: Tensor = self.mlp(torch.cat([*features, x], dim=1))
        return outputs
