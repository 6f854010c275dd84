"""The built-in encoder for images has convolutions for each camera and then the dense network. It acts in NumPy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bcnoise.core.files import Json
from bcnoise.core.images import Pixels
from bcnoise.core.seeds import derive_seed
from bcnoise.core.spaces import Array, Images
from bcnoise.imitator.encoders.base import Encoder, StoredEncoder, seeded_torch
from bcnoise.imitator.encoders.dense import Dense
from bcnoise.imitator.heads.base import Predict

if TYPE_CHECKING:
    from torch import Tensor, nn

    from bcnoise.imitator.blueprint import Blueprint


@dataclass(frozen=True, eq=False)
class Convolution:
    """A convolution has no padding, and is followed by a ReLU."""

    weights: Array  # (size, size, inputs, outputs)
    biases: Array
    stride: int

    def __post_init__(self) -> None:
        if self.weights.ndim != 4 or self.biases.shape != self.weights.shape[3:] or self.stride < 1:
            raise ValueError(f"a convolution has the shape {self.weights.shape} and the stride {self.stride}")
        if not (np.isfinite(self.weights).all() and np.isfinite(self.biases).all()):
            raise ValueError("the weights are not finite")

    def __call__(self, maps: Array) -> Array:
        """Convolve each image by a product of its own, so that its rounding does not depend on the batch."""
        size, _, _, outputs = self.weights.shape
        patches = sliding_window_view(maps, (size, size), (1, 2))[:, :: self.stride, :: self.stride]
        count, height, width = patches.shape[:3]
        rows = patches.transpose(0, 1, 2, 4, 5, 3).reshape(count, height * width, -1)
        result = rows @ self.weights.reshape(-1, outputs) + self.biases
        return np.asarray(np.maximum(result, 0).reshape(count, height, width, outputs))


def encoded(layers: Sequence[Convolution], stacks: Pixels) -> Array:
    """Return a row of features for each stack of frames, of shape (height, width, channels)."""
    maps: Array = stacks * np.float32(1 / 255)
    for layer in layers:
        maps = layer(maps)
    return maps.reshape(len(maps), -1)


@dataclass(frozen=True, eq=False, repr=False)
class Convolutional(Encoder):
    """The convolutional encoder gives its dense network each camera's features, and then the vectors."""

    name = "convolutional"

    cameras: Mapping[str, Sequence[Convolution]]
    dense: Dense

    def __repr__(self) -> str:
        return f"Convolutional({', '.join(self.cameras)}, {self.dense!r})"

    def predictor(self, features: Array, stacks: Images) -> Predict:
        seen = [encoded(layers, stacks[name]) for name, layers in self.cameras.items()]
        return self.dense.predictor(np.hstack([*seen, features]), {})

    @property
    def parameters(self) -> int:
        return sum(tensor.size for tensor in self.tensors().values())

    @classmethod
    def suits(cls, blueprint: Blueprint) -> bool:
        return bool(blueprint.spaces.images)

    @classmethod
    def new_module(cls, blueprint: Blueprint, seed: int, sample: Mapping[str, Tensor]) -> nn.Module:
        from bcnoise.imitator.encoders.convolutional_module import CNN, WhitenedCamera

        with seeded_torch(derive_seed(seed, "weights", 0)):
            cameras = {name: WhitenedCamera(stacks) for name, stacks in sample.items()}
        inputs = blueprint.shape.inputs + sum(camera.features for camera in cameras.values())
        widths = [inputs, *blueprint.settings.hidden, blueprint.shape.outputs]
        return CNN(cameras, Dense.untrained(widths, blueprint.settings.activation, seed).as_module())

    @classmethod
    def of_module(cls, module: Any, blueprint: Blueprint) -> Self:
        cameras = {name: camera.layers() for name, camera in module.by_name.items()}
        return cls(cameras, Dense.of_module(module.mlp, blueprint))

    def as_module(self) -> nn.Module:
        from bcnoise.imitator.encoders.convolutional_module import CNN, TrainedCamera

        return CNN({name: TrainedCamera(layers) for name, layers in self.cameras.items()}, self.dense.as_module())

    def copy_into(self, module: Any) -> None:
        self.dense.copy_into(module.mlp)
        for name, layers in self.cameras.items():
            module.by_name[name].take(layers)

    def describe(self) -> Json:
        strides = {name: [layer.stride for layer in layers] for name, layers in self.cameras.items()}
        return self.dense.describe() | {"strides": strides}

    def tensors(self) -> dict[str, Array]:
        tensors = self.dense.tensors()
        for camera, layers in enumerate(self.cameras.values()):
            for number, layer in enumerate(layers):
                tensors[f"cameras.{camera}.{number}.weights"] = layer.weights
                tensors[f"cameras.{camera}.{number}.biases"] = layer.biases
        return tensors

    @classmethod
    def read(cls, stored: StoredEncoder) -> Self:
        def layer(name: str, stride: int) -> Convolution:
            return Convolution(stored.tensor(f"{name}.weights"), stored.tensor(f"{name}.biases"), int(stride))

        cameras = {
            name: [layer(f"cameras.{camera}.{number}", stride) for number, stride in enumerate(strides)]
            for camera, (name, strides) in enumerate(stored.header["strides"].items())
        }
        return cls(cameras, Dense.read(stored))
