"""Only training and the ONNX export need these torch modules of the convolutional encoder."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import torch
from torch import Tensor, nn

from bcnoise.core.seeds import derive_seed
from bcnoise.imitator.encoders.base import seeded_torch
from bcnoise.imitator.encoders.convolutional import Camera, Convolution, places
from bcnoise.imitator.encoders.dense import Dense

if TYPE_CHECKING:
    from bcnoise.imitator.blueprint import Blueprint

_CHANNELS = 32
_LEAST_VARIANCE = 1e-3  # of the largest
_SIDE_WITHOUT_KEYPOINTS = 6  # at which the maps are small enough
_SIDE_FOR_KEYPOINTS = 14
_LEAST_SIDE_TO_HALVE = 12


class Layer(NamedTuple):
    """A layer is the shape of one convolution."""

    size: int
    stride: int
    padding: int = 0

    def applied_to(self, side: int) -> int:
        return (side + 2 * self.padding - self.size) // self.stride + 1


Layout = Callable[[int, int, bool], list[Layer]]  # from a height, a width and whether it has keypoints


def layers_for_pictures(height: int, width: int, keypoints: bool) -> list[Layer]:
    """Cut the picture into patches, and halve the maps until they are small."""
    layers = [Layer(4, 4)]

    def sides() -> list[int]:
        found = [height, width]
        for layer in layers:
            found = [layer.applied_to(side) for side in found]
        return found

    if not keypoints:
        while max(sides()) > _SIDE_WITHOUT_KEYPOINTS and min(sides()) >= 3:
            layers.append(Layer(3, 2))
        return layers
    layers.append(Layer(3, 2 if min(sides()) >= _LEAST_SIDE_TO_HALVE else 1, 1))
    while max(sides()) > _SIDE_FOR_KEYPOINTS and min(sides()) >= 3:
        layers.append(Layer(3, 2, 1))
    return [*layers, Layer(3, 1, 1)]


def layers_for_features(height: int, width: int, keypoints: bool) -> list[Layer]:
    """A pretrained encoder has done the looking, so one layer mixes its channels."""
    return [Layer(1, 1)]


class _TorchCamera(nn.Module):
    """A camera in torch computes what `Camera` does. A subclass says where the weights come from."""

    steps: list[tuple[int, int]]  # the stride and the padding of each convolution, with the keypoints' last
    has_keypoints: bool

    def kernels(self) -> list[tuple[Tensor, Tensor]]:
        raise NotImplementedError

    def forward(self, maps: Tensor) -> Tensor:
        layers = [(*kernel, *step) for kernel, step in zip(self.kernels(), self.steps, strict=True)]
        keypoints = layers.pop() if self.has_keypoints else None
        for layer in layers:
            maps = nn.functional.conv2d(maps, *layer).relu_()
        if keypoints is None:
            return maps.permute(0, 2, 3, 1).flatten(1)
        weights = nn.functional.conv2d(maps, *keypoints).flatten(2).softmax(2)
        grid = torch.tensor(places(int(maps.shape[2]), int(maps.shape[3])), device=maps.device)
        return (weights @ grid).flatten(1)


class WhitenedCamera(_TorchCamera):
    """A whitened camera is the one that is trained. `sample` is a batch of its input.

    Successive frames are nearly equal, and what moves between them is faint beside what does not. So the channels are
    first whitened by a fixed matrix, which is part of the first convolution and costs nothing.
    """

    mean: Tensor
    whitening: Tensor

    def __init__(self, sample: Tensor, layers: Sequence[Layer], keypoints: int) -> None:
        super().__init__()
        channels = sample.shape[1]
        pixels = sample.transpose(0, 1).reshape(channels, -1).double()
        variances, axes = torch.linalg.eigh(torch.atleast_2d(pixels.cov()))
        variances = variances.clamp(min=max(_LEAST_VARIANCE * float(variances[-1]), 1e-6))
        self.register_buffer("mean", pixels.mean(dim=1).float()[:, None, None])
        self.register_buffer("whitening", (axes * variances.rsqrt() @ axes.T).float())

        self.convolutions: list[nn.Conv2d] = []
        for layer in layers:
            self.convolutions.append(nn.Conv2d(channels, _CHANNELS, layer.size, layer.stride, layer.padding))
            channels = _CHANNELS
        self.steps = [(layer.stride, layer.padding) for layer in layers]
        self.has_keypoints = keypoints > 0
        if keypoints:
            self.convolutions.append(nn.Conv2d(channels, keypoints, 1))
            self.steps.append((1, 0))
        for number, convolution in enumerate(self.convolutions, 1):
            self.add_module(str(number), convolution)

    def kernels(self) -> list[tuple[Tensor, Tensor]]:
        (weights, biases), *later = [(one.weight, torch.as_tensor(one.bias)) for one in self.convolutions]
        whitened = torch.einsum("oihw,ij->ojhw", weights, self.whitening)
        return [(whitened, biases - (whitened * self.mean).sum(dim=(1, 2, 3))), *later]

    def in_numpy(self) -> Camera:
        """Copy the weights, with the whitening folded into them."""
        layers = []
        for (weights, biases), step in zip(self.kernels(), self.steps, strict=True):
            outputs_last = weights.permute(2, 3, 1, 0).numpy(force=True).copy()
            layers.append(Convolution(outputs_last, biases.numpy(force=True).copy(), *step))
        return Camera(layers[:-1], layers[-1]) if self.has_keypoints else Camera(layers)

    @torch.no_grad()
    def take(self, camera: Camera) -> None:
        """Undo `in_numpy`, for this camera's own whitening."""
        (weights, biases), *later = TrainedCamera(camera).kernels()
        unwhitened = torch.einsum("oihw,ij->ojhw", weights, torch.linalg.inv(self.whitening))
        kernels = [(unwhitened, biases + (weights * self.mean).sum(dim=(1, 2, 3))), *later]
        for convolution, (weights, biases) in zip(self.convolutions, kernels, strict=True):
            convolution.load_state_dict({"weight": weights, "bias": biases})


class TrainedCamera(_TorchCamera):
    """A trained camera has the weights of one that acts in NumPy."""

    def __init__(self, camera: Camera) -> None:
        super().__init__()
        layers = camera.convolutions
        self.weights = nn.ParameterList(torch.tensor(one.weights.transpose(3, 2, 0, 1).copy()) for one in layers)
        self.biases = nn.ParameterList(torch.tensor(one.biases) for one in layers)
        self.steps = [(one.stride, one.padding) for one in layers]
        self.has_keypoints = camera.keypoints is not None

    def kernels(self) -> list[tuple[Tensor, Tensor]]:
        return list(zip(self.weights, self.biases, strict=True))


class CNN(nn.Module):
    """The CNN gives its MLP each camera's features, and then the vectors."""

    def __init__(self, cameras: Mapping[str, nn.Module], mlp: nn.Module) -> None:
        super().__init__()
        self.by_name = dict(cameras)
        self.mlp = mlp
        self.cameras = nn.ModuleList(cameras.values())  # a ModuleDict refuses a name with a dot

    @classmethod
    def untrained(cls, blueprint: Blueprint, seed: int, sample: Mapping[str, Tensor], layout: Layout) -> Self:
        settings = blueprint.settings
        cameras = {}
        inputs = blueprint.shape.inputs
        with seeded_torch(derive_seed(seed, "weights", 0)), torch.no_grad():
            for name, stacks in sample.items():
                layers = layout(stacks.shape[2], stacks.shape[3], settings.keypoints > 0)
                cameras[name] = WhitenedCamera(stacks, layers, settings.keypoints)
                inputs += cameras[name](stacks[:1]).shape[1]
        widths = [inputs, *settings.hidden, blueprint.shape.outputs]
        return cls(cameras, Dense.untrained(widths, settings.activation, seed).as_module())

    def forward(self, x: Tensor, images: Mapping[str, Tensor]) -> Tensor:
        features = [camera(images[name]) for name, camera in self.by_name.items()]
        outputs: Tensor = self.mlp(torch.cat([*features, x], dim=1))
        return outputs
