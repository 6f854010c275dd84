"""The built-in encoder for images has convolutions for each camera and then the dense network. It acts in NumPy."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bcnoise.core.files import Json
from bcnoise.core.spaces import Array, Images
from bcnoise.imitator.encoders.base import Encoder, StoredEncoder
from bcnoise.imitator.encoders.dense import Dense
from bcnoise.imitator.heads.base import Predict

if TYPE_CHECKING:
    from torch import Tensor, nn

    from bcnoise.imitator.blueprint import Blueprint

_REACH = 2  # of a keypoint's coordinates, so that they spread about as widely as the scaled vectors


@dataclass(frozen=True, eq=False)
class Convolution:
    """A convolution pads its input with zeros on each side, and has no activation of its own."""

    weights: Array  # (size, size, inputs, outputs)
    biases: Array
    stride: int
    padding: int = 0

    def __post_init__(self) -> None:
        if self.weights.ndim != 4 or self.biases.shape != self.weights.shape[3:] or self.stride < 1:
            raise ValueError(f"a convolution has the shape {self.weights.shape} and the stride {self.stride}")
        if not 0 <= self.padding < len(self.weights):
            raise ValueError(f"a convolution of the shape {self.weights.shape} has the padding {self.padding}")
        if not (np.isfinite(self.weights).all() and np.isfinite(self.biases).all()):
            raise ValueError("the weights are not finite")

    def __call__(self, maps: Array) -> Array:
        """Convolve each image by a product of its own, so that its rounding does not depend on the batch."""
        size, _, _, outputs = self.weights.shape
        if self.padding:
            edges = self.padding, self.padding
            maps = np.pad(maps, ((0, 0), edges, edges, (0, 0)))
        patches = sliding_window_view(maps, (size, size), (1, 2))[:, :: self.stride, :: self.stride]
        count, height, width = patches.shape[:3]
        rows = patches.transpose(0, 1, 2, 4, 5, 3).reshape(count, height * width, -1)
        result = rows @ self.weights.reshape(-1, outputs) + self.biases
        return np.asarray(result.reshape(count, height, width, outputs))


def places(height: int, width: int) -> Array:
    """Return the two coordinates of each position of a map, row by row."""
    axes = np.meshgrid(np.linspace(-_REACH, _REACH, height), np.linspace(-_REACH, _REACH, width), indexing="ij")
    return np.stack(axes, axis=-1).reshape(-1, 2).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Camera:
    """A camera's layers, each followed by a ReLU, give a map. Its features are keypoints, or else that whole map.

    A keypoint is the mean position under the softmax of one channel over all positions (Levine et al., 2016).
    """

    layers: Sequence[Convolution]
    keypoints: Convolution | None = None

    @property
    def convolutions(self) -> list[Convolution]:
        return [*self.layers, self.keypoints] if self.keypoints else [*self.layers]

    def __call__(self, maps: Array) -> Array:
        """Return a row of features for each stack of frames, of shape (height, width, channels) and from 0 to 1."""
        for layer in self.layers:
            maps = np.maximum(layer(maps), 0)
        count, height, width, _ = maps.shape
        if self.keypoints is None:
            return maps.reshape(count, -1)
        scores = self.keypoints(maps).reshape(count, height * width, -1).transpose(0, 2, 1)
        weights = np.exp(scores - scores.max(axis=2, keepdims=True))
        points = weights / weights.sum(axis=2, keepdims=True) @ places(height, width)
        return np.asarray(points.reshape(count, -1))


@dataclass(frozen=True, eq=False, repr=False)
class Convolutional(Encoder):
    """The convolutional encoder gives its dense network each camera's features, and then the vectors."""

    name = "convolutional"

    cameras: Mapping[str, Camera]
    dense: Dense

    def __repr__(self) -> str:
        return f"Convolutional({', '.join(self.cameras)}, {self.dense!r})"

    def predictor(self, features: Array, stacks: Images) -> Predict:
        return self.predictor_on(features, {name: stack * np.float32(1 / 255) for name, stack in stacks.items()})

    def predictor_on(self, features: Array, maps: Mapping[str, Array]) -> Predict:
        """Return the predictor for maps whose values go from 0 to 1."""
        seen = [camera(maps[name]) for name, camera in self.cameras.items()]
        return self.dense.predictor(np.hstack([*seen, features]), {})

    @property
    def parameters(self) -> int:
        return sum(tensor.size for tensor in self.tensors().values())

    @classmethod
    def suits(cls, blueprint: Blueprint) -> bool:
        return bool(blueprint.spaces.images)

    @classmethod
    def new_module(cls, blueprint: Blueprint, seed: int, sample: Mapping[str, Tensor]) -> nn.Module:
        from bcnoise.imitator.encoders.convolutional_module import CNN, layers_for_pictures

        return CNN.untrained(blueprint, seed, sample, layers_for_pictures)

    @classmethod
    def of_module(cls, module: Any, blueprint: Blueprint) -> Self:
        cameras = {name: camera.in_numpy() for name, camera in module.by_name.items()}
        return cls(cameras, Dense.of_module(module.mlp, blueprint))

    def as_module(self) -> nn.Module:
        from bcnoise.imitator.encoders.convolutional_module import CNN, TrainedCamera

        return CNN({name: TrainedCamera(camera) for name, camera in self.cameras.items()}, self.dense.as_module())

    def copy_into(self, module: Any) -> None:
        self.dense.copy_into(module.mlp)
        for name, camera in self.cameras.items():
            module.by_name[name].take(camera)

    def describe(self) -> Json:
        cameras = self.cameras.items()
        return self.dense.describe() | {
            "strides": {name: [layer.stride for layer in camera.layers] for name, camera in cameras},
            "paddings": {name: [layer.padding for layer in camera.layers] for name, camera in cameras},
            "keypoints": any(camera.keypoints for camera in self.cameras.values()),
        }

    def identity(self) -> tuple[Json, Iterable[bytes]]:
        structure, weights = super().identity()
        if not structure["keypoints"]:  # and then nothing is padded
            del structure["keypoints"], structure["paddings"]
        return structure, weights

    def tensors(self) -> dict[str, Array]:
        tensors = self.dense.tensors()
        for at, camera in enumerate(self.cameras.values()):
            for number, layer in enumerate(camera.convolutions):
                tensors[f"cameras.{at}.{number}.weights"] = layer.weights
                tensors[f"cameras.{at}.{number}.biases"] = layer.biases
        return tensors

    @classmethod
    def read(cls, stored: StoredEncoder) -> Self:
        header = stored.header

        def layer(at: int, number: int, stride: int = 1, padding: int = 0) -> Convolution:
            weights, biases = (stored.tensor(f"cameras.{at}.{number}.{part}") for part in ("weights", "biases"))
            return Convolution(weights, biases, int(stride), int(padding))

        cameras = {}
        for at, (name, strides) in enumerate(header["strides"].items()):
            steps = zip(strides, header["paddings"][name], strict=True)
            layers = [layer(at, number, *step) for number, step in enumerate(steps)]
            cameras[name] = Camera(layers, layer(at, len(layers)) if header["keypoints"] else None)
        return cls(cameras, Dense.read(stored))
